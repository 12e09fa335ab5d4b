#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include <cupola/checkpoint/parkable_memory_resource.hpp>

/// The pair that a `CUDAPluggableAllocator` takes, for a `torch.cuda.MemPool`. They serve PyTorch's
/// segments, as `cudaMalloc` and `cudaFree` do: null means out of memory, and freeing waits for the
/// device. Other failures throw, which PyTorch turns into Python exceptions.
extern "C" {
void* cupola_parkable_allocate(std::size_t size, int device, CUstream_st* stream);
void cupola_parkable_free(void* address, std::size_t size, int device, CUstream_st* stream);
}

namespace cupola::checkpoint {

/// The resource that those functions use on `device`.
std::shared_ptr<ParkableMemoryResource> pytorch_resource(Device device);
/// The shared library that exports them.
std::filesystem::path pytorch_allocator_library();

/// Has PyTorch's own caching allocator take its segments from those resources from now on. Throws
/// `UnavailableError` unless PyTorch's CUDA library is loaded.
void serve_pytorchs_allocator();

/// Such a pair of functions for any resource. `allocate` works as long as this object lives, and 64
/// can live at once.
class PyTorchSource {
 public:
  explicit PyTorchSource(std::shared_ptr<MemoryResource> resource);
  PyTorchSource(const PyTorchSource&) = delete;
  ~PyTorchSource();

  decltype(&cupola_parkable_allocate) allocate() const;
  static constexpr decltype(&cupola_parkable_free) free = cupola_parkable_free;

 private:
  std::size_t slot_;
};

}  // namespace cupola::checkpoint
