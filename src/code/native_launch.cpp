#include "code/native_launch.hpp"

#include <algorithm>
#include <limits>

#include "core/failure.hpp"

namespace cupola {
namespace {

std::uint32_t block_count(std::uint64_t blocks) {
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    detail::fail<ValueError>("a grid cannot be {} blocks wide", blocks);
  }
  return blocks;
}

}  // namespace

LaunchConfig LaunchConfig::cover(std::size_t count, std::uint32_t block_size) {
  if (block_size == 0) throw ValueError("a block needs at least one thread");
  const std::size_t blocks = count / block_size + (count % block_size != 0);
  return {.grid = block_count(std::max<std::size_t>(blocks, 1)), .block = block_size};
}

void detail::NativeLaunch::add_attributes(const LaunchConfig& from) {
  const auto add = [this](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    return (attributes_[config.numAttrs++] = {.id = id}).value;
  };
  if (const auto& cluster = from.cluster) {
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {cluster->x, cluster->y, cluster->z};
    config.gridDimX = block_count(std::uint64_t{from.grid.x} * cluster->x);
    config.gridDimY = block_count(std::uint64_t{from.grid.y} * cluster->y);
    config.gridDimZ = block_count(std::uint64_t{from.grid.z} * cluster->z);
  }
  if (from.is_cooperative) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (from.programmatic_stream_serialization) {
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  if (const auto& policy = from.cluster_scheduling_policy_preference) {
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
        .clusterSchedulingPolicyPreference = static_cast<CUclusterSchedulingPolicy>(*policy);
  }
  if (from.priority) add(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority = *from.priority;
}

}  // namespace cupola
