#include <array>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {

Stream stream_for_freeing(const Stream& stream) {
  const StreamState& state = state_of(stream);
  if (!state.is_default() || (state.context && state.handle == CU_STREAM_LEGACY)) return stream;
  // The legacy stream waits for every thread's default stream.
  return default_stream_of(state.context ? state.context : ambient_context(), CU_STREAM_LEGACY);
}

bool BufferState::free() {
  if (!resource || size == 0) return true;
  if (state_of(*stream).may_capture && !resource->is_capturable() && stream->is_capturing()) {
    return false;
  }
  const RelaxedCapture relaxed;
  resource->deallocate(address, size, *stream);
  return true;
}

std::string BufferState::describe() const {
  return fmt::format("the buffer of {} bytes at {:#x}", size, address);
}

void BufferState::refuse_parked() const {
  fail<StateError>("{} is parked: unpark its memory resource first", describe());
}

Buffer retained_by_graph(const Buffer& buffer) {
  const auto& resource = state_of(buffer).root().resource;
  if (resource && resource->is_capturable()) return Buffer::borrow(buffer.handle(), buffer.size());
  return buffer;
}

PointerFacts pointer_facts(std::uintptr_t address) {
  if (is_input_address(address)) return {.is_known = true};
  unsigned type = 0;
  unsigned is_managed = 0;
  int device = -1;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 3> answers{&type, &is_managed, &device};
  driver().cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), address);
  const bool is_host = type == 0 || type == CU_MEMORYTYPE_HOST;
  return {type != 0, is_host, is_managed != 0, is_host ? -1 : device};
}

}  // namespace detail

using detail::pointer_facts;
using detail::state_of;

Buffer::Buffer(std::size_t size, const Stream& stream)
    : Buffer(default_memory_resource(stream.device())->allocate(size, stream)) {}

Buffer Buffer::borrow(std::uintptr_t address, std::size_t size, Owner owner) {
  auto state = detail::make_state<detail::BufferState>();
  state->address = address;
  state->size = size;
  state->owner = std::move(owner);
  return Buffer{std::move(state)};
}

Buffer Buffer::adopt(std::uintptr_t address, std::size_t size,
                     std::shared_ptr<MemoryResource> resource, const Stream& stream) {
  if (!resource) throw ValueError("adopting memory needs the resource that will free it");
  Buffer buffer = borrow(address, size);
  buffer.state_->stream = detail::stream_for_freeing(stream);
  buffer.state_->resource = std::move(resource);
  return buffer;
}

std::uintptr_t Buffer::handle() const noexcept { return state_ ? state_->address : 0; }

std::size_t Buffer::size() const noexcept { return state_ ? state_->size : 0; }

std::shared_ptr<MemoryResource> Buffer::memory_resource() const {
  return state_of(*this).root().resource;
}

Owner Buffer::owner() const { return state_of(*this).root().owner; }

bool Buffer::is_device_accessible() const {
  const auto resource = memory_resource();
  return resource ? resource->is_device_accessible() : pointer_facts(handle()).is_known;
}

bool Buffer::is_host_accessible() const {
  if (const auto resource = memory_resource()) return resource->is_host_accessible();
  const detail::PointerFacts facts = pointer_facts(handle());
  return facts.is_host || facts.is_managed;
}

bool Buffer::is_managed() const {
  const auto resource = memory_resource();
  return (resource && resource->is_managed()) || pointer_facts(handle()).is_managed;
}

bool Buffer::is_mapped() const noexcept { return state_ && state_->root().is_mapped; }

int Buffer::device_id() const {
  const auto resource = memory_resource();
  return resource ? resource->device_id() : pointer_facts(handle()).device;
}

Buffer Buffer::slice(std::size_t offset, std::size_t size) const {
  const detail::BufferState& state = state_of(*this);
  if (offset > state.size || size > state.size - offset) {
    detail::fail<ValueError>("{} bytes from offset {} do not lie within a buffer of {} bytes", size,
                             offset, state.size);
  }
  Buffer part = borrow(state.address + offset, size);
  part.state_->whole = state.whole ? state.whole : state_;
  part.state_->is_parked = state.is_parked;
  return part;
}

std::span<std::byte> Buffer::host_bytes() const {
  if (!is_host_accessible()) {
    throw ValueError("the buffer is not host-accessible: copy it to the host instead");
  }
  return {reinterpret_cast<std::byte*>(handle()), size()};
}

void Buffer::set_deallocation_stream(const Stream& stream) const {
  state_of(*this).root().stream = detail::stream_for_freeing(stream);
}

}  // namespace cupola
