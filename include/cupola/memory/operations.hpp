#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <cupola/memory/buffer.hpp>

/// Copies and fills, described in the same way for streams and for graph nodes.
namespace cupola {

/// One side of a copy or a fill: a buffer, which a graph keeps alive, or a bare address.
struct MemoryOperand {
  MemoryOperand(Buffer memory)
      : address(memory.is_input() ? 0 : memory.handle()), buffer(std::move(memory)) {}
  template <class Array>
    requires requires(const Array& array) { Buffer{array.buffer()}; }
  MemoryOperand(const Array& array) : MemoryOperand(array.buffer()) {}
  /// `keep` is kept alive in a buffer's place.
  MemoryOperand(std::uintptr_t start, Owner keep = {}) : address(start), owner(std::move(keep)) {}

  /// 0 for a graph's input.
  std::uintptr_t address;
  std::optional<Buffer> buffer;
  Owner owner;
};

/// How one side of a 2-D or 3-D copy is laid out. 0 means no gap.
struct Pitch {
  /// From one row to the next.
  std::size_t row_bytes = 0;
  /// From one slice to the next.
  std::size_t slice_rows = 0;
};

/// Copies `depth` slices of `height` rows of `size` bytes. For an offset, pass a slice of a buffer.
struct Memcpy {
  MemoryOperand dst;
  MemoryOperand src;
  std::size_t size = 0;
  std::size_t height = 1;
  std::size_t depth = 1;
  Pitch dst_pitch{};
  Pitch src_pitch{};

  bool is_linear() const { return height == 1 && depth == 1; }
};

/// Fills `height` rows of `width` elements.
struct Memset {
  MemoryOperand dst;
  std::uint32_t value = 0;
  /// 1, 2 or 4 bytes.
  unsigned element_size = 1;
  std::size_t width = 0;
  std::size_t height = 1;
  /// In bytes, from one row to the next.
  std::size_t pitch = 0;
  /// In place of `value` and `element_size`.
  std::optional<ScalarInput> value_input{};
};

/// Queues a copy. If a side is ordinary host memory, it returns once the copy is done.
///
///     // The top left 16 x 8 floats of an image that is 640 wide.
///     enqueue(stream, Memcpy{.dst = tile, .src = image, .size = 64, .height = 8,
///                            .src_pitch = {640 * 4}});
void enqueue(const Stream& stream, Memcpy copy);

}  // namespace cupola
