#pragma once

#include <cstddef>
#include <cstdint>

#include <cupola/array/dlpack.hpp>
#include <cupola/core/handle.hpp>
#include <cupola/device/foreign_stream.hpp>

struct CUctx_st;

namespace cupola {

class Buffer;

/// What a launch needs to know of another library's array. It owns nothing, and costs no
/// allocation; `ArrayView` is the form to keep.
struct ArrayRef {
  /// With no producer and no owner.
  static ArrayRef of(const dlpack::Tensor& tensor) noexcept;

  std::uintptr_t address;
  /// Of all the elements, in bytes.
  std::size_t size;
  dlpack::DataType element;
  std::size_t item_size;
  int ndim;
  const std::int64_t* shape;
  /// In elements; null for C order.
  const std::int64_t* strides;
  /// In C order.
  bool is_contiguous;
  /// Whether the launch's stream has been made to wait for `producer` already.
  bool is_waited_for;
  /// The GPU whose memory it is; -1 has the driver asked.
  int device_id;
  /// The stream of the array's library. The launch waits for it, and it then waits for the launch.
  /// Null is none: the legacy default stream is `CU_STREAM_LEGACY`.
  CUstream_st* producer;
  /// Stands in for a null `producer`, and is what a graph asks at each of its launches.
  StreamQuery producer_query;
  /// Whose default stream `producer` is, if it is one. Null is the calling thread's context.
  CUctx_st* producer_context;
  /// The buffer that the array lies in, if it is Cupola's own memory.
  const Buffer* buffer;
  /// Called with `source` if a graph has to keep the array alive. May be null.
  Owner (*retain)(const void* source);
  const void* source;
};

}  // namespace cupola
