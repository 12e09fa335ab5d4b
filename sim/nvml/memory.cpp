// A board's memory and who holds it: the simulated driver's processes, then the scenario's.

#include <algorithm>

#include "machine/usage.hpp"
#include "nvml/state.hpp"

namespace cupola::sim::nvml {
namespace {

constexpr auto kNoMemoryFigure = static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE);
constexpr auto kNoInstance = static_cast<unsigned>(NVML_VALUE_NOT_AVAILABLE);

/// With no kind, all of them.
std::vector<nvmlProcessInfo_t> processes_on(const Gpu& gpu,
                                            std::optional<ProcessKind> wanted = {}) {
  std::vector<nvmlProcessInfo_t> processes;
  if (!gpu.mig_slot && wanted.value_or(ProcessKind::Compute) == ProcessKind::Compute) {
    for (const auto [pid, bytes] : read_usage(gpu.index)) {
      processes.push_back({pid, bytes, kNoInstance, kNoInstance});
    }
  }
  for (const auto& [pid, memory, mig_slot, kind] : gpu.board.processes) {
    if ((gpu.mig_slot && gpu.mig_slot != mig_slot) || wanted.value_or(kind) != kind) continue;
    processes.push_back({pid, memory.value_or(kNoMemoryFigure), mig_slot.value_or(kNoInstance),
                         mig_slot ? 0 : kNoInstance});
  }
  return processes;
}

nvmlMemory_v2_t memory_of(const Gpu& gpu) {
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2, .total = gpu.memory()};
  if (!gpu.mig_slot) {
    memory.reserved = std::min<uint64_t>(gpu["memory_reserved"].number(), memory.total);
  }
  for (const nvmlProcessInfo_t& process : processes_on(gpu)) {
    if (process.usedGpuMemory != kNoMemoryFigure) memory.used += process.usedGpuMemory;
  }
  // Each process of the simulated driver may fill the board by itself.
  memory.used = std::min(memory.used, memory.total - memory.reserved);
  memory.free = memory.total - memory.reserved - memory.used;
  return memory;
}

}  // namespace

extern "C" {

PAIR_QUERY(nvmlDeviceGetEccMode, nvmlEnableState_t, "ecc_mode")

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return call(__func__, device,
              [&](const Gpu& gpu) { versioned(memory, nvmlMemory_v2) = memory_of(gpu); });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const nvmlMemory_v2_t found = memory_of(gpu);
    deref(memory) = {found.total, found.free, found.used + found.reserved};
  });
}

nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t* memory) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& bar = deref(memory);
    put(gpu["bar1_memory"], &bar.bar1Total, &bar.bar1Used);
    bar.bar1Free = bar.bar1Total - bar.bar1Used;
  });
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t period, unsigned long long* count) {
  return call(__func__, device, [&](const Gpu& gpu) {
    deref(count) =
        gpu[period == NVML_VOLATILE_ECC ? "ecc_errors" : "lifetime_ecc_errors"].number(type);
  });
}

nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                             nvmlEccCounterType_t period,
                                             nvmlMemoryLocation_t place,
                                             unsigned long long* count) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(place == NVML_MEMORY_LOCATION_DRAM || place == NVML_MEMORY_LOCATION_SRAM,
            NVML_ERROR_NOT_SUPPORTED);
    const std::string prefix = period == NVML_VOLATILE_ECC ? "" : "lifetime_";
    const int64_t on_chip = gpu[prefix + "sram_errors"].number(type);
    deref(count) = place == NVML_MEMORY_LOCATION_SRAM
                       ? on_chip
                       : std::max<int64_t>(gpu[prefix + "ecc_errors"].number(type) - on_chip, 0);
  });
}

// Every uncorrected error is a multiprocessor's, found by parity.
nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device,
                                             nvmlEccSramErrorStatus_t* status) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& errors = versioned(status, nvmlEccSramErrorStatus_v1) = {nvmlEccSramErrorStatus_v1};
    put(gpu["sram_errors"], &errors.volatileCor, &errors.volatileUncParity);
    put(gpu["lifetime_sram_errors"], &errors.aggregateCor, &errors.aggregateUncParity);
    put(gpu["sram_threshold_exceeded"], &errors.bThresholdExceeded);
    errors.aggregateUncBucketSm = errors.aggregateUncParity;
  });
}

nvmlReturn_t nvmlDeviceGetRowRemapperHistogram(nvmlDevice_t device,
                                               nvmlRowRemapperHistogramValues_t* histogram) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& banks = deref(histogram);
    put(gpu["spare_rows"], &banks.max, &banks.high, &banks.partial, &banks.low, &banks.none);
  });
}

// The scenario gives only how many there are, so their addresses and times are made up.
nvmlReturn_t nvmlDeviceGetRetiredPages_v2(nvmlDevice_t device, nvmlPageRetirementCause_t cause,
                                          unsigned* count, unsigned long long* addresses,
                                          unsigned long long* times) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const unsigned capacity = std::exchange(deref(count), gpu["retired_pages"].number(cause));
    require(capacity >= *count, NVML_ERROR_INSUFFICIENT_SIZE);
    for (unsigned page = 0; page < *count; ++page) {
      (&deref(addresses))[page] = 0x10000 * (cause + 1) + page;
      (&deref(times))[page] = 1'700'000'000 + page;
    }
  });
}

nvmlReturn_t nvmlDeviceGetConfComputeProtectedMemoryUsage(nvmlDevice_t device,
                                                          nvmlMemory_t* memory) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["protected_memory"], &deref(memory).total, &deref(memory).used);
    memory->free = memory->total - memory->used;
  });
}

#define PROCESS_QUERY(function, kind)                                                          \
  nvmlReturn_t function(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* processes) {  \
    return call(__func__, device,                                                              \
                [&](const Gpu& gpu) { put_list(processes_on(gpu, kind), count, processes); }); \
  }
PROCESS_QUERY(nvmlDeviceGetComputeRunningProcesses_v3, ProcessKind::Compute)
PROCESS_QUERY(nvmlDeviceGetGraphicsRunningProcesses_v3, ProcessKind::Graphics)
PROCESS_QUERY(nvmlDeviceGetMPSComputeRunningProcesses_v3, ProcessKind::Mps)
#undef PROCESS_QUERY

}  // extern "C"
}  // namespace cupola::sim::nvml
