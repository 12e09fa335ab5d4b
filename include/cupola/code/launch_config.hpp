#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <cupola/device/event.hpp>
#include <cupola/memory/buffer.hpp>

namespace cupola {

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;

  constexpr Dim3() = default;
  constexpr Dim3(std::uint32_t width, std::uint32_t height = 1, std::uint32_t depth = 1)
      : x(width), y(height), z(depth) {}

  constexpr std::uint64_t volume() const { return std::uint64_t{x} * y * z; }

  friend bool operator==(const Dim3&, const Dim3&) = default;
};

// These have the driver's numbers, and are stored in files.
enum class ClusterScheduling : std::uint8_t { Default, Spread, LoadBalancing };
enum class MemSyncDomain : std::uint8_t { Default, Remote };
enum class AccessProperty : std::uint8_t { Normal, Streaming, Persisting };

struct MemSyncDomainMap {
  std::uint8_t default_domain = 0;
  std::uint8_t remote_domain = 1;

  friend bool operator==(const MemSyncDomainMap&, const MemSyncDomainMap&) = default;
};

/// Gives `hit_ratio` of the accesses to `memory` the `hit` property, and the rest `miss`.
struct AccessPolicyWindow {
  Buffer memory;
  float hit_ratio = 1;
  AccessProperty hit = AccessProperty::Persisting;
  AccessProperty miss = AccessProperty::Streaming;

  friend bool operator==(const AccessPolicyWindow&, const AccessPolicyWindow&) = default;
};

struct ProgrammaticEvent {
  Event event;
  /// Each block signals as it begins, without calling `cudaTriggerProgrammaticLaunchCompletion`.
  bool at_block_start = false;

  friend bool operator==(const ProgrammaticEvent&, const ProgrammaticEvent&) = default;
};

/// The shape and the attributes of a launch, which launch_attributes.def lists and explains.
///
///     const LaunchConfig config{.grid = 8, .cluster = 2, .block = 256};
struct LaunchConfig {
#define SHAPE(name, Type, help) Type name{};
#define ATTRIBUTE(name, Type, id, place, help) Type name{};
#include <cupola/code/launch_attributes.def>

  /// The fewest blocks, but at least one, that give each of `count` items a thread.
  static LaunchConfig cover(std::size_t count, std::uint32_t block_size = 256);

  friend bool operator==(const LaunchConfig&, const LaunchConfig&) = default;
};

}  // namespace cupola
