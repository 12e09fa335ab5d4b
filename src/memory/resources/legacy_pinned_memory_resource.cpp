#include <cupola/memory/legacy_pinned_memory_resource.hpp>

#include "core/failure.hpp"
#include "device/stream_state.hpp"

namespace cupola {

std::uintptr_t LegacyPinnedMemoryResource::allocate_address(std::size_t size,
                                                            const Stream& stream) {
  const detail::StreamScope on{stream};
  void* address = nullptr;
  const CUresult status = on.cuda.cuMemHostAlloc.attempt(&address, size, CU_MEMHOSTALLOC_PORTABLE);
  if (status != CUDA_SUCCESS) {
    on.cuda.cuMemHostAlloc.check(status, fmt::format("cannot pin {} bytes of host memory", size));
  }
  return reinterpret_cast<std::uintptr_t>(address);
}

void LegacyPinnedMemoryResource::deallocate(std::uintptr_t address, std::size_t,
                                            const Stream& stream) {
  const detail::StreamScope on{stream};
  on.cuda.cuStreamSynchronize(on.handle);
  on.cuda.cuMemFreeHost(reinterpret_cast<void*>(address));
}

}  // namespace cupola
