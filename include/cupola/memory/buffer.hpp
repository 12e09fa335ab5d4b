#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <cupola/memory/memory_resource.hpp>
#include <cupola/memory/symbol.hpp>

namespace cupola {

namespace detail {
struct BufferState;
}
struct CopyOptions;

/// Untyped memory that a device can reach.
///
/// The last reference frees it, after the work that any stream has been given on it.
class Buffer : public Handle<detail::BufferState> {
 public:
  /// Allocates from the default resource of the stream's device.
  Buffer(std::size_t size, const Stream& stream);

  /// Wraps memory that someone else frees; `owner` is kept alive with it, and with its work.
  static Buffer borrow(std::uintptr_t address, std::size_t size, Owner owner = {});
  /// Takes over memory that `resource` will be asked to free, on `stream`.
  static Buffer adopt(std::uintptr_t address, std::size_t size,
                      std::shared_ptr<MemoryResource> resource, const Stream& stream);

  /// The address. Both are 0 once closed. A graph's input has no address, and throws `ValueError`.
  std::uintptr_t handle() const;
  std::size_t size() const noexcept;
  /// Whether it is a graph's input, or a slice of one.
  bool is_input() const noexcept;

  /// Null for borrowed memory.
  std::shared_ptr<MemoryResource> memory_resource() const;
  Owner owner() const;
  bool is_device_accessible() const;
  bool is_host_accessible() const;
  bool is_managed() const;
  /// Whether it was imported from another process. False once closed.
  bool is_mapped() const noexcept;
  /// -1 for host memory.
  int device_id() const;

  /// A view of `size` bytes from `offset` on, which keeps the whole alive.
  Buffer slice(std::size_t offset, std::size_t size) const;
  /// A slice of the whole that also keeps `owner` alive.
  Buffer keeping(Owner owner) const;
  /// The memory itself. Throws unless the host can reach it. Memory of a pinned pool is returned
  /// once the work queued on it has ended.
  std::span<std::byte> host_bytes() const;

  /// Queues writing a pattern of 1, 2 or 4 bytes over the whole buffer.
  void fill(std::span<const std::byte> pattern, const Stream& stream) const;
  void fill(std::uint8_t value, const Stream& stream) const;
  /// On a `GraphBuilder`'s stream: with whatever the input is bound to.
  void fill(const ScalarInput& value, const Stream& stream) const;

  /// Queues a copy between buffers of the same size.
  void copy_from(const Buffer& source, const Stream& stream) const;
  void copy_to(const Buffer& destination, const Stream& stream) const;
  /// Copies into a new buffer from the same resource.
  Buffer copy(const Stream& stream) const;

  /// With options, each is a `copy_batch` of one.
  void copy_from(const Buffer& source, const Stream& stream, const CopyOptions& options) const;
  void copy_to(const Buffer& destination, const Stream& stream, const CopyOptions& options) const;
  Buffer copy(const Stream& stream, const CopyOptions& options) const;

  /// Copies in the stream's order, from or to ordinary memory of the same size. On return the
  /// source may be reused, or the destination read.
  void copy_from(std::span<const std::byte> source, const Stream& stream) const;
  void copy_to(std::span<std::byte> destination, const Stream& stream) const;

  /// An event that follows the work queued on it so far, on any stream. Empty if that has ended.
  std::optional<Event> pending_work(EventOptions options = {}) const;
  /// Has every later use wait for `event`, such as one from the process that sent the buffer.
  void use_after(const Event& event) const;
  /// Keeps `lease` until the memory's free has run on the device.
  void keep_until_freed(Owner lease) const;

  /// For work that Cupola does not see, such as a kernel that was given the bare address.
  void set_deallocation_stream(const Stream& stream) const;

  bool operator==(const Buffer& other) const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
