#pragma once

#include <cupola/memory/buffer.hpp>
#include <cupola/memory/ipc.hpp>

/// Passing memory to another process over a connected Unix socket, which stays the caller's. The
/// socket must block, and carry one message at a time. Receive only from a process that you trust.
///
///     cupola::send_buffer(socket, pool->allocate(size, stream));   // In one process.
///     cupola::Buffer same = cupola::receive_buffer(socket, stream);  // In the other.
///
/// Each throws `FileError` if the other end has been closed.
namespace cupola {

/// Sends a buffer, or a slice, of a pool with `ipc_enabled`; or a whole buffer of virtual memory.
/// The receiver's uses wait for the work that is queued on it now.
///
/// The caller may drop the buffer. It is kept until the receiver has freed it or died, and then
/// goes at the next `send_buffer`, `Device::sync` or `collect`.
void send_buffer(int socket, const Buffer& buffer);

/// Maps the buffer that was sent, to be freed in `stream`'s order. Its sender must still be
/// running.
Buffer receive_buffer(int socket, const Stream& stream);

/// The file descriptor alone, for a protocol of your own.
void send_handle(int socket, const IPCAllocationHandle& handle);
IPCAllocationHandle receive_handle(int socket);

}  // namespace cupola
