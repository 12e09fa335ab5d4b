#include <dlfcn.h>

#include <array>
#include <mutex>
#include <unordered_map>

#include <cupola/checkpoint/pytorch.hpp>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/stream_state.hpp"

namespace cupola::checkpoint {
namespace {

struct PyTorchMemory {
  std::mutex mutex;
  std::array<std::shared_ptr<ParkableMemoryResource>, detail::kMostDevices> resources;
  /// As buffers, so that a free during a capture or a suspension waits its turn.
  std::unordered_map<void*, Buffer> buffers;
};

void* allocate_for_pytorch(std::size_t size, Device device, CUstream handle) {
  const detail::ContextPointer& context = detail::primary_context(device.id());
  const Stream stream =
      handle ? Stream::borrow(handle) : detail::default_stream_of(context, CU_STREAM_LEGACY);
  Buffer buffer = pytorch_resource(device)->allocate(size, stream);
  auto* address = reinterpret_cast<void*>(buffer.handle());
  auto& memory = detail::immortal<PyTorchMemory>();
  const std::lock_guard lock{memory.mutex};
  memory.buffers.emplace(address, std::move(buffer));
  return address;
}

void free_for_pytorch(void* address) {
  auto& memory = detail::immortal<PyTorchMemory>();
  std::unique_lock lock{memory.mutex};
  const auto freed = memory.buffers.extract(address);
  lock.unlock();
  if (!freed) detail::warn(fmt::format("cupola_parkable_free: {} is not allocated", address));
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
  ::dladdr(reinterpret_cast<void*>(&free_for_pytorch), &library);
  return library.dli_fname;
}

}  // namespace cupola::checkpoint

void* cupola_parkable_allocate(std::size_t size, int device, CUstream_st* stream) {
  if (size == 0) return nullptr;
  return cupola::checkpoint::allocate_for_pytorch(size, cupola::Device{device}, stream);
}

void cupola_parkable_free(void* address, std::size_t, int, CUstream_st*) {
  if (address) cupola::checkpoint::free_for_pytorch(address);
}
