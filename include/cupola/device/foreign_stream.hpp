#pragma once

#include <cstdint>

struct CUstream_st;

namespace cupola {

/// Stands for the stream of a library that does not say which it uses. Work is then ordered against
/// every stream of the context.
inline CUstream_st* const kAnyStream = reinterpret_cast<CUstream_st*>(UINTPTR_MAX);

/// Asks another library which stream it is working on now, for an array that is kept and used
/// later.
struct StreamQuery {
  /// May throw. The legacy default stream is `CU_STREAM_LEGACY`.
  CUstream_st* (*ask)(const void* library, int device);
  const void* library;

  explicit operator bool() const noexcept { return ask != nullptr; }
  friend bool operator==(const StreamQuery&, const StreamQuery&) = default;
};

}  // namespace cupola
