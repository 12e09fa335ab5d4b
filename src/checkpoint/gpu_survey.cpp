#include "checkpoint/gpu_survey.hpp"

#include <array>
#include <cstdio>

#include <cupola/system/device.hpp>

#include "checkpoint/deadline.hpp"
#include "checkpoint/outside_query.hpp"
#include "core/process.hpp"

namespace cupola::detail {
namespace {

GpuSurvey ask_nvml() {
  GpuSurvey survey;
  for (int index = 0; index < system::Device::count(); ++index) {
    try {
      const system::Device gpu{index};
      const Uuid uuid = gpu.parsed_uuid();
      if (const auto memory = gpu.memory_info()) survey.free[uuid] = memory->free;
      for (const auto& user :
           gpu.compute_processes().value_or(std::vector<system::ProcessInfo>{})) {
        if (user.used_gpu_memory) survey.by_process[user.pid][uuid] += *user.used_gpu_memory;
      }
    } catch (const system::NvmlError&) {
      continue;  // One lost or forbidden GPU must not hide the others.
    }
  }
  return survey;
}

/// For a process that is suspending itself, which must leave NVIDIA's libraries alone.
GpuSurvey ask_from_outside(std::chrono::milliseconds limit) {
  const OutsideQuery gpus{"--query-gpu=uuid,memory.free"};
  const OutsideQuery users{"--query-compute-apps=gpu_uuid,used_memory,pid"};
  GpuSurvey survey;
  std::array<char, 48> uuid{};
  unsigned long long mib = 0;
  int pid = 0;
  const auto fields_in = [&](const std::string& line) {
    return std::sscanf(line.c_str(), "%47[^,], %llu, %d", uuid.data(), &mib, &pid);
  };
  for (const std::string& line : gpus.lines(limit)) {
    if (fields_in(line) == 2) survey.free[Uuid::parse(uuid.data())] = mib << 20;
  }
  for (const std::string& line : users.lines(limit)) {
    if (fields_in(line) == 3) survey.by_process[pid][Uuid::parse(uuid.data())] += mib << 20;
  }
  return survey;
}

}  // namespace

using checkpoint::Footprint;

GpuSurvey GpuSurvey::take(std::chrono::milliseconds limit) {
  try {
    return suspended ? ask_from_outside(limit) : within(limit, "asking NVML", ask_nvml);
  } catch (const Error&) {
    return {};
  }
}

Footprint GpuSurvey::footprint_of(int pid) const {
  const auto found = by_process.find(pid);
  return found != by_process.end() ? found->second : Footprint{};
}

Footprint GpuSurvey::freed_since(const GpuSurvey& earlier) const {
  Footprint freed;
  for (const auto& [gpu, before] : earlier.free) {
    if (free.contains(gpu) && free.at(gpu) > before) freed[gpu] = free.at(gpu) - before;
  }
  return freed;
}

std::optional<std::string> GpuSurvey::shortage_for(const Footprint& needed) const {
  for (const auto& [gpu, bytes] : needed) {
    if (!free.contains(gpu) || free.at(gpu) >= bytes) continue;
    return fmt::format("{} MiB are needed on GPU {}, and {} MiB are free", ((bytes - 1) >> 20) + 1,
                       gpu.str(), free.at(gpu) >> 20);
  }
  return {};
}

Footprint moved(const Footprint& footprint, const checkpoint::GpuMapping& mapping) {
  Footprint result;
  for (const auto& [gpu, bytes] : footprint) {
    result[mapping.contains(gpu) ? mapping.at(gpu) : gpu] += bytes;
  }
  return result;
}

}  // namespace cupola::detail
