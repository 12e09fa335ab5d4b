#pragma once

#include <cupola/system/snapshot.hpp>

namespace cupola::detail {

/// The status that `read` fails with, unless that is a lack of support. Throws for a lost GPU.
template <class Read>
std::optional<system::Status> failure_of(Read read) {
  try {
    read();
  } catch (const system::NvmlError& error) {
    if (error.status() == system::Status::GpuIsLost) throw;
    if (error.status() != system::Status::FunctionNotFound) return error.status();
  }
  return std::nullopt;
}

/// Adds readings, or their failures, to `entry`. Throws for a lost GPU.
void read_queries(system::DeviceSnapshot& entry, system::Device device,
                  std::span<const system::Query> wanted);

/// One entry of a snapshot.
system::DeviceSnapshot read_gpu(int index, std::span<const system::Query> wanted,
                                bool with_processes);

std::vector<system::Query> quick_queries();

/// A failure in the few words that nvidia-smi has for it, as in "GPU is lost".
const char* status_text(system::Status status);

}  // namespace cupola::detail
