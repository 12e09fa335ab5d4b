#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>

#include <cupola/checkpoint/pytorch.hpp>

#include "api/shared_library.hpp"
#include "checkpoint/imports.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"

namespace cupola::checkpoint {
namespace {

constexpr std::size_t kMostSources = 64;

struct PyTorchMemory {
  std::mutex mutex;
  std::array<std::shared_ptr<ParkableMemoryResource>, detail::kMostDevices> resources;
  std::array<std::shared_ptr<MemoryResource>, kMostSources> sources;
  /// A stream of our own for each device, since PyTorch's may be capturing.
  std::array<std::optional<Stream>, detail::kMostDevices> streams;
  std::unordered_map<void*, Buffer> segments;
};

void* allocate_segment(MemoryResource& resource, std::size_t size) {
  if (size == 0) return nullptr;
  auto& memory = detail::immortal<PyTorchMemory>();
  const detail::RelaxedCapture relaxed;
  std::unique_lock lock{memory.mutex};
  std::optional<Stream>& stream = memory.streams.at(resource.device_id());
  if (!stream) stream.emplace(Device{resource.device_id()});
  lock.unlock();
  try {
    Buffer segment = resource.allocate(size, *stream);
    // Not `sync`, which could raise KeyboardInterrupt inside PyTorch's allocator.
    detail::driver().cuStreamSynchronize(detail::state_of(*stream).handle);
    auto* address = reinterpret_cast<void*>(segment.handle());
    lock.lock();
    memory.segments.emplace(address, std::move(segment));
    return address;
  } catch (const OutOfMemoryError&) {
    return nullptr;
  }
}

/// False if the address is not one of ours.
bool free_segment(void* address) {
  auto& memory = detail::immortal<PyTorchMemory>();
  std::unique_lock lock{memory.mutex};
  auto entry = memory.segments.extract(address);
  lock.unlock();
  if (!entry || detail::must_leak() || detail::suspended) return !entry.empty();
  try {
    const std::shared_ptr<MemoryResource> resource = entry.mapped().memory_resource();
    const detail::ContextScope scope{*detail::primary_context(resource->device_id())};
    scope.cuda.cuCtxSynchronize();  // PyTorch frees blocks that queued work still uses.
    entry.mapped().close();
    if (auto* parkable = dynamic_cast<ParkableMemoryResource*>(resource.get()))
      parkable->release_unused();
  } catch (const Error& error) {
    detail::warn(fmt::format("freeing PyTorch's segment at {}: {}", address, error.what()));
  }
  return true;
}

template <std::size_t kSlot>
void* allocate_from_source(std::size_t size, int device, CUstream_st*) {
  auto& memory = detail::immortal<PyTorchMemory>();
  std::unique_lock lock{memory.mutex};
  const std::shared_ptr<MemoryResource> resource = memory.sources[kSlot];
  lock.unlock();
  if (!resource || resource->device_id() != device)
    detail::fail<StateError>("this memory pool cannot allocate on device {}", device);
  return allocate_segment(*resource, size);
}

// PyTorch's functions take no context, so each source needs one of its own.
constexpr auto kSourceFunctions = []<std::size_t... kSlots>(std::index_sequence<kSlots...>) {
  return std::array{&allocate_from_source<kSlots>...};
}(std::make_index_sequence<kMostSources>{});

/// The CUDA runtime that PyTorch is linked to.
struct PyTorchRuntime {
  int (*get_device)(int*) = nullptr;
  int (*free)(void*) = nullptr;
} pytorch_runtime;

int in_place_of_cuda_malloc(void** address, std::size_t size) {
  constexpr int kRuntimeOutOfMemory = 2;
  int device = 0;
  if (const int error = pytorch_runtime.get_device(&device)) return error;
  // cuBLAS counts on cudaMalloc to have given the thread its context.
  if (!detail::current_context(detail::driver())) pytorch_runtime.free(nullptr);
  *address = cupola_parkable_allocate(size, device, nullptr);
  return *address || size == 0 ? 0 : kRuntimeOutOfMemory;
}

int in_place_of_cuda_free(void* address) {
  return free_segment(address) ? 0 : pytorch_runtime.free(address);
}

}  // namespace

std::shared_ptr<ParkableMemoryResource> pytorch_resource(Device device) {
  auto& memory = detail::immortal<PyTorchMemory>();
  const std::lock_guard lock{memory.mutex};
  auto& resource = memory.resources[device.id()];
  if (!resource) resource = std::make_shared<ParkableMemoryResource>(device);
  return resource;
}

std::filesystem::path pytorch_allocator_library() {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&free_segment), &library);
  return library.dli_fname;
}

// PyTorch offers two hooks, and neither will do. Replacing its allocator loses `record_stream`, the
// statistics and graphs' pools; a pool that is always in use never reclaims blocks of other
// streams.
void serve_pytorchs_allocator() {
  const auto library = detail::SharedLibrary::already_loaded("libc10_cuda.so");
  if (!library)
    throw UnavailableError(
        "PyTorch's CUDA allocator is not loaded: import a torch that was built for CUDA");
  pytorch_runtime = {reinterpret_cast<int (*)(int*)>(library->symbol("cudaGetDevice")),
                     reinterpret_cast<int (*)(void*)>(library->symbol("cudaFree"))};
  if (!pytorch_runtime.free ||
      !detail::redirect_import(library->path(), "cudaFree",
                               reinterpret_cast<void*>(in_place_of_cuda_free)) ||
      !detail::redirect_import(library->path(), "cudaMalloc",
                               reinterpret_cast<void*>(in_place_of_cuda_malloc))) {
    throw UnavailableError(
        "this PyTorch has the CUDA runtime linked in: use cupola.torch.region instead");
  }
}

PyTorchSource::PyTorchSource(std::shared_ptr<MemoryResource> resource) {
  if (!resource || resource->device_id() < 0)
    throw ValueError("PyTorch needs a resource of one device's memory");
  auto& memory = detail::immortal<PyTorchMemory>();
  const std::lock_guard lock{memory.mutex};
  slot_ = std::ranges::find(memory.sources, nullptr) - memory.sources.begin();
  if (slot_ == kMostSources)
    detail::fail<StateError>("a process can have {} regions at most", kMostSources);
  memory.sources[slot_] = std::move(resource);
}

PyTorchSource::~PyTorchSource() {
  std::shared_ptr<MemoryResource> released_after_the_lock;
  auto& memory = detail::immortal<PyTorchMemory>();
  const std::lock_guard lock{memory.mutex};
  released_after_the_lock.swap(memory.sources[slot_]);
}

decltype(&cupola_parkable_allocate) PyTorchSource::allocate() const {
  return kSourceFunctions[slot_];
}

}  // namespace cupola::checkpoint

void* cupola_parkable_allocate(std::size_t size, int device, CUstream_st*) {
  using namespace cupola::checkpoint;
  return allocate_segment(*pytorch_resource(cupola::Device{device}), size);
}

void cupola_parkable_free(void* address, std::size_t, int, CUstream_st*) {
  if (address && !cupola::checkpoint::free_segment(address)) {
    cupola::detail::warn(fmt::format("cupola_parkable_free: {} is not allocated", address));
  }
}
