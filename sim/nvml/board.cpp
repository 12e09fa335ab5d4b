// What a board is, how it is attached, and its MIG devices.

#include <algorithm>

#include <fmt/core.h>

#include "nvml/state.hpp"

namespace cupola::sim::nvml {
namespace {

constexpr unsigned kPciId = 0x233010DE;
constexpr unsigned kPciSubsystemId = 0x16C110DE;
constexpr unsigned kMultiprocessorsPerSlice = 16;

template <class Info>
void put_pci(const Gpu& gpu, Info& pci) {
  require(!gpu.mig_slot);
  pci.domain = pci.device = 0;
  pci.bus = board_pci_bus(gpu.index);
  pci.pciDeviceId = kPciId;
  pci.pciSubSystemId = kPciSubsystemId;
  put_text(fmt::format("00000000:{:02X}:00.0", pci.bus), pci.busId, sizeof pci.busId);
}

int64_t link_state(const Gpu& gpu, unsigned link) {
  const Answer& states = gpu["nvlinks"];
  require(link < std::max<size_t>(NVML_NVLINK_MAX_LINKS, states.items.size()));
  return states.number(link);
}

}  // namespace

extern "C" {

TEXT_QUERY(nvmlDeviceGetSerial, "serial")
TEXT_QUERY(nvmlDeviceGetBoardPartNumber, "part_number")
TEXT_QUERY(nvmlDeviceGetVbiosVersion, "vbios_version")
TEXT_QUERY(nvmlDeviceGetInforomImageVersion, "inforom_image_version")
NUMBER_QUERY(nvmlDeviceGetInforomConfigurationChecksum, unsigned, "inforom_checksum", 0)
NUMBER_QUERY(nvmlDeviceGetBrand, nvmlBrandType_t, "brand", 0)
NUMBER_QUERY(nvmlDeviceGetArchitecture, nvmlDeviceArchitecture_t, "architecture", 0)
NUMBER_QUERY(nvmlDeviceGetComputeMode, nvmlComputeMode_t, "compute_mode", 0)
NUMBER_QUERY(nvmlDeviceGetNumaNodeId, unsigned, "numa_node", 0)
NUMBER_QUERY(nvmlDeviceGetPersistenceMode, nvmlEnableState_t, "persistence_mode", 0)
NUMBER_QUERY(nvmlDeviceGetDisplayMode, nvmlEnableState_t, "display_connected", 0)
NUMBER_QUERY(nvmlDeviceGetDisplayActive, nvmlEnableState_t, "display_active", 0)
NUMBER_QUERY(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "pcie_generation", 0)
NUMBER_QUERY(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "pcie_generation", 1)
NUMBER_QUERY(nvmlDeviceGetGpuMaxPcieLinkGeneration, unsigned, "pcie_generation", 2)
NUMBER_QUERY(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "pcie_width", 0)
NUMBER_QUERY(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "pcie_width", 1)
NUMBER_QUERY(nvmlDeviceGetPcieReplayCounter, unsigned, "pcie_replays", 0)
PAIR_QUERY(nvmlDeviceGetCudaComputeCapability, int, "compute_capability")
PAIR_QUERY(nvmlDeviceGetMigMode, unsigned, "mig_mode")

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* text, unsigned capacity) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const std::string suffix =
        gpu.mig_slot ? fmt::format(" MIG {}g.{}gb", gpu.slices(), gpu.memory() >> 30) : "";
    put_text(gpu.board.read("name").text() + suffix, text, capacity);
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned capacity) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put_text(gpu.mig_slot ? board_uuid_text(gpu.index, *gpu.mig_slot + 1) : gpu["uuid"].text(),
             text, capacity);
  });
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(index) = gpu.mig_slot.value_or(gpu.index); });
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* number) {
  return call(__func__, device, [&](const Gpu& gpu) { deref(number) = gpu.index; });
}

nvmlReturn_t nvmlDeviceGetModuleId(nvmlDevice_t device, unsigned* id) {
  return call(__func__, device, [&](const Gpu& gpu) { deref(id) = gpu.index + 1; });
}

nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t device, nvmlC2cModeInfo_v1_t* info) {
  return call(__func__, device,
              [&](const Gpu& gpu) { put(gpu["c2c"], &deref(info).isC2cEnabled); });
}

nvmlReturn_t nvmlDeviceGetAddressingMode(nvmlDevice_t device, nvmlDeviceAddressingMode_t* mode) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["addressing_mode"], &versioned(mode, nvmlDeviceAddressingMode_v1).value);
  });
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t* status) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& repairs = versioned(status, nvmlRepairStatus_v1);
    put(gpu["repairs_pending"], &repairs.bChannelRepairPending, &repairs.bTpcRepairPending);
  });
}

nvmlReturn_t nvmlDeviceSetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t mode) {
  return call(__func__, device,
              [&](const Gpu& gpu) { gpu["persistence_mode"].items = {int64_t{mode}}; });
}

nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t device, nvmlInforomObject_t object,
                                         char* text, unsigned capacity) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put_text(gpu["inforom_versions"].text(object), text, capacity);
  });
}

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) {
  return call(__func__, device, [](const Gpu& gpu) {
    require(gpu["inforom_valid"].number() != 0, NVML_ERROR_CORRUPTED_INFOROM);
  });
}

nvmlReturn_t nvmlDeviceGetLastBBXFlushTime(nvmlDevice_t device, unsigned long long* time,
                                           unsigned long* duration) {
  return call(__func__, device, [&](const Gpu& gpu) { put(gpu["bbx_flush"], time, duration); });
}

nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t device, nvmlPciInfoExt_t* pci) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put_pci(gpu, versioned(pci, nvmlPciInfoExt_v1));
    pci->baseClass = 3;  // A display controller,
    pci->subClass = 2;   // of the kind that drives no display.
  });
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put_pci(gpu, deref(pci));
    put_text(std::string{pci->busId}.substr(4), pci->busIdLegacy, sizeof pci->busIdLegacy);
  });
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t direction,
                                         unsigned* rate) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(rate) = gpu["pcie_throughput"].number(direction); });
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link,
                                      nvmlEnableState_t* state) {
  return call(__func__, device, [&](const Gpu& gpu) {
    deref(state) =
        static_cast<nvmlEnableState_t>(link_state(gpu, link) == NVML_NVLINK_STATE_ACTIVE);
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkVersion(nvmlDevice_t device, unsigned link, unsigned* version) {
  return call(__func__, device, [&](const Gpu& gpu) {
    link_state(gpu, link);
    put(gpu["nvlink_version"], version);
  });
}

nvmlReturn_t nvmlDeviceSetMigMode(nvmlDevice_t device, unsigned mode, nvmlReturn_t* activation) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(mode <= NVML_DEVICE_MIG_ENABLE);
    Answer& modes = gpu["mig_mode"];
    const bool is_busy = !gpu.board.processes.empty();
    deref(activation) = is_busy ? NVML_ERROR_IN_USE : NVML_SUCCESS;
    modes.items = {is_busy ? modes.number() : int64_t{mode}, int64_t{mode}};
    if (modes.number() == 0) gpu.board.mig_slices.clear();
  });
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned* answer) {
  return call(__func__, device, [&](const Gpu& gpu) { deref(answer) = gpu.mig_slot.has_value(); });
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return call(__func__, device, [&](const Gpu& gpu) {
    deref(count) = gpu.mig_slot || gpu["mig_mode"].number() == 0 ? 0 : kMigSlots;
  });
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot,
                                                 nvmlDevice_t* instance) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(!gpu.mig_slot && slot < kMigSlots);
    const auto& slices = gpu.board.mig_slices;
    require(slot < slices.size() && slices[slot] != 0, NVML_ERROR_NOT_FOUND);
    deref(instance) = to_handle(gpu.index, slot);
  });
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t device,
                                                          nvmlDevice_t* parent) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(gpu.mig_slot.has_value());
    deref(parent) = to_handle(gpu.index);
  });
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t* attributes) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(gpu.mig_slot.has_value(), NVML_ERROR_NOT_SUPPORTED);
    const unsigned slices = gpu.slices();
    deref(attributes) = {.multiprocessorCount = slices * kMultiprocessorsPerSlice,
                         .sharedCopyEngineCount = slices,
                         .sharedDecoderCount = slices,
                         .sharedJpegCount = slices,
                         .gpuInstanceSliceCount = slices,
                         .computeInstanceSliceCount = slices,
                         .memorySizeMB = gpu.memory() >> 20};
  });
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(gpu.mig_slot.has_value());
    deref(id) = *gpu.mig_slot;
  });
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(gpu.mig_slot.has_value());
    deref(id) = 0;
  });
}

}  // extern "C"
}  // namespace cupola::sim::nvml
