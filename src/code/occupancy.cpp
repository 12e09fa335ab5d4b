#include "code/code_state.hpp"
#include "code/native_launch.hpp"
#include "device/stream_state.hpp"

namespace cupola {
namespace {

/// The kernel's function, with its context current.
struct FunctionScope {
  FunctionScope(const Kernel& kernel, Device device, std::size_t shmem_size)
      : context(detail::context_on(device.id())),
        scope(*context),
        function(detail::state_of(kernel).function_in(*context, shmem_size)) {}

  detail::ContextPointer context;
  detail::ContextScope scope;
  CUfunction function;
};

template <class Query>
int ask_about_clusters(const Query& query, const Kernel& kernel, const LaunchConfig& config,
                       const Stream& stream) {
  const detail::StreamScope on{stream};
  const detail::NativeLaunch native{detail::state_of(kernel), config, *on.context, on.handle};
  int answer = 0;
  query(&answer, native.function, &native.config);
  return answer;
}

}  // namespace

int KernelOccupancy::max_active_blocks_per_multiprocessor(int block_size,
                                                          std::size_t shmem_size) const {
  const FunctionScope on{kernel_, device_, shmem_size};
  int blocks = 0;
  on.scope.cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, on.function, block_size,
                                                            shmem_size);
  return blocks;
}

BlockSizeSuggestion KernelOccupancy::max_potential_block_size(std::size_t shmem_size,
                                                              int block_size_limit) const {
  const FunctionScope on{kernel_, device_, shmem_size};
  BlockSizeSuggestion best;
  on.scope.cuda.cuOccupancyMaxPotentialBlockSize(&best.min_grid_size, &best.max_block_size,
                                                 on.function, nullptr, shmem_size,
                                                 block_size_limit);
  return best;
}

BlockSizeSuggestion KernelOccupancy::max_potential_block_size(
    const std::function<std::size_t(int)>& shmem_size, int block_size_limit) const {
  // The driver's own search takes a bare function pointer, and cannot opt in to more memory.
  const KernelAttributes attributes = kernel_.attributes(device_);
  const DeviceProperties properties = device_.properties();
  const std::size_t room =
      properties.max_shared_memory_per_block_optin() - attributes.shared_size_bytes();
  const int warp = properties.warp_size();
  int largest = attributes.max_threads_per_block();
  if (block_size_limit > 0) largest = std::min(largest, block_size_limit);

  int best_blocks = 0;
  int best_size = 0;
  for (int size = largest; size > 0; size = (size - 1) / warp * warp) {
    const std::size_t needed = shmem_size(size);
    const int blocks = needed <= room ? max_active_blocks_per_multiprocessor(size, needed) : 0;
    if (blocks * size > best_blocks * best_size) {
      best_blocks = blocks;
      best_size = size;
    }
  }
  return {best_blocks * properties.multiprocessor_count(), best_size};
}

std::size_t KernelOccupancy::available_dynamic_shared_memory_per_block(
    int blocks_per_multiprocessor, int block_size) const {
  // The driver answers within what the kernel has been opted into.
  const FunctionScope on{
      kernel_, device_,
      static_cast<std::size_t>(device_.properties().max_shared_memory_per_block_optin() -
                               kernel_.attributes(device_).shared_size_bytes())};
  std::size_t bytes = 0;
  on.scope.cuda.cuOccupancyAvailableDynamicSMemPerBlock(&bytes, on.function,
                                                        blocks_per_multiprocessor, block_size);
  return bytes;
}

int KernelOccupancy::max_potential_cluster_size(const LaunchConfig& config,
                                                const Stream& stream) const {
  return ask_about_clusters(detail::driver().cuOccupancyMaxPotentialClusterSize, kernel_, config,
                            stream);
}

int KernelOccupancy::max_active_clusters(const LaunchConfig& config, const Stream& stream) const {
  return ask_about_clusters(detail::driver().cuOccupancyMaxActiveClusters, kernel_, config, stream);
}

}  // namespace cupola
