#include "memory/operations.hpp"

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "memory/ordering.hpp"

namespace cupola {
namespace detail {
namespace {

/// `steps * stride + rest`.
std::size_t reach(std::size_t steps, std::size_t stride, std::size_t rest) {
  std::size_t total = 0;
  if (__builtin_mul_overflow(steps, stride, &total) || __builtin_add_overflow(total, rest, &total))
    throw OverflowError("the size of the copy or fill does not fit in 64 bits");
  return total;
}

void prepare_operand(MemoryOperand& operand, std::size_t extent, const char* side) {
  if (!operand.buffer) return;
  if (operand.owner) fail<ValueError>("{0}_owner cannot be given when {0} is a Buffer", side);
  operand.buffer = retained_by_graph(*operand.buffer);
  if (extent > operand.buffer->size()) {
    fail<ValueError>("it would touch {} bytes of {}, a buffer of {}", extent, side,
                     operand.buffer->size());
  }
}

Pitch without_defaults(Pitch pitch, const Memcpy& copy) {
  return {pitch.row_bytes != 0 ? pitch.row_bytes : copy.size,
          pitch.slice_rows != 0 ? pitch.slice_rows : copy.height};
}

std::size_t extent_of(const Memcpy& copy, Pitch given, const char* side) {
  if (copy.is_linear()) return copy.size;
  if (copy.size == 0 || copy.height == 0 || copy.depth == 0) return 0;
  const Pitch pitch = without_defaults(given, copy);
  if (pitch.row_bytes < copy.size) {
    fail<ValueError>("the pitch of {}, {} bytes, is less than a row of {}", side, pitch.row_bytes,
                     copy.size);
  }
  if (pitch.slice_rows < copy.height) {
    fail<ValueError>("a slice of {} has {} rows, fewer than the {} that are copied", side,
                     pitch.slice_rows, copy.height);
  }
  return reach(reach(copy.depth - 1, pitch.slice_rows, copy.height - 1), pitch.row_bytes,
               copy.size);
}

}  // namespace

void prepare(Memcpy& copy) {
  for (const MemoryOperand* side : {&copy.dst, &copy.src}) {
    if (copy.is_linear() || !side->buffer || !side->buffer->is_input()) continue;
    fail<ValueError>(
        "{} cannot be in a 2-D or 3-D copy, which the driver cannot rebind: copy it to a Buffer "
        "first",
        input_of(*side->buffer)->describe());
  }
  prepare_operand(copy.dst, extent_of(copy, copy.dst_pitch, "dst"), "dst");
  prepare_operand(copy.src, extent_of(copy, copy.src_pitch, "src"), "src");
}

void prepare(Memset& fill) {
  if (fill.value_input) fill.element_size = fill_width(*fill.value_input);
  if (fill.element_size != 1 && fill.element_size != 2 && fill.element_size != 4) {
    fail<ValueError>("value must be 1, 2, or 4 bytes, got {}", fill.element_size);
  }
  const std::size_t row = reach(fill.width, fill.element_size, 0);
  prepare_operand(fill.dst, reach(std::max<std::size_t>(fill.height, 1) - 1, fill.pitch, row),
                  "dst");
}

CUDA_MEMCPY3D native_copy(const Memcpy& copy, std::uintptr_t dst, std::uintptr_t src) {
  // An address that the driver does not know, such as a graph's own allocation, counts as device.
  const auto place = [](std::uintptr_t address, CUmemorytype& type, auto*& host,
                        CUdeviceptr& device) {
    const PointerFacts facts = pointer_facts(address);
    type = facts.is_known && facts.is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    if (type == CU_MEMORYTYPE_HOST) {
      host = reinterpret_cast<void*>(address);
    } else {
      device = address;
    }
  };
  CUDA_MEMCPY3D native{};
  place(dst, native.dstMemoryType, native.dstHost, native.dstDevice);
  place(src, native.srcMemoryType, native.srcHost, native.srcDevice);
  native.WidthInBytes = copy.size;
  native.Height = copy.height;
  native.Depth = copy.depth;
  if (copy.is_linear()) return native;
  const Pitch to = without_defaults(copy.dst_pitch, copy);
  const Pitch from = without_defaults(copy.src_pitch, copy);
  native.dstPitch = to.row_bytes;
  native.dstHeight = to.slice_rows;
  native.srcPitch = from.row_bytes;
  native.srcHeight = from.slice_rows;
  return native;
}

}  // namespace detail

void enqueue(const Stream& stream, Memcpy copy) {
  const Memcpy given = copy;
  detail::prepare(copy);
  if (copy.size == 0 || copy.height == 0 || copy.depth == 0) return;
  bool is_pageable = false;
  {
    const detail::StreamScope on{
        stream, [&] {
          const int device = detail::pointer_facts(given.dst.address).device;
          return device >= 0 ? device : detail::pointer_facts(given.src.address).device;
        }};
    const auto address_of = [&](const MemoryOperand& side) {
      return side.buffer ? address_on(on, *side.buffer) : side.address;
    };
    CUDA_MEMCPY3D native = detail::native_copy(copy, address_of(given.dst), address_of(given.src));
    const auto note_pageable = [&](const MemoryOperand& side, CUmemorytype& type) {
      // Memory that a capture allocates is unknown to the driver too, but comes as a Buffer.
      if (side.buffer && side.buffer->memory_resource()) return;
      if (detail::pointer_facts(address_of(side)).is_known) return;
      is_pageable = true;
      type = CU_MEMORYTYPE_UNIFIED;
    };
    note_pageable(given.dst, native.dstMemoryType);
    note_pageable(given.src, native.srcMemoryType);
    if (is_pageable) on.refuse_capture("copy ordinary host memory");
    detail::Ordering order{stream, on};
    for (const MemoryOperand* side : {&given.dst, &given.src}) {
      if (side->buffer) order.add(*side->buffer);
    }
    on.cuda.cuMemcpy3DAsync(&native, on.handle);
    if (on.is_capturing()) detail::note_captured(on, copy);
    order.finish();
  }
  if (is_pageable) stream.sync();
}

}  // namespace cupola
