// The machine as a whole: versions, finding devices, and how they lie to each other.

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include <fmt/core.h>

#include "nvml/state.hpp"

namespace cupola::sim::nvml {
namespace {

int board_count() { return state().machine.boards; }

nvmlDevice_t reachable_handle(int index, std::optional<unsigned> mig_slot = {}) {
  to_gpu(to_handle(index, mig_slot));
  return to_handle(index, mig_slot);
}

nvmlReturn_t system_text(const char* function, const char* key, char* text, unsigned capacity) {
  return call(function, [&] { put_text(state().scenario.read(key).text(), text, capacity); });
}

nvmlGpuTopologyLevel_t distance(const Gpu& one, const Gpu& other) {
  require(one.index != other.index, NVML_ERROR_NOT_SUPPORTED);
  return static_cast<nvmlGpuTopologyLevel_t>(
      std::max(one["topology"].number(), other["topology"].number()));
}

/// With no array this gives the count. With one it leaves `count` as it was, as the real one does.
void put_gpus(const std::function<bool(const Gpu&)>& matches, unsigned* count, nvmlDevice_t* gpus) {
  std::vector<nvmlDevice_t> found;
  for (int index = 0; index < board_count(); ++index) {
    if (matches(to_gpu(to_handle(index)))) found.push_back(to_handle(index));
  }
  if (gpus == nullptr) {
    deref(count) = found.size();
    return;
  }
  unsigned capacity = deref(count);
  require(capacity > 0);
  put_list(found, &capacity, gpus);
}

void put_mask(const Answer& members, unsigned size, unsigned long* words) {
  require(size > 0);
  std::fill_n(&deref(words), size, 0);
  for (const uint64_t member : members.numbers()) {
    if (member / 64 < size) words[member / 64] |= 1UL << (member % 64);
  }
}

void bind_thread(const std::function<bool(int cpu)>& is_allowed) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (is_allowed(cpu)) CPU_SET(cpu, &cpus);
  }
  require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, NVML_ERROR_UNKNOWN);
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlSystemGetDriverVersion(char* text, unsigned capacity) {
  return system_text(__func__, "driver_version", text, capacity);
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char* text, unsigned capacity) {
  return system_text(__func__, "nvml_version", text, capacity);
}

nvmlReturn_t nvmlSystemGetDriverBranch(nvmlSystemDriverBranchInfo_t* info, unsigned capacity) {
  return call(__func__, [&] {
    put_text(state().scenario.read("driver_branch").text(),
             versioned(info, nvmlSystemDriverBranchInfo_v1).branch,
             std::min<unsigned>(capacity, sizeof info->branch));
  });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* version) {
  return call(__func__, [&] { put(state().scenario.read("cuda_version"), version); });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return nvmlSystemGetCudaDriverVersion(version);
}

// Like the real one, this names whichever process has the pid here, and crops the name to fit.
nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char* name, unsigned capacity) {
  return call(__func__, [&] {
    require(capacity > 0);
    std::ifstream command{fmt::format("/proc/{}/cmdline", pid)};
    std::string program;
    require(static_cast<bool>(std::getline(command, program, '\0')), NVML_ERROR_NOT_FOUND);
    put_text(program.substr(0, capacity - 1), name, capacity);
  });
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return call(__func__, [&] { deref(count) = board_count(); });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return call(__func__, [&] {
    require(index < static_cast<unsigned>(board_count()));
    deref(device) = reachable_handle(static_cast<int>(index));
  });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return call(__func__, [&] {
    const std::string_view wanted = &deref(uuid);
    for (int index = 0; index < board_count(); ++index) {
      Board& board = state().scenario.boards[index];
      if (const std::string own{board.read("uuid").text()};
          own == wanted || own == "GPU-" + std::string{wanted}) {
        deref(device) = reachable_handle(index);
        return;
      }
      for (int slot = 0; slot < std::ssize(board.mig_slices); ++slot) {
        if (board.mig_slices[slot] == 0 || board_uuid_text(index, slot + 1) != wanted) continue;
        deref(device) = reachable_handle(index, slot);
        return;
      }
    }
    throw Refusal{NVML_ERROR_NOT_FOUND};
  });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* device) {
  return call(__func__, [&] {
    unsigned domain = 0;
    unsigned bus = 0;
    unsigned slot = 0;
    require(std::sscanf(&deref(bus_id), "%x:%x:%x", &domain, &bus, &slot) == 3);
    for (int index = 0; index < board_count(); ++index) {
      if (domain != 0 || slot != 0 || std::cmp_not_equal(bus, board_pci_bus(index))) continue;
      deref(device) = reachable_handle(index);
      return;
    }
    throw Refusal{NVML_ERROR_NOT_FOUND};
  });
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other,
                                                 nvmlGpuTopologyLevel_t* level) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(level) = distance(gpu, to_gpu(other)); });
}

nvmlReturn_t nvmlDeviceGetTopologyNearestGpus(nvmlDevice_t device, nvmlGpuTopologyLevel_t level,
                                              unsigned* count, nvmlDevice_t* gpus) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const auto is_near = [&](const Gpu& other) {
      return other.index != gpu.index && distance(gpu, other) <= level;
    };
    put_gpus(is_near, count, gpus);
  });
}

nvmlReturn_t nvmlSystemGetTopologyGpuSet(unsigned cpu, unsigned* count, nvmlDevice_t* gpus) {
  const auto is_near = [cpu](const Gpu& gpu) {
    return std::ranges::count(gpu["cpu_affinity"].numbers(), cpu) > 0;
  };
  return call(__func__, [&] { put_gpus(is_near, count, gpus); });
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t other,
                                    nvmlGpuP2PCapsIndex_t /*capability*/,
                                    nvmlGpuP2PStatus_t* status) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["p2p_status"], status);
    if (to_gpu(other).index == gpu.index) *status = NVML_P2P_STATUS_NOT_SUPPORTED;
  });
}

nvmlReturn_t nvmlDeviceGetCpuAffinityWithinScope(nvmlDevice_t device, unsigned size,
                                                 unsigned long* words, nvmlAffinityScope_t) {
  return call(__func__, device,
              [&](const Gpu& gpu) { put_mask(gpu["cpu_affinity"], size, words); });
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned size, unsigned long* words,
                                         nvmlAffinityScope_t) {
  return call(__func__, device,
              [&](const Gpu& gpu) { put_mask(gpu["memory_affinity"], size, words); });
}

nvmlReturn_t nvmlDeviceSetCpuAffinity(nvmlDevice_t device) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const auto near = gpu["cpu_affinity"].numbers();
    bind_thread([&](int cpu) { return std::ranges::count(near, cpu) > 0; });
  });
}

nvmlReturn_t nvmlDeviceClearCpuAffinity(nvmlDevice_t device) {
  return call(__func__, device, [](const Gpu&) { bind_thread([](int) { return true; }); });
}

}  // extern "C"
}  // namespace cupola::sim::nvml
