#include "launch/launch_failure.hpp"

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

std::uint64_t volume(Dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

std::string advice_on_shape(const Kernel& kernel, const LaunchConfig& config, Device device) {
  if (volume(config.grid) == 0 || volume(config.block) == 0) return "No dimension may be 0";
  const std::uint64_t most = kernel.attributes(device).max_threads_per_block();
  if (volume(config.block) <= most) return {};
  return fmt::format("Its blocks can have {} threads, not {}", most, volume(config.block));
}

}  // namespace

void fail_launch(CUresult status, const char* call, const Kernel& kernel,
                 const LaunchConfig& config, int device_id) {
  const Device device{device_id};
  if (status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
    const int each = kernel.occupancy(device).max_active_blocks_per_multiprocessor(
        static_cast<int>(volume(config.block)), config.shmem_size);
    fail<ValueError>(
        "{}: a cooperative grid of {} blocks exceeds the limit of {} that can run at once",
        kernel.name(), volume(config.grid) * volume(config.cluster.value_or(Dim3{})),
        each * device.properties().multiprocessor_count());
  }
  const bool is_about_shape =
      status == CUDA_ERROR_INVALID_VALUE || status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  throw_driver_error(status, call, kernel.name(),
                     is_about_shape ? advice_on_shape(kernel, config, device) : "");
}

}  // namespace cupola::detail
