// An H100's occupancy rules, applied to the interpreter's estimate of a kernel's registers.

#include <algorithm>

#include "driver/execution/launch.hpp"
#include "driver/execution/stream.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kRegisterStep = 256;  // Per warp.
constexpr uint64_t kWarpStep = 4;
constexpr uint64_t kSharedStep = 128;
// A cluster runs within one group of multiprocessors.
constexpr int kMultiprocessorGroups[] = {18, 18, 16, 16, 16, 16, 16, 16};

FunctionPtr function_to_rate(CUfunction handle) {
  return resolve_function(handle, current_context());
}

unsigned multiprocessors_in(const std::shared_ptr<GreenContext>& green) {
  return green ? green->sms.sm.smCount : hardware::kMultiprocessors;
}

void rate_block(int* blocks, CUfunction handle, int threads, size_t shared_bytes, unsigned flags) {
  const auto function = function_to_rate(handle);
  require_flags(flags, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  require(threads > 0, "a block needs at least one thread");
  deref(blocks) = blocks_per_multiprocessor(*function, threads, shared_bytes);
}

CUresult best_block(const char* name, int* grid, int* block, CUfunction handle,
                    CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit,
                    unsigned flags) {
  return call(name, [&] {
    const auto function = function_to_rate(handle);
    require_flags(flags, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    require(limit >= 0, "the block size limit is negative");
    int most = function->attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    if (limit > 0) most = std::min(most, limit);
    deref(grid) = deref(block) = 0;
    int best = 0;
    for (int size = round_up(most, hardware::kWarpSize); size > 0; size -= hardware::kWarpSize) {
      const int threads = std::min(size, most);
      if (shared_bytes_for != nullptr) {
        driver_mutex().unlock();
        shared_bytes = shared_bytes_for(threads);
        driver_mutex().lock();
      }
      const int blocks = blocks_per_multiprocessor(*function, threads, shared_bytes);
      if (blocks * threads <= best) continue;
      best = blocks * threads;
      *grid = blocks * static_cast<int>(multiprocessors_in(green_context_of(nullptr)));
      *block = threads;
    }
  });
}

}  // namespace

int blocks_per_multiprocessor(const Function& function, uint64_t threads, uint64_t shared_bytes) {
  using namespace hardware;
  const auto limit = [&](CUfunction_attribute which) -> uint64_t {
    return function.attribute(which);
  };
  if (threads == 0 || threads > kThreadsPerBlock ||
      shared_bytes > limit(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)) {
    return 0;
  }
  const uint64_t warps = round_up(threads, kWarpSize) / kWarpSize;
  const uint64_t registers = std::max<uint64_t>(limit(CU_FUNC_ATTRIBUTE_NUM_REGS), 1);
  const uint64_t warps_by_registers = kRegistersPerMultiprocessor /
                                      round_up(registers * kWarpSize, kRegisterStep) / kWarpStep *
                                      kWarpStep;
  const uint64_t shared =
      round_up(limit(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + shared_bytes + kReservedSharedPerBlock,
               kSharedStep);
  // An estimate of registers must not rule out a block that can be launched.
  return std::min<uint64_t>(
      {kBlocksPerMultiprocessor, kThreadsPerMultiprocessor / kWarpSize / warps,
       std::max<uint64_t>(warps_by_registers / warps, 1), kSharedPerMultiprocessor / shared});
}

int clusters_on_device(const Function& function, const LaunchShape& shape, uint64_t size) {
  const int blocks = blocks_per_multiprocessor(function, volume(shape.block), shape.shared_bytes);
  if (shape.multiprocessors < hardware::kMultiprocessors)
    return static_cast<int>(uint64_t{shape.multiprocessors} * blocks / size);
  int clusters = 0;
  for (const int group : kMultiprocessorGroups) clusters += group * blocks / size;
  return clusters;
}

extern "C" {

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  return call(__func__, [&] { rate_block(blocks, function, threads, shared_bytes, 0); });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function,
                                                              int threads, size_t shared_bytes,
                                                              unsigned flags) {
  return call(__func__, [&] { rate_block(blocks, function, threads, shared_bytes, flags); });
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction function,
                                          CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes,
                                          int limit) {
  return best_block(__func__, grid, block, function, shared_bytes_for, shared_bytes, limit, 0);
}

CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction function,
                                                   CUoccupancyB2DSize shared_bytes_for,
                                                   size_t shared_bytes, int limit, unsigned flags) {
  return best_block(__func__, grid, block, function, shared_bytes_for, shared_bytes, limit, flags);
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, CUfunction handle, int blocks,
                                                 int threads) {
  return call(__func__, [&] {
    const auto function = function_to_rate(handle);
    require(blocks > 0 && threads > 0 && blocks <= blocks_per_multiprocessor(*function, threads, 0),
            "{} blocks of {} threads do not fit on a multiprocessor", blocks, threads);
    const int share = hardware::kSharedPerMultiprocessor / blocks / kSharedStep * kSharedStep;
    deref(bytes) = std::min(share - function->attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
                            function->attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  });
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction handle,
                                            const CUlaunchConfig* config) {
  return call(__func__, [&] {
    const auto function = function_to_rate(handle);
    deref(config);
    deref(size) = largest_cluster(*function);
  });
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction handle,
                                      const CUlaunchConfig* config) {
  return call(__func__, [&] {
    const auto function = function_to_rate(handle);
    auto shape = LaunchShape::from(deref(config));
    shape.multiprocessors = multiprocessors_in(config->hStream ? get_stream(config->hStream)->green
                                                               : green_context_of(nullptr));
    const auto cluster = cluster_size(*function, shape);
    deref(clusters) = 0;
    if (!cluster) return;
    check_cluster(*function, shape);
    *clusters = clusters_on_device(*function, shape, volume(*cluster));
  });
}

}  // extern "C"
}  // namespace cupola::sim
