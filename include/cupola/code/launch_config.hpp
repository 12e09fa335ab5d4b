#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace cupola {

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;

  constexpr Dim3(std::uint32_t width = 1, std::uint32_t height = 1, std::uint32_t depth = 1)
      : x(width), y(height), z(depth) {}

  friend bool operator==(const Dim3&, const Dim3&) = default;
};

enum class ClusterScheduling : std::uint8_t { Default, Spread, LoadBalancing };

struct LaunchConfig {
  /// The number of blocks; with a `cluster`, the number of clusters.
  Dim3 grid{};
  /// The blocks in each cluster.
  std::optional<Dim3> cluster{};
  Dim3 block{};
  /// Dynamic shared memory, in bytes. Going above the default limit needs no further step.
  std::uint32_t shmem_size = 0;
  /// All blocks run at once, so that they can wait for one another.
  bool is_cooperative = false;
  /// Lets the kernel start when the one before it signals, rather than when it ends.
  bool programmatic_stream_serialization = false;
  std::optional<ClusterScheduling> cluster_scheduling_policy_preference{};
  /// In place of the stream's.
  std::optional<int> priority{};

  /// The fewest blocks, but at least one, that give each of `count` items a thread.
  static LaunchConfig cover(std::size_t count, std::uint32_t block_size = 256);

  friend bool operator==(const LaunchConfig&, const LaunchConfig&) = default;
};

}  // namespace cupola
