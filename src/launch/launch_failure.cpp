#include "launch/launch_failure.hpp"

#include "code/native_launch.hpp"
#include "core/failure.hpp"

namespace cupola::detail {
namespace {

std::string advice_on_shape(const Kernel& kernel, const LaunchConfig& config, Device device) {
  const std::uint64_t threads = config.block.volume();
  if (config.grid.volume() == 0 || threads == 0) return "No dimension may be 0";
  const std::uint64_t most = kernel.attributes(device).max_threads_per_block();
  if (threads <= most) return {};
  return fmt::format("Its blocks can have {} threads, not {}", most, threads);
}

std::string advice_on_clusters(const LaunchConfig& config, const std::optional<Dim3>& own) {
  if (!own)
    return config.cluster ? "A cluster has at most 16 blocks, and on some GPUs 8"
                          : "Give the LaunchConfig a cluster";
  return fmt::format("It has its own clusters of ({}, {}, {}): {}", own->x, own->y, own->z,
                     config.cluster ? "no other size can be given"
                                    : "its grid counts blocks, and must be a multiple of that");
}

[[noreturn]] void refuse_cooperative(const Kernel& kernel, const LaunchConfig& config,
                                     const std::optional<Dim3>& own, Device device) {
  const KernelOccupancy occupancy = kernel.occupancy(device);
  const std::optional<Dim3> cluster = config.cluster ? config.cluster : own;
  std::uint64_t blocks = config.grid.volume();
  std::uint64_t limit = 0;
  if (cluster) {
    // A cluster must lie within one group of multiprocessors, which leaves some of them idle.
    limit = occupancy.max_active_clusters(config, Stream{device}) * cluster->volume();
    if (config.cluster || counts_grid_in_clusters(state_of(kernel), *own, *context_on(device.id())))
      blocks *= cluster->volume();
  } else {
    limit = std::uint64_t{1} * device.properties().multiprocessor_count() *
            occupancy.max_active_blocks_per_multiprocessor(static_cast<int>(config.block.volume()),
                                                           config.shmem_size);
  }
  fail<ValueError>(
      "{}: a cooperative grid of {} blocks exceeds the limit of {} that can run at once{}",
      kernel.name(), blocks, limit,
      cluster ? fmt::format(" in clusters of {}", cluster->volume()) : "");
}

}  // namespace

void fail_launch(CUresult status, const char* call, const Kernel& kernel,
                 const LaunchConfig& config, int device_id) {
  const Device device{device_id};
  const auto own_cluster = [&] {
    return required_cluster(state_of(kernel), *context_on(device_id));
  };
  if (status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
    refuse_cooperative(kernel, config, own_cluster(), device);
  if (status == CUDA_ERROR_INVALID_CLUSTER_SIZE)
    throw_driver_error(status, call, kernel.name(), advice_on_clusters(config, own_cluster()));
  const bool is_about_shape =
      status == CUDA_ERROR_INVALID_VALUE || status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  throw_driver_error(status, call, kernel.name(),
                     is_about_shape ? advice_on_shape(kernel, config, device) : "");
}

}  // namespace cupola::detail
