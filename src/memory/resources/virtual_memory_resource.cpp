#include <map>
#include <mutex>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"
#include "memory/resources/virtual_recipe.hpp"
#include "memory/sharing/allocation_handle.hpp"
#include "memory/sharing/sharing_mark.hpp"

namespace cupola {
namespace detail {

/// The last link of each buffer that a resource has out. No two buffers end in the same link.
struct VirtualBuffers {
  VirtualBuffers(Device device, const VirtualMemoryResourceOptions& options)
      : recipe(device, options) {}

  std::uintptr_t add(const MappingPointer& last) {
    const std::lock_guard lock{mutex};
    by_end.emplace(last->reservation->address + last->end, last);
    return last->reservation->address;
  }

  /// Gives a buffer the chain that ends in `last`.
  Buffer finish(std::shared_ptr<BufferState> state, const MappingPointer& last, std::size_t size) {
    state->address = add(last);
    state->size = size;
    return Access::wrap<Buffer>(std::move(state));
  }

  MappingPointer find(std::uintptr_t address, std::size_t size) {
    const std::lock_guard lock{mutex};
    const auto found = by_end.lower_bound(address + size);
    if (found == by_end.end() || found->second->reservation->address != address ||
        found->second->end - found->second->memory->size >= size) {
      fail<ValueError>("the {} bytes at {:#x} are not a buffer of this VirtualMemoryResource", size,
                       address);
    }
    return found->second;
  }

  /// The caller's reference keeps the unmapping out of the lock.
  void remove(const MappingPointer& last) {
    const std::lock_guard lock{mutex};
    by_end.erase(last->reservation->address + last->end);
  }

  const VirtualRecipe recipe;
  std::mutex mutex;
  std::map<std::uintptr_t, MappingPointer> by_end;
};

namespace {

/// These calls queue nothing, so they need not disturb anyone's capture.
struct VirtualScope {
  explicit VirtualScope(Device device) : context(*primary_context(device.id())) {}

  RelaxedCapture relaxed;
  ContextScope context;
};

const BufferState& whole_buffer_of(const MemoryResource& resource, const Buffer& buffer) {
  const BufferState& state = state_of(buffer);
  if (state.resource.get() != &resource) {
    throw ValueError("the buffer must be a whole one, from this VirtualMemoryResource");
  }
  return state;
}

auto chunks_to_export(const MemoryResource& resource, VirtualBuffers& buffers,
                      const Buffer& buffer) {
  const BufferState& state = whole_buffer_of(resource, buffer);
  if (state.is_mapped)
    throw StateError("an imported buffer cannot be exported: pass on its descriptor instead");
  std::vector<std::shared_ptr<PhysicalMemory>> chunks;
  if (state.size > 0) chunks = buffers.find(state.address, state.size)->chunks();
  for (const auto& chunk : chunks)
    std::call_once(chunk->is_marked, [&] { chunk->mark_of_sharing = sharing_mark(); });
  return chunks;
}

void require_handle_type(const VirtualMemoryResourceOptions& options,
                         VirtualMemoryHandleType type) {
  if (options.handle_type == type) return;
  const char* name = type == VirtualMemoryHandleType::Fabric ? "fabric" : "posix_fd";
  if (options.handle_type != VirtualMemoryHandleType::None)
    fail<ValueError>("the resource's handle_type must be {}", name);
  fail<StateError>("Memory resource is not IPC-enabled: its handle_type must be {}", name);
}

}  // namespace
}  // namespace detail

using detail::chunks_to_export;
using detail::require_handle_type;

VirtualMemoryResource::VirtualMemoryResource(Device device, VirtualMemoryResourceOptions options)
    : device_(device),
      options_(std::move(options)),
      buffers_(std::make_unique<detail::VirtualBuffers>(device, options_)) {}

VirtualMemoryResource::~VirtualMemoryResource() = default;

Buffer VirtualMemoryResource::allocate(std::size_t size, const Stream& stream) {
  const detail::VirtualScope scope{device_};
  return MemoryResource::allocate(buffers_->recipe.round_up(size), stream);
}

Buffer VirtualMemoryResource::allocate(std::size_t size, const Stream& stream,
                                       std::size_t reserve) {
  if (size == 0 || reserve < size) {
    detail::fail<ValueError>("a reserve of {} bytes needs a size from 1 up to that, not {}",
                             reserve, size);
  }
  auto state = detail::start_buffer(*this, detail::stream_on(stream, device_.id()));
  const detail::VirtualScope scope{device_};
  const detail::VirtualRecipe& recipe = buffers_->recipe;
  const auto last = map_chain(recipe.reserve(reserve), {recipe.create(size)});
  return buffers_->finish(std::move(state), last, last->end);
}

std::uintptr_t VirtualMemoryResource::allocate_address(std::size_t size, const Stream&) {
  const detail::VirtualScope scope{device_};
  const auto memory = buffers_->recipe.create(size);
  return buffers_->add(map_chain(buffers_->recipe.reserve_at_least(size), {memory}));
}

void VirtualMemoryResource::deallocate(std::uintptr_t address, std::size_t size,
                                       const Stream& stream) {
  const auto last = buffers_->find(address, size);
  detail::StreamScope{stream}.refuse_capture("free virtual memory");
  // If a buffer has grown from this one, the link lives on, and nothing waits.
  last->last_use = stream.record();
  buffers_->remove(last);
}

Buffer VirtualMemoryResource::modify_allocation(const Buffer& buffer, std::size_t new_size) {
  return modify_allocation(buffer, new_size, options_);
}

Buffer VirtualMemoryResource::modify_allocation(const Buffer& buffer, std::size_t new_size,
                                                const VirtualMemoryResourceOptions& options) {
  const detail::BufferState& old = detail::whole_buffer_of(*this, buffer);
  const detail::VirtualRecipe recipe{device_, options};
  if (!recipe.makes_same_memory_as(buffers_->recipe)) {
    throw ValueError(
        "a buffer cannot grow with another allocation_type, location_type or handle_type");
  }
  if (new_size <= old.size) return buffer;
  if (old.is_mapped) throw ValueError("an imported buffer cannot grow: its exporter's can");

  auto state = detail::start_buffer(*this, *old.stream);
  const detail::VirtualScope scope{device_};
  const auto before = old.size > 0 ? buffers_->find(old.address, old.size) : nullptr;
  const auto added = recipe.create(new_size - old.size);
  auto last = before ? extend_chain(before, added) : nullptr;
  if (!last) {
    auto chunks = before ? before->chunks() : decltype(before->chunks()){};
    chunks.push_back(added);
    last = map_chain(recipe.reserve_at_least(old.size + added->size), chunks);
  }
  return buffers_->finish(std::move(state), last, last->end);
}

bool VirtualMemoryResource::is_ipc_enabled() const noexcept {
  return options_.handle_type != VirtualMemoryHandleType::None;
}

VirtualMemoryFdBufferDescriptor VirtualMemoryResource::export_buffer(const Buffer& buffer) const {
  require_handle_type(options_, VirtualMemoryHandleType::PosixFd);
  VirtualMemoryFdBufferDescriptor descriptor{.chunks = {}, .size = buffer.size()};
  const detail::VirtualScope scope{device_};
  for (const auto& memory : chunks_to_export(*this, *buffers_, buffer)) {
    int number = -1;
    scope.context.cuda.cuMemExportToShareableHandle(&number, *memory->handle,
                                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    descriptor.chunks.push_back({detail::adopt_allocation_handle(number), memory->size});
  }
  return descriptor;
}

VirtualMemoryFabricBufferDescriptor VirtualMemoryResource::export_to_fabric(
    const Buffer& buffer) const {
  require_handle_type(options_, VirtualMemoryHandleType::Fabric);
  VirtualMemoryFabricBufferDescriptor descriptor{{}, buffer.size(), device_.uuid().str()};
  const detail::VirtualScope scope{device_};
  for (const auto& memory : chunks_to_export(*this, *buffers_, buffer)) {
    descriptor.chunks.push_back({{}, memory->size});
    scope.context.cuda.cuMemExportToShareableHandle(descriptor.chunks.back().handle.data(),
                                                    *memory->handle, CU_MEM_HANDLE_TYPE_FABRIC, 0);
  }
  return descriptor;
}

template <class Descriptor>
Buffer VirtualMemoryResource::import_chunks(const Descriptor& descriptor, const Stream& stream) {
  auto state = detail::start_buffer(*this, detail::stream_on(stream, device_.id()));
  state->is_mapped = true;
  const detail::VirtualScope scope{device_};
  std::vector<std::shared_ptr<detail::PhysicalMemory>> chunks;
  std::size_t total = 0;
  for (const auto& chunk : descriptor.chunks) {
    if (total >= descriptor.size) break;
    if (chunk.size == 0 || __builtin_add_overflow(total, chunk.size, &total)) {
      detail::fail<ValueError>("the descriptor has a chunk of {} bytes", chunk.size);
    }
    chunks.push_back(buffers_->recipe.import(chunk));
  }
  if (total < descriptor.size) {
    detail::fail<ValueError>("the descriptor's size of {} bytes exceeds its chunks' {}",
                             descriptor.size, total);
  }
  if (chunks.empty()) return detail::Access::wrap<Buffer>(std::move(state));
  return buffers_->finish(std::move(state), map_chain(buffers_->recipe.reserve(total), chunks),
                          descriptor.size);
}

Buffer VirtualMemoryResource::import_buffer(const VirtualMemoryFdBufferDescriptor& descriptor,
                                            const Stream& stream) {
  require_handle_type(options_, VirtualMemoryHandleType::PosixFd);
  return import_chunks(descriptor, stream);
}

Buffer VirtualMemoryResource::import_buffer(const VirtualMemoryFabricBufferDescriptor& descriptor,
                                            const Stream& stream) {
  require_handle_type(options_, VirtualMemoryHandleType::Fabric);
  return import_chunks(descriptor, stream);
}

bool VirtualMemoryResource::is_device_accessible() const {
  return device_id() >= 0 ||
         (!options_.peers.empty() && options_.peer_access != VirtualMemoryAccessType::None);
}

bool VirtualMemoryResource::is_host_accessible() const {
  return device_id() < 0 && options_.self_access != VirtualMemoryAccessType::None;
}

int VirtualMemoryResource::device_id() const {
  return options_.location_type == VirtualMemoryLocationType::Device ? device_.id() : -1;
}

}  // namespace cupola
