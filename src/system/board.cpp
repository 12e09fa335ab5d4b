// What a board is, how it is attached, and what it holds.

#include <unistd.h>

#include <cupola/system/device.hpp>

#include "system/asking.hpp"

namespace cupola::system {

using namespace detail;

namespace {

template <class Function>
std::optional<std::vector<int>> ask_affinity(const Function& function, nvmlDevice_t device,
                                             AffinityScope scope) {
  constexpr int kWordBits = 64;
  std::vector<unsigned long> words((sysconf(_SC_NPROCESSORS_CONF) + kWordBits - 1) / kWordBits);
  if (!function.ask(device, words.size(), words.data(), static_cast<nvmlAffinityScope_t>(scope))) {
    return std::nullopt;
  }
  std::vector<int> members;
  for (int bit = 0; bit < std::ssize(words) * kWordBits; ++bit) {
    if ((words[bit / kWordBits] >> (bit % kWordBits)) & 1) members.push_back(bit);
  }
  return members;
}

}  // namespace

std::optional<DeviceArch> Device::arch() const {
  return part(ask_value(nvml().nvmlDeviceGetArchitecture, handle_), [](unsigned number) {
    const auto arch = static_cast<DeviceArch>(number);
    return name_of(arch) == "unknown" ? DeviceArch::Unknown : arch;
  });
}

std::optional<std::pair<int, int>> Device::cuda_compute_capability() const {
  return ask_pair(nvml().nvmlDeviceGetCudaComputeCapability, handle_);
}

std::optional<AddressingMode> Device::addressing_mode() const {
  return part(ask_with(nvml().nvmlDeviceGetAddressingMode, handle_, {nvmlDeviceAddressingMode_v1}),
              [](const auto& mode) { return static_cast<AddressingMode>(mode.value); });
}

std::optional<PciInfo> Device::pci_info() const {
  const auto& read = nvml().nvmlDeviceGetPciInfoExt;
  nvmlPciInfoExt_t pci{.version = nvmlPciInfoExt_v1};
  const nvmlReturn_t status = read.attempt(handle_, &pci);
  if (status == NVML_ERROR_INVALID_ARGUMENT && is_mig_device()) return std::nullopt;
  if (!read.is_supported(status)) return std::nullopt;
  return PciInfo{pci.busId,       pci.domain,         pci.bus,       pci.device,
                 pci.pciDeviceId, pci.pciSubSystemId, pci.baseClass, pci.subClass};
}

std::optional<MemoryInfo> Device::memory_info() const {
  return part(ask_with(nvml().nvmlDeviceGetMemoryInfo_v2, handle_, {nvmlMemory_v2}),
              [](const nvmlMemory_v2_t& memory) {
                return MemoryInfo{memory.total, memory.reserved, memory.used, memory.free};
              });
}

std::optional<Bar1MemoryInfo> Device::bar1_memory_info() const {
  return part(ask_value(nvml().nvmlDeviceGetBAR1MemoryInfo, handle_), [](const auto& bar) {
    return Bar1MemoryInfo{bar.bar1Total, bar.bar1Used, bar.bar1Free};
  });
}

std::optional<Utilization> Device::utilization() const {
  return part(ask_value(nvml().nvmlDeviceGetUtilizationRates, handle_),
              [](const auto& rates) { return Utilization{rates.gpu, rates.memory}; });
}

std::optional<DeviceAttributes> Device::attributes() const {
  return part(ask_value(nvml().nvmlDeviceGetAttributes_v2, handle_), [](const auto& share) {
    return DeviceAttributes{
        share.multiprocessorCount,   share.sharedCopyEngineCount,     share.sharedDecoderCount,
        share.sharedEncoderCount,    share.sharedJpegCount,           share.sharedOfaCount,
        share.gpuInstanceSliceCount, share.computeInstanceSliceCount, share.memorySizeMB};
  });
}

std::optional<RepairStatus> Device::repair_status() const {
  return part(ask_with(nvml().nvmlDeviceGetRepairStatus, handle_, {nvmlRepairStatus_v1}),
              [](const auto& status) {
                return RepairStatus{status.bChannelRepairPending != 0,
                                    status.bTpcRepairPending != 0};
              });
}

std::optional<std::vector<RetiredPage>> Device::retired_pages() const {
  const auto& read = nvml().nvmlDeviceGetRetiredPages_v2;
  std::vector<RetiredPage> pages;
  for (const auto cause : {NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
                           NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR}) {
    constexpr unsigned kMostPages = 4096;  // A GPU retires 64 at most.
    std::vector<unsigned long long> addresses(kMostPages);
    std::vector<unsigned long long> times(kMostPages);
    unsigned count = kMostPages;
    if (!read.ask(handle_, cause, &count, addresses.data(), times.data())) return std::nullopt;
    for (unsigned i = 0; i < count; ++i) {
      pages.push_back(
          {addresses[i], times[i], cause == NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR});
    }
  }
  return pages;
}

std::optional<std::string> Device::inforom_version(InforomObject object) const {
  return ask_text(nvml().nvmlDeviceGetInforomVersion, handle_,
                  static_cast<nvmlInforomObject_t>(object));
}

std::optional<std::pair<std::uint64_t, std::uint64_t>> Device::last_bbx_flush() const {
  unsigned long long time = 0;
  unsigned long duration = 0;
  if (!nvml().nvmlDeviceGetLastBBXFlushTime.ask(handle_, &time, &duration)) return std::nullopt;
  return std::pair{time, duration};
}

void Device::validate_inforom() const { nvml().nvmlDeviceValidateInforom(handle_); }

std::optional<GpuTopologyLevel> Device::common_ancestor(Device other) const {
  return convert<GpuTopologyLevel>(
      ask_value(nvml().nvmlDeviceGetTopologyCommonAncestor, handle_, other.handle_));
}

std::optional<GpuP2PStatus> Device::p2p_status(Device other, GpuP2PCapsIndex capability) const {
  return part(ask_value(nvml().nvmlDeviceGetP2PStatus, handle_, other.handle_,
                        static_cast<nvmlGpuP2PCapsIndex_t>(capability)),
              [](auto status) {
                return std::min(static_cast<GpuP2PStatus>(status), GpuP2PStatus::Unknown);
              });
}

std::optional<std::vector<int>> Device::cpu_affinity(AffinityScope scope) const {
  return ask_affinity(nvml().nvmlDeviceGetCpuAffinityWithinScope, handle_, scope);
}

std::optional<std::vector<int>> Device::memory_affinity(AffinityScope scope) const {
  return ask_affinity(nvml().nvmlDeviceGetMemoryAffinity, handle_, scope);
}

void Device::set_cpu_affinity() const { nvml().nvmlDeviceSetCpuAffinity(handle_); }
void Device::clear_cpu_affinity() const { nvml().nvmlDeviceClearCpuAffinity(handle_); }

void Device::set_persistence_mode(bool enabled) const {
  nvml().nvmlDeviceSetPersistenceMode(handle_, static_cast<nvmlEnableState_t>(enabled));
}

void Device::set_mig_mode(bool enabled) const {
  nvmlReturn_t activation = NVML_SUCCESS;
  nvml().nvmlDeviceSetMigMode(handle_, enabled, &activation);
  nvml().nvmlDeviceSetMigMode.check(activation,
                                    "the MIG mode did not take effect; end the GPU's processes or "
                                    "reset it");
}

}  // namespace cupola::system
