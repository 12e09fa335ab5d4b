#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include <cupola/core/error.hpp>
#include <cupola/memory/buffer.hpp>

namespace cupola {

/// A `Buffer` of `T`s. As a kernel argument, `T` is checked against the parameter's type.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>, "device memory holds plain bytes");

 public:
  /// `count` elements, not initialised.
  Array(std::size_t count, const Stream& stream) : buffer_(bytes_for(count), stream) {}
  Array(std::size_t count, const Stream& stream, MemoryResource& resource)
      : buffer_(resource.allocate(bytes_for(count), stream)) {}
  /// A copy of `host`.
  Array(std::span<const T> host, const Stream& stream) : Array(host.size(), stream) {
    copy_from(host, stream);
  }
  explicit Array(Buffer buffer) : buffer_(std::move(buffer)) {
    if (buffer_.size() % sizeof(T) != 0 || buffer_.handle() % alignof(T) != 0) {
      throw ValueError("the buffer's size or address does not suit the array's element type");
    }
  }

  const Buffer& buffer() const noexcept { return buffer_; }
  std::size_t size() const noexcept { return buffer_.size() / sizeof(T); }
  /// For device code; the host may follow it only into host-accessible memory.
  T* data() const noexcept { return reinterpret_cast<T*>(buffer_.handle()); }
  /// The elements themselves. Throws unless the host can reach them.
  std::span<T> host_span() const {
    return {reinterpret_cast<T*>(buffer_.host_bytes().data()), size()};
  }

  Array slice(std::size_t first, std::size_t count) const {
    return Array{buffer_.slice(bytes_for(first), bytes_for(count))};
  }

  void fill(const T& value, const Stream& stream) const
    requires(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4)
  {
    buffer_.fill(std::as_bytes(std::span{&value, 1}), stream);
  }
  void copy_from(const Array& source, const Stream& stream) const {
    buffer_.copy_from(source.buffer_, stream);
  }
  void copy_from(std::span<const T> host, const Stream& stream) const {
    buffer_.copy_from(std::as_bytes(host), stream);
  }
  /// Waits for the stream, as `to_vector` does.
  void copy_to(std::span<T> host, const Stream& stream) const {
    buffer_.copy_to(std::as_writable_bytes(host), stream);
  }
  std::vector<T> to_vector(const Stream& stream) const {
    std::vector<T> host(size());
    copy_to(host, stream);
    return host;
  }

 private:
  static std::size_t bytes_for(std::size_t count) {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) {
      throw OverflowError("the array's size in bytes does not fit in a size_t");
    }
    return count * sizeof(T);
  }

  Buffer buffer_;
};

}  // namespace cupola
