#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

namespace cupola::sim {

/// The limits of an H100 that the simulator enforces as well as reports.
namespace hardware {
inline constexpr int kComputeCapability = 90;
inline constexpr int kMultiprocessors = 132;
inline constexpr int kWarpSize = 32;
inline constexpr int kThreadsPerBlock = 1024;
inline constexpr int kBlockDepth = 64;
inline constexpr int kGridWidth = 2147483647;
inline constexpr int kGridHeight = 65535;
inline constexpr int kThreadsPerMultiprocessor = 2048;
inline constexpr int kBlocksPerMultiprocessor = 32;
inline constexpr int kRegistersPerMultiprocessor = 65536;
inline constexpr int kSharedPerBlock = 49152;
inline constexpr int kSharedPerBlockOptIn = 232448;
inline constexpr int kSharedPerMultiprocessor = 233472;
inline constexpr int kReservedSharedPerBlock = 1024;
inline constexpr int kPortableClusterSize = 8;
inline constexpr int kClusterSize = 16;
inline constexpr int kGreatestPriority = -5;
}  // namespace hardware

struct Device {
  CUdevice ordinal = 0;
  int board = 0;  ///< Its place in the machine, whatever CUDA_VISIBLE_DEVICES says.
  uint64_t total_memory = 0;
  uint64_t used_memory = 0;
  int contexts = 0;
  bool is_checkpointed = false;

  CUcontext primary_context = nullptr;
  unsigned primary_flags = 0;
  unsigned primary_references = 0;

  uint64_t free_memory() const { return total_memory - used_memory; }
  int pci_bus() const;
  /// Shows the simulated NVML of every process the present `contexts` and `used_memory`.
  void publish() const;
};

/// Makes the visible devices; refuses if there is none.
void create_devices();
int device_count();
Device& get_device(CUdevice ordinal);

std::optional<int> device_attribute(const Device& device, int attribute);

}  // namespace cupola::sim
