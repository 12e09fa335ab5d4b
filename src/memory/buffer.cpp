#include <array>
#include <tuple>

#include <cupola/memory/pool_memory_resource.hpp>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"
#include "memory/buffer_users.hpp"

namespace cupola {
namespace detail {
namespace {

/// Guards each buffer's `stream` while the buffer has references.
std::mutex freeing_stream_mutex;

const void* queue_of(const StreamState& stream) {
  if (!stream.is_default()) return stream.handle;
  return stream.context ? stream.context->handle : nullptr;
}

bool is_pool(MemoryResource& resource) {
  const auto* pool = dynamic_cast<PoolMemoryResource*>(&resource);
  return pool && pool->handle();
}

std::optional<Stream> freeing_stream_of(const BufferState& root) {
  const std::lock_guard lock{freeing_stream_mutex};
  return root.stream;
}

/// A stream on which a free follows both `home` and `ends`. Making `home` wait would hold its later
/// work up, so that is done only for a resource that may expect its own stream back.
Stream stream_after(const BufferUsers::Ends& ends, const Stream& home, MemoryResource& resource) {
  Stream chosen = home;
  if (is_pool(resource)) {
    const bool is_home_done = home.is_done();
    if (is_home_done && ends.only_stream && ends.only_stream->context() == home.context())
      return *ends.only_stream;
    chosen = service_stream(Access::share(home.context()), ServiceStream::Freeing);
    if (!is_home_done) chosen.wait(home);
  }
  for (const Event& end : ends.events) chosen.wait(end);
  return chosen;
}

}  // namespace

Stream stream_for_freeing(const Stream& stream) {
  const StreamState& state = state_of(stream);
  if (!state.is_default() || (state.context && state.handle == CU_STREAM_LEGACY)) return stream;
  // The legacy stream waits for every thread's default stream.
  return default_stream_of(state.context ? state.context : ambient_context(), CU_STREAM_LEGACY);
}

BufferState::~BufferState() { delete known_users.load(std::memory_order_relaxed); }

BufferUsers& BufferState::users() {
  BufferUsers* present = known_users.load(std::memory_order_acquire);
  if (present) return *present;
  auto fresh = std::make_unique<BufferUsers>();
  return known_users.compare_exchange_strong(present, fresh.get()) ? *fresh.release() : *present;
}

void BufferState::set_stream(Stream freeing) {
  const void* queue = queue_of(state_of(freeing));
  if (tracking == Tracking::None) tracking = Tracking::Streams;
  if (tracking == Tracking::Streams) settled_queue.store(queue, std::memory_order_relaxed);
  stream = std::move(freeing);
}

void BufferState::track_each_use() {
  tracking = Tracking::EachUse;
  settled_queue = nullptr;
  users().add_event(*stream, StreamScope{*stream});
}

bool BufferState::is_freed_on(const StreamScope& on) const {
  const std::lock_guard lock{freeing_stream_mutex};
  return stream && queue_of(state_of(*stream)) == on.queue();
}

bool BufferState::free() {
  BufferUsers* others = known_users.load(std::memory_order_acquire);
  if (!resource || size == 0) {
    if (!others) return true;
    // An owner frees its memory at once, so it is kept until the work has ended.
    const RelaxedCapture relaxed;
    const auto ends = others->take_ends();
    return ends && ends->events.empty();
  }
  if (const ContextPointer& home = state_of(*stream).context; home && home->is_reset) {
    // A reset frees all but a pool's memory.
    if (!is_pool(*resource)) return true;
    stream = service_stream(primary_context(home->device), ServiceStream::Freeing);
  }
  const bool is_captured = state_of(*stream).may_capture && stream->is_capturing();
  if (is_captured && !resource->is_capturable()) return false;
  const RelaxedCapture relaxed;
  if (others && !is_captured) {
    const auto ends = others->take_ends();
    if (!ends) return false;
    if (!ends->events.empty()) stream = stream_after(*ends, *stream, *resource);
  }
  resource->deallocate(address, size, *stream);
  if (others && !others->leases.empty() && !is_captured)
    stream->notify([leases = std::move(others->leases)](const std::exception_ptr&) {});
  return true;
}

void hand_over(const Buffer& buffer, const Stream& consumer) {
  BufferState& root = state_of(buffer).root();
  // A capture cannot wait for work outside it, and nobody would join a consumer to one.
  if (root.tracking == BufferState::Tracking::None || consumer.is_capturing()) return;
  const RelaxedCapture relaxed;
  if (const auto home = freeing_stream_of(root); home && *home != consumer && !home->is_capturing())
    consumer.wait(*home);
  if (BufferUsers* others = root.known_users.load()) {
    for (const Event& event : others->progress()) consumer.wait(event);
  }
  const StreamState& state = state_of(consumer);
  if (state.is_default()) return root.users().add_stream(stream_for_freeing(consumer));
  if (state.is_owned || state.owner) return root.users().add_stream(consumer);
  if (auto own = find_owned_stream(state.handle)) {
    return root.users().add_stream(Access::wrap<Stream>(std::move(own)));
  }
  root.users().add_context(state.context);
}

void wait_for_uses(const Buffer& buffer) {
  BufferState& root = state_of(buffer).root();
  BufferUsers* users = root.known_users.load();
  // A callback runs in its stream's order, and may not call the driver.
  if (!users || in_driver_callback()) return;
  const RelaxedCapture relaxed;
  const bool is_pooled = root.tracking == BufferState::Tracking::EachUse;
  for (const Event& event : is_pooled ? users->progress() : users->prerequisites()) event.sync();
}

std::string BufferState::describe() const {
  return fmt::format("the buffer of {} bytes at {:#x}", size, address);
}

void BufferState::refuse_parked() const {
  fail<StateError>("{} {}", describe(), is_parked->explanation);
}

Buffer retained_by_graph(const Buffer& buffer) {
  const auto& resource = state_of(buffer).root().resource;
  if (resource && resource->is_capturable()) return Buffer::borrow(buffer.handle(), buffer.size());
  return buffer;
}

PointerFacts pointer_facts(std::uintptr_t address) {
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

namespace {

detail::PointerFacts facts_of(const Buffer& buffer) {
  return buffer.is_input() ? detail::PointerFacts{.is_known = true}
                           : pointer_facts(buffer.handle());
}

}  // namespace

Buffer::Buffer(std::size_t size, const Stream& stream)
    : Buffer(default_memory_resource(stream.device())->allocate(size, stream)) {}

Buffer Buffer::borrow(std::uintptr_t address, std::size_t size, Owner owner) {
  auto state = detail::make_state<detail::BufferState>();
  state->address = address;
  state->size = size;
  if (owner) state->tracking = detail::BufferState::Tracking::Streams;
  state->owner = std::move(owner);
  return Buffer{std::move(state)};
}

Buffer Buffer::adopt(std::uintptr_t address, std::size_t size,
                     std::shared_ptr<MemoryResource> resource, const Stream& stream) {
  if (!resource) throw ValueError("adopting memory needs the resource that will free it");
  Buffer buffer = borrow(address, size);
  const bool has_device = state_of(stream).context != nullptr;
  buffer.state_->set_stream(detail::stream_for_freeing(
      has_device ? stream : detail::stream_on(stream, pointer_facts(address).device)));
  buffer.state_->resource = std::move(resource);
  return buffer;
}

std::uintptr_t Buffer::handle() const {
  if (is_input()) {
    detail::fail<ValueError>("{} has no address until a launch binds it: pass it, or a slice of it",
                             state_->input->describe());
  }
  return state_ ? state_->address : 0;
}

bool Buffer::is_input() const noexcept { return state_ && state_->input; }

bool Buffer::operator==(const Buffer& other) const noexcept {
  const auto place = [](const auto& state) {
    return state
               ? std::tuple{state->address, state->size, state->input.get(), state->input_offset}
               : std::tuple<std::uintptr_t, std::size_t, const detail::SymbolState*, std::size_t>{};
  };
  return place(state_) == place(other.state_);
}

std::size_t Buffer::size() const noexcept { return state_ ? state_->size : 0; }

std::shared_ptr<MemoryResource> Buffer::memory_resource() const {
  return state_of(*this).root().resource;
}

Owner Buffer::owner() const { return state_of(*this).root().owner; }

bool Buffer::is_device_accessible() const {
  const auto resource = memory_resource();
  return resource ? resource->is_device_accessible() : facts_of(*this).is_known;
}

bool Buffer::is_host_accessible() const {
  if (const auto resource = memory_resource()) return resource->is_host_accessible();
  const detail::PointerFacts facts = facts_of(*this);
  return facts.is_host || facts.is_managed;
}

bool Buffer::is_managed() const {
  const auto resource = memory_resource();
  return (resource && resource->is_managed()) || facts_of(*this).is_managed;
}

bool Buffer::is_mapped() const noexcept { return state_ && state_->root().is_mapped; }

int Buffer::device_id() const {
  const auto resource = memory_resource();
  return resource ? resource->device_id() : facts_of(*this).device;
}

Buffer Buffer::slice(std::size_t offset, std::size_t size) const {
  const detail::BufferState& state = state_of(*this);
  if (offset > state.size || size > state.size - offset) {
    detail::fail<ValueError>("{} bytes from offset {} do not lie within a buffer of {} bytes", size,
                             offset, state.size);
  }
  Buffer part = borrow(state.input ? 0 : state.address + offset, size);
  if (state.input) {
    part.state_->input = state.input;
    part.state_->input_offset = state.input_offset + offset;
  }
  part.state_->whole = state.whole ? state.whole : state_;
  part.state_->is_parked = state.is_parked;
  return part;
}

Buffer Buffer::keeping(Owner owner) const {
  Buffer part = slice(0, size());
  part.state_->owner = std::move(owner);
  return part;
}

std::span<std::byte> Buffer::host_bytes() const {
  if (!is_host_accessible()) {
    throw ValueError("the buffer is not host-accessible: copy it to the host instead");
  }
  detail::wait_for_uses(*this);
  return {reinterpret_cast<std::byte*>(handle()), size()};
}

std::optional<Event> Buffer::pending_work(EventOptions options) const {
  detail::BufferState& root = state_of(*this).root();
  const std::optional<Stream> home = detail::freeing_stream_of(root);
  if (!home) return std::nullopt;
  const detail::RelaxedCapture relaxed;
  std::vector<Event> events;
  if (detail::BufferUsers* others = root.known_users.load()) events = others->progress();
  if (!home->is_capturing() && !home->is_done()) events.push_back(home->record());
  std::erase_if(events, std::mem_fn(&Event::is_done));
  if (events.empty()) return std::nullopt;
  const Stream joined{home->context()};
  for (const Event& event : events) joined.wait(event);
  return joined.record(options);
}

void Buffer::use_after(const Event& event) const {
  detail::BufferState& root = state_of(*this).root();
  if (root.tracking == detail::BufferState::Tracking::None)
    throw ValueError("the uses of borrowed memory are not tracked: have the stream wait instead");
  root.users().add_prerequisite(event);
  root.settled_queue = nullptr;
}

void Buffer::keep_until_freed(Owner lease) const {
  state_of(*this).root().users().add_lease(std::move(lease));
}

void Buffer::set_deallocation_stream(const Stream& stream) const {
  detail::BufferState& root = state_of(*this).root();
  const Stream fresh = detail::stream_for_freeing(
      state_of(stream).context ? stream : detail::stream_on(stream, device_id()));
  // Work on the old one went unrecorded. This copy also outlasts the lock.
  const std::optional<Stream> old = detail::freeing_stream_of(root);
  if (!old) return root.owner ? root.users().add_stream(fresh) : void();
  if (*old != fresh && !old->is_capturing())
    root.users().add_event(*old, detail::StreamScope{*old});
  const std::lock_guard lock{detail::freeing_stream_mutex};
  root.set_stream(fresh);
}

}  // namespace cupola
