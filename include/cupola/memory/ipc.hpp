#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include <cupola/core/handle.hpp>
#include <cupola/core/uuid.hpp>

/// What crosses to another process when memory is shared. Take it only from one that you trust.
namespace cupola {

namespace detail {
struct AllocationHandleState;
}

/// A file descriptor that stands for a pool or for physical memory. The last reference closes it.
/// Send it over a Unix socket, or let a child inherit a duplicate.
class IPCAllocationHandle : public Handle<const detail::AllocationHandleState> {
 public:
  /// Holds a duplicate of `descriptor`, which stays the caller's. `uuid` is the pool's, if known.
  static IPCAllocationHandle duplicate(int descriptor, std::optional<Uuid> uuid = {});

  /// The descriptor; -1 once closed.
  int handle() const noexcept;
  std::optional<Uuid> uuid() const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// Names a buffer of a shared pool. It is plain bytes, and keeps nothing alive.
struct IPCBufferDescriptor {
  /// The driver's name for the allocation, within which the buffer starts at `offset`.
  std::array<std::byte, 64> allocation{};
  std::size_t offset = 0;
  std::size_t size = 0;

  friend bool operator==(const IPCBufferDescriptor&, const IPCBufferDescriptor&) = default;
};

/// The physical memory behind a buffer of virtual memory, in order. It keeps that memory alive.
struct VirtualMemoryFdBufferDescriptor {
  struct Chunk {
    IPCAllocationHandle handle;
    std::size_t size;
  };

  std::vector<Chunk> chunks;
  /// The buffer's, which may end within the last chunk.
  std::size_t size = 0;
};

}  // namespace cupola
