#include <cstring>

#include <cupola/memory/operations.hpp>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "device/waiting.hpp"
#include "memory/batch.hpp"
#include "memory/ordering.hpp"

namespace cupola {

using detail::address_on;
using detail::retained_by_graph;
using detail::state_of;
using detail::StreamScope;

namespace {

void require_same_size(std::size_t destination, std::size_t source) {
  if (destination != source) {
    detail::fail<ValueError>("buffer sizes mismatch: the source has {} bytes, the destination {}",
                             source, destination);
  }
}

/// The device whose default stream an operation on these means.
auto device_among(const Buffer& first, const Buffer& second) {
  return [&] { return first.device_id() >= 0 ? first.device_id() : second.device_id(); };
}

Buffer allocate_like(const Buffer& buffer, const Stream& stream) {
  const auto resource = buffer.memory_resource();
  if (!resource) {
    throw ValueError("a destination buffer must be provided: this one has no memory resource");
  }
  Buffer fresh = resource->allocate(buffer.size(), stream);
  // Virtual memory comes in larger steps than its slices.
  return fresh.size() > buffer.size() ? fresh.slice(0, buffer.size()) : fresh;
}

void fill_with(const Buffer& buffer, std::uint32_t value, unsigned width, const ScalarInput* input,
               const Stream& stream) {
  const detail::BufferState& state = state_of(buffer);
  if (state.size % width != 0 || (state.address + state.input_offset) % width != 0) {
    detail::fail<ValueError>("the buffer's size ({}) and address must be divisible by {}",
                             state.size, width);
  }
  const StreamScope on{stream, device_among(buffer, buffer)};
  if (input) detail::require_own_capture(on, input->name());
  const std::size_t count = state.size / width;
  if (count == 0) return;
  const std::uintptr_t address = address_on(on, buffer);
  detail::Ordering order{stream, on};
  order.add(buffer);
  if (width == 1) on.cuda.cuMemsetD8Async(address, value, count, on.handle);
  if (width == 2) on.cuda.cuMemsetD16Async(address, value, count, on.handle);
  if (width == 4) on.cuda.cuMemsetD32Async(address, value, count, on.handle);
  if (on.is_capturing()) {
    detail::note_captured(on, Memset{.dst = retained_by_graph(buffer),
                                     .value = value,
                                     .element_size = width,
                                     .width = count,
                                     .value_input = input ? std::optional{*input} : std::nullopt});
  }
  order.finish();
}

}  // namespace

std::uintptr_t detail::address_on(const StreamScope& on, const Buffer& buffer) {
  if (!buffer.is_input()) return state_of(buffer).resident_address();
  require_own_capture(on, input_of(buffer)->name);
  return stand_in_address(buffer, Device{on.context->device});
}

std::uint32_t detail::fill_value(std::span<const std::byte> pattern) {
  if (pattern.size() != 1 && pattern.size() != 2 && pattern.size() != 4) {
    fail<ValueError>("value must be 1, 2, or 4 bytes, got {}", pattern.size());
  }
  std::uint32_t value = 0;
  std::memcpy(&value, pattern.data(), pattern.size());
  return value;
}

void Buffer::fill(std::span<const std::byte> pattern, const Stream& stream) const {
  fill_with(*this, detail::fill_value(pattern), pattern.size(), nullptr, stream);
}

void Buffer::fill(std::uint8_t value, const Stream& stream) const {
  fill_with(*this, value, 1, nullptr, stream);
}

void Buffer::fill(const ScalarInput& value, const Stream& stream) const {
  fill_with(*this, 0, detail::fill_width(value), &value, stream);
}

void Buffer::copy_from(const Buffer& source, const Stream& stream) const {
  require_same_size(state_of(*this).size, state_of(source).size);
  const StreamScope on{stream, device_among(*this, source)};
  if (size() == 0) return;
  const std::uintptr_t to = address_on(on, *this);
  const std::uintptr_t from = address_on(on, source);
  detail::Ordering order{stream, on};
  order.add(*this);
  order.add(source);
  on.cuda.cuMemcpyAsync(to, from, size(), on.handle);
  if (on.is_capturing()) {
    detail::note_captured(on, Memcpy{retained_by_graph(*this), retained_by_graph(source), size()});
  }
  order.finish();
}

void Buffer::copy_to(const Buffer& destination, const Stream& stream) const {
  destination.copy_from(*this, stream);
}

Buffer Buffer::copy(const Stream& stream) const {
  Buffer duplicate = allocate_like(*this, stream);
  copy_to(duplicate, stream);
  return duplicate;
}

Buffer Buffer::copy(const Stream& stream, const CopyOptions& options) const {
  Buffer duplicate = allocate_like(*this, stream);
  copy_to(duplicate, stream, options);
  return duplicate;
}

void Buffer::copy_from(std::span<const std::byte> source, const Stream& stream) const {
  require_same_size(state_of(*this).size, source.size());
  const StreamScope on{stream, device_among(*this, *this)};
  on.refuse_capture("copy from host memory that is not a Buffer");
  if (source.empty()) return;
  const auto address = reinterpret_cast<std::uintptr_t>(source.data());
  // The driver takes its own copy of pageable memory on the way to a device. Otherwise it reads
  // the source later. So may a device that reads pageable memory itself, unless it is told not to.
  const bool is_pageable = !detail::pointer_facts(address).is_known && !is_host_accessible();
  const bool is_read_directly =
      is_pageable && Device{on.context->device}.properties().pageable_memory_access();
  const bool is_staged = is_pageable && (!is_read_directly || detail::CopyBatch::is_native(on));
  const std::uintptr_t to = address_on(on, *this);
  detail::Ordering order{stream, on};
  order.add(*this);
  // An interrupt must come before the copy is queued, since the source may go once this returns.
  constexpr std::size_t kSurelyBlocking = std::size_t{16} << 20;
  if (!is_staged || source.size() >= kSurelyBlocking) detail::wait_interruptibly(on);
  if (is_staged && is_read_directly) {
    detail::CopyBatch batch;
    batch.add(to, address, source.size(), {CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL});
    batch.enqueue(on);
  } else {
    on.cuda.cuMemcpyAsync(to, address, source.size(), on.handle);
  }
  order.finish();
  if (!is_staged) on.cuda.cuStreamSynchronize(on.handle);
}

void Buffer::copy_to(std::span<std::byte> destination, const Stream& stream) const {
  require_same_size(destination.size(), state_of(*this).size);
  const StreamScope on{stream, device_among(*this, *this)};
  on.refuse_capture("copy to host memory that is not a Buffer");
  const std::uintptr_t from = size() > 0 ? address_on(on, *this) : 0;
  // This call outlasts the copy, so nothing has to wait for it in turn.
  detail::Ordering{stream, on}.add(*this);
  detail::wait_interruptibly(on);
  const auto address = reinterpret_cast<std::uintptr_t>(destination.data());
  if (size() > 0) on.cuda.cuMemcpyAsync(address, from, size(), on.handle);
  on.cuda.cuStreamSynchronize(on.handle);
  detail::safe_point();
}

}  // namespace cupola
