// A buffer travels as a header with a lease, and then its memory's file descriptors.
//
// The lease is the write end of a pipe. The sender keeps the buffer until the read end reports that
// the lease is closed, which also happens if the receiver dies or never reads the message.

#include <cupola/memory/sharing.hpp>

#include <fcntl.h>
#include <poll.h>

#include <list>
#include <mutex>

#include <cupola/memory/device_memory_resource.hpp>
#include <cupola/memory/pinned_memory_resource.hpp>
#include <cupola/memory/virtual_memory_resource.hpp>

#include "core/access.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "core/release.hpp"
#include "memory/sharing/allocation_handle.hpp"
#include "memory/sharing/socket.hpp"

namespace cupola {
namespace {

using MessageTag = std::array<char, 8>;
constexpr MessageTag kHandleTag{"handle1"};
constexpr MessageTag kBufferTag{"buffer1"};

// Both have no padding, which would send stack bytes to the other process.
struct HandleMessage {
  MessageTag tag = kHandleTag;
  /// Zeros if the handle is not a named pool's.
  Uuid pool{};
  /// For a chunk of virtual memory.
  std::uint64_t size = 0;
};

struct BufferMessage {
  MessageTag tag = kBufferTag;
  /// For virtual memory, only its `size`.
  IPCBufferDescriptor memory{};
  std::uint32_t handle_count = 0;
  /// Zeros for host memory.
  Uuid device{};
  IPCEventDescriptor pending_work{};
  std::uint8_t has_pending_work = 0;
  std::uint8_t is_virtual = 0;
  /// A `VirtualMemoryAccessType`.
  std::uint8_t access = 0;
};
static_assert(std::has_unique_object_representations_v<BufferMessage>);

template <class Message>
void send_message(int socket, const Message& message, const detail::Descriptor& attached) {
  detail::send_with_descriptor(socket, std::as_bytes(std::span{&message, 1}), attached.number());
}

template <class Message>
detail::Descriptor receive_message(int socket, Message& message) {
  const MessageTag expected = message.tag;
  return detail::receive_with_descriptor(socket, std::as_writable_bytes(std::span{&message, 1}),
                                         {expected.data(), expected.size()});
}

void send_chunk(int socket, const IPCAllocationHandle& handle, std::uint64_t size) {
  send_message(socket, HandleMessage{.pool = handle.uuid().value_or(Uuid{}), .size = size},
               detail::state_of(handle).file);
}

VirtualMemoryFdBufferDescriptor::Chunk receive_chunk(int socket) {
  HandleMessage message;
  const detail::Descriptor file = receive_message(socket, message);
  const auto name = message.pool == Uuid{} ? std::nullopt : std::optional{message.pool};
  return {IPCAllocationHandle::duplicate(file.number(), name), message.size};
}

struct LentBuffers {
  struct Loan {
    detail::Descriptor lease_watch;
    Buffer buffer;
    std::optional<Event> pending_work;
  };

  std::mutex mutex;
  std::list<Loan> loans;
};

void drop_returned_buffers() noexcept {
  auto& lent = detail::immortal<LentBuffers>();
  std::list<LentBuffers::Loan> returned;  // Freeing calls the driver, so it follows the lock.
  const std::lock_guard lock{lent.mutex};
  for (auto next = lent.loans.begin(); next != lent.loans.end();) {
    const auto loan = next++;
    pollfd watch{loan->lease_watch.number(), 0, 0};
    if (::poll(&watch, 1, 0) > 0) returned.splice(returned.end(), lent.loans, loan);
  }
}

/// Keeps both until the lease that it returns, and every duplicate of that, has been closed.
detail::Descriptor lend(const Buffer& buffer, const std::optional<Event>& pending_work) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) detail::fail_with_errno("open", "a pipe");
  LentBuffers::Loan loan{{ends[0], "a lease"}, buffer, pending_work};
  detail::Descriptor lease{ends[1], "a lease"};
  detail::add_collector(drop_returned_buffers);
  auto& lent = detail::immortal<LentBuffers>();
  const std::lock_guard lock{lent.mutex};
  lent.loans.push_back(std::move(loan));
  return lease;
}

/// Ordinals differ between processes that see different devices.
Device device_with_uuid(const Uuid& uuid) {
  for (const Device device : Device::all()) {
    if (device.uuid() == uuid) return device;
  }
  detail::fail<UnavailableError>("the shared memory is on GPU-{}: add that to CUDA_VISIBLE_DEVICES",
                                 uuid.str());
}

Buffer import_pool_buffer(const BufferMessage& message, const IPCAllocationHandle& handle,
                          const Stream& stream) {
  // A process may be sent its own buffer back.
  auto pool = PoolMemoryResource::from_registry(handle.uuid().value_or(Uuid{}));
  if (!pool && message.device == Uuid{})
    pool = PinnedMemoryResource::from_allocation_handle(handle);
  if (!pool)
    pool = DeviceMemoryResource::from_allocation_handle(device_with_uuid(message.device), handle);
  return pool->import_buffer(message.memory, stream);
}

Buffer import_virtual_buffer(const BufferMessage& message,
                             const VirtualMemoryFdBufferDescriptor& chunks, const Stream& stream) {
  VirtualMemoryResourceOptions options{.self_access =
                                           static_cast<VirtualMemoryAccessType>(message.access)};
  const bool is_on_host = message.device == Uuid{};
  if (is_on_host) {
    options.location_type = VirtualMemoryLocationType::HostNuma;
    options.peers = {stream.device()};
    options.peer_access = options.self_access;
  }
  const Device device = is_on_host ? stream.device() : device_with_uuid(message.device);
  return std::make_shared<VirtualMemoryResource>(device, options)->import_buffer(chunks, stream);
}

}  // namespace

void send_handle(int socket, const IPCAllocationHandle& handle) { send_chunk(socket, handle, 0); }

IPCAllocationHandle receive_handle(int socket) { return receive_chunk(socket).handle; }

void send_buffer(int socket, const Buffer& buffer) {
  drop_returned_buffers();
  const auto resource = buffer.memory_resource();
  BufferMessage message;
  std::vector<VirtualMemoryFdBufferDescriptor::Chunk> handles;
  if (auto* pool = dynamic_cast<PoolMemoryResource*>(resource.get())) {
    message.memory = pool->export_buffer(buffer);
    handles.push_back({pool->allocation_handle(), 0});
  } else if (const auto* mapper = dynamic_cast<VirtualMemoryResource*>(resource.get())) {
    handles = mapper->export_buffer(buffer).chunks;
    message.memory.size = buffer.size();
    message.is_virtual = 1;
    message.access = static_cast<std::uint8_t>(mapper->options().self_access);
  } else {
    throw StateError("only a buffer of a pool with ipc_enabled, or of virtual memory, can be sent");
  }
  message.handle_count = handles.size();
  if (resource->device_id() >= 0) message.device = Device{resource->device_id()}.uuid();
  const std::optional<Event> work = buffer.pending_work({.ipc_enabled = true});
  message.has_pending_work = work.has_value();
  if (work) message.pending_work = work->ipc_descriptor();

  send_message(socket, message, lend(buffer, work));
  for (const auto& [handle, size] : handles) send_chunk(socket, handle, size);
}

Buffer receive_buffer(int socket, const Stream& stream) {
  BufferMessage message;
  const Owner lease = std::make_shared<detail::Descriptor>(receive_message(socket, message));
  VirtualMemoryFdBufferDescriptor handles{.size = message.memory.size};
  while (handles.chunks.size() < message.handle_count)
    handles.chunks.push_back(receive_chunk(socket));

  const Buffer buffer = message.is_virtual
                            ? import_virtual_buffer(message, handles, stream)
                            : import_pool_buffer(message, handles.chunks.at(0).handle, stream);
  if (!buffer.is_mapped()) return buffer;
  buffer.keep_until_freed(lease);
  if (message.has_pending_work)
    buffer.use_after(Event::from_ipc_descriptor(message.pending_work, lease));
  return buffer;
}

}  // namespace cupola
