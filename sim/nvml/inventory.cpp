// Modes and capabilities that seldom change, the NVLink fabric, and the rack.

#include <algorithm>
#include <cstring>

#include "nvml/state.hpp"

namespace cupola::sim::nvml {

extern "C" {

NUMBER_QUERY(nvmlDeviceGetAccountingMode, nvmlEnableState_t, "accounting", 0)
NUMBER_QUERY(nvmlDeviceGetAccountingBufferSize, unsigned, "accounting", 1)
NUMBER_QUERY(nvmlDeviceGetPowerManagementMode, nvmlEnableState_t, "power_management", 0)
PAIR_QUERY(nvmlDeviceGetDriverModel_v2, nvmlDriverModel_t, "driver_model")
PAIR_QUERY(nvmlDeviceGetGpuOperationMode, nvmlGpuOperationMode_t, "operation_mode")
PAIR_QUERY(nvmlDeviceGetGspFirmwareMode, unsigned, "gsp_mode")

nvmlReturn_t nvmlDeviceGetDramEncryptionMode(nvmlDevice_t device, nvmlDramEncryptionInfo_t* now,
                                             nvmlDramEncryptionInfo_t* pending) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["dram_encryption"], &versioned(now, nvmlDramEncryptionInfo_v1).encryptionState,
        &versioned(pending, nvmlDramEncryptionInfo_v1).encryptionState);
  });
}

nvmlReturn_t nvmlDeviceGetEncoderStats(nvmlDevice_t device, unsigned* sessions, unsigned* fps,
                                       unsigned* latency) {
  return call(__func__, device,
              [&](const Gpu& gpu) { put(gpu["encoder_stats"], sessions, fps, latency); });
}

nvmlReturn_t nvmlGetVgpuDriverCapabilities(nvmlVgpuDriverCapability_t capability, unsigned* has) {
  return call(__func__,
              [&] { deref(has) = state().scenario.read("vgpu_capabilities").number(capability); });
}

nvmlReturn_t nvmlDeviceGetVgpuCapabilities(nvmlDevice_t device,
                                           nvmlDeviceVgpuCapability_t capability, unsigned* has) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(has) = gpu["vgpu_capabilities"].number(capability); });
}

nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device,
                                                    nvmlGridLicensableFeatures_t* features) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const auto states = gpu["vgpu_licences"].numbers();
    deref(features) = {!states.empty(),
                       std::min<unsigned>(states.size(), NVML_GRID_LICENSE_FEATURE_MAX_COUNT)};
    for (unsigned i = 0; i < features->licensableFeaturesCount; ++i) {
      features->gridLicensableFeatures[i].featureState = states[i];
    }
  });
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* request) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& fabric = versioned(request, nvmlGpuFabricInfo_v3);
    put(gpu["fabric"], &fabric.state, &fabric.status, &fabric.cliqueId, &fabric.healthMask,
        &fabric.healthSummary);
    std::ranges::copy(board_uuid(0), fabric.clusterUuid);
  });
}

nvmlReturn_t nvmlDeviceGetPlatformInfo(nvmlDevice_t device, nvmlPlatformInfo_t* request) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& info = versioned(request, nvmlPlatformInfo_v2) = {nvmlPlatformInfo_v2};
    put(gpu["platform"], &info.slotNumber, &info.trayIndex, &info.hostId, &info.peerType);
    info.moduleId = gpu.index + 1;
    gpu["chassis_serial"].text().copy(reinterpret_cast<char*>(info.chassisSerialNumber),
                                      sizeof info.chassisSerialNumber);
  });
}

// Not every nvml.h of CUDA 13.0 declares this, so it takes its symbol from a label.
nvmlReturn_t get_hostname(nvmlDevice_t device, char* name) asm("nvmlDeviceGetHostname_v1");
nvmlReturn_t get_hostname(nvmlDevice_t device, char* name) {
  return call("nvmlDeviceGetHostname_v1", device,
              [&](const Gpu& gpu) { put_text(gpu["hostname"].text(), name, 64); });
}

}  // extern "C"
}  // namespace cupola::sim::nvml
