#pragma once

#include <cstddef>
#include <cstdint>

#include <cupola/array/dlpack.hpp>
#include <cupola/core/handle.hpp>

struct CUstream_st;

namespace cupola {

/// What a launch needs to know of another library's array. It owns nothing, and costs no
/// allocation; `ArrayView` is the form to keep.
struct ArrayRef {
  /// With no producer and no owner.
  static ArrayRef of(const dlpack::Tensor& tensor) noexcept;

  std::uintptr_t address;
  /// Of all the elements, in bytes.
  std::size_t size;
  dlpack::DataType element;
  /// In C order.
  bool is_contiguous;
  /// Whether `producer` must in turn wait for the launch.
  bool holds_up_producer;
  /// The GPU whose memory it is; -1 has the driver asked.
  int device_id;
  /// The stream that may still be working on it, which the launch will wait for. Null is none:
  /// the legacy default stream is `CU_STREAM_LEGACY`.
  CUstream_st* producer;
  /// Called with `source` if a graph has to keep the array alive. May be null.
  Owner (*retain)(const void* source);
  const void* source;
};

}  // namespace cupola
