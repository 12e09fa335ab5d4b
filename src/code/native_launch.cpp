#include "code/native_launch.hpp"

#include <algorithm>
#include <limits>

#include "code/binary/symbols.hpp"
#include "core/failure.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {
namespace {

std::uint32_t block_count(std::uint64_t blocks) {
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    fail<ValueError>("a grid cannot be {} blocks wide", blocks);
  }
  return blocks;
}

std::uint32_t kernel_setting(const KernelState& kernel, CUfunction_attribute attribute,
                             const ContextState& context) {
  const ContextScope scope{context};
  return kernel.attribute(attribute, context.device);
}

KernelState::GridUnit grid_unit_of(const KernelState& kernel, const ContextState& context) {
  using enum KernelState::GridUnit;
  if (!required_cluster(kernel, context) ||
      kernel_setting(kernel, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, context) != 0) {
    return Blocks;
  }
  const auto declared =
      kernel.code ? has_grid_of_clusters(kernel.code->completed().code, kernel.signature.symbol)
                  : std::nullopt;
  if (!declared) {
    fail<ValueError>(
        "{} has its own cluster size, and its code does not tell whether its grid counts blocks or "
        "clusters: leave `cluster` out of the LaunchConfig",
        kernel.name);
  }
  return *declared ? Clusters : Blocks;
}

}  // namespace

std::optional<Dim3> required_cluster(const KernelState& kernel, const ContextState& context) {
  const auto width = kernel_setting(kernel, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, context);
  if (width == 0) return std::nullopt;
  return Dim3{width, kernel_setting(kernel, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, context),
              kernel_setting(kernel, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, context)};
}

bool counts_grid_in_clusters(KernelState& kernel, Dim3 cluster, const ContextState& context) {
  using enum KernelState::GridUnit;
  if (kernel.grid_unit == NotAsked) kernel.grid_unit = grid_unit_of(kernel, context);
  if (kernel.grid_unit == Blocks) return false;
  if (const Dim3 own = required_cluster(kernel, context).value_or(Dim3{}); own != cluster) {
    fail<ValueError>("{} is compiled for clusters of ({}, {}, {}), not ({}, {}, {})", kernel.name,
                     own.x, own.y, own.z, cluster.x, cluster.y, cluster.z);
  }
  return true;
}

void allow_cluster(const KernelState& kernel, Dim3 cluster, const ContextState& context) {
  constexpr std::uint64_t kLargestPortableCluster = 8;
  constexpr auto kAllowed = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
  if (cluster.volume() <= kLargestPortableCluster || kernel_setting(kernel, kAllowed, context))
    return;
  const ContextScope scope{context};
  kernel.set_attribute(kAllowed, 1, context.device);
}

namespace {

void require_driver_for(const LaunchConfig& config) {
  const Driver& cuda = driver();
  if (config.preferred_shared_memory_carveout)
    cuda.require(12050, "preferred_shared_memory_carveout");
  if (config.preferred_cluster) cuda.require(12080, "preferred_cluster");
  if (config.nvlink_util_centric_scheduling) cuda.require(13000, "nvlink_util_centric_scheduling");
}

}  // namespace

void prepare_config(LaunchConfig& config, KernelState& kernel, const ContextState& context) {
  if (!has_attributes(config)) return;
  require_driver_for(config);
  for_each_attribute(
      [](const LaunchAttribute& attribute, auto& value) {
        if (attribute.place == AttributePlace::Streams) value = {};
      },
      config);
  if (config.cluster && counts_grid_in_clusters(kernel, *config.cluster, context))
    config.cluster.reset();
  if (auto& window = config.access_policy_window)
    window->memory = retained_by_graph(window->memory);
}

void NativeLaunch::add_attributes(KernelState& kernel, const LaunchConfig& from,
                                  const ContextState& context) {
  require_driver_for(from);
  const bool sets_cluster =
      from.cluster && !counts_grid_in_clusters(kernel, *from.cluster, context);
  if (sets_cluster) {
    allow_cluster(kernel, *from.cluster, context);
    config.gridDimX = block_count(std::uint64_t{from.grid.x} * from.cluster->x);
    config.gridDimY = block_count(std::uint64_t{from.grid.y} * from.cluster->y);
    config.gridDimZ = block_count(std::uint64_t{from.grid.z} * from.cluster->z);
  }
  for_each_attribute(
      [&](const LaunchAttribute& attribute, const auto& value) {
        if (!value || (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && !sets_cluster))
          return;
        attributes_[config.numAttrs++] = {.id = attribute.id, .value = to_native(value)};
      },
      from);
}

}  // namespace detail

LaunchConfig LaunchConfig::cover(std::size_t count, std::uint32_t block_size) {
  if (block_size == 0) throw ValueError("a block needs at least one thread");
  const std::size_t blocks = count / block_size + (count % block_size != 0);
  return {.grid = detail::block_count(std::max<std::size_t>(blocks, 1)), .block = block_size};
}

}  // namespace cupola
