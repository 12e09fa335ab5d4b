#pragma once

#include <span>

#include <cupola/code/launch_config.hpp>

#include "api/driver.hpp"

namespace cupola::detail {

/// A `LaunchConfig` as the driver takes it.
class NativeLaunch {
 public:
  NativeLaunch(const LaunchConfig& from, CUstream stream)
      : config{from.grid.x,  from.grid.y,     from.grid.z, from.block.x, from.block.y,
               from.block.z, from.shmem_size, stream,      attributes_,  0} {
    if (from.cluster || from.is_cooperative || from.programmatic_stream_serialization ||
        from.cluster_scheduling_policy_preference || from.priority) [[unlikely]] {
      add_attributes(from);
    }
  }
  NativeLaunch(const NativeLaunch&) = delete;

  std::span<const CUlaunchAttribute> attributes() const { return {attributes_, config.numAttrs}; }

  CUlaunchConfig config;

 private:
  void add_attributes(const LaunchConfig& from);

  CUlaunchAttribute attributes_[5];
};

}  // namespace cupola::detail
