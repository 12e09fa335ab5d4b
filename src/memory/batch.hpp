#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/failure.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {

/// The attributes of a batch as the driver takes them: each with the index from which it applies.
template <class Value>
struct Runs {
  /// `index` must rise by one with each call. `Value` has no padding.
  void add(std::size_t index, const Value& value) {
    if (!values.empty() && std::memcmp(&values.back(), &value, sizeof value) == 0) return;
    values.push_back(value);
    firsts.push_back(index);
  }

  const Value& at(std::size_t index) const {
    return values[std::ranges::upper_bound(firsts, index) - firsts.begin() - 1];
  }

  std::vector<Value> values;
  std::vector<std::size_t> firsts;
};

/// Copies that may run in any order, as the driver takes them.
struct CopyBatch {
  void add(CUdeviceptr destination, CUdeviceptr source, std::size_t size,
           const CUmemcpyAttributes& how);
  /// Whether the driver takes a batch on this stream.
  static bool is_native(const StreamScope& on);
  /// Where it does not, the copies go one by one, and without their hints.
  void enqueue(const StreamScope& on);

  std::vector<CUdeviceptr> to;
  std::vector<CUdeviceptr> from;
  std::vector<std::size_t> sizes;
  Runs<CUmemcpyAttributes> attributes;
};

inline void require_batch(const char* call, std::size_t buffers) {
  if (buffers == 0) fail<ValueError>("{}: empty buffers sequence", call);
}

inline void require_one_or_each(const char* call, const char* what, std::size_t given,
                                std::size_t buffers) {
  if (given != 1 && given != buffers) {
    fail<ValueError>("{}: {} length {} does not match buffers length {}", call, what, given,
                     buffers);
  }
}

}  // namespace cupola::detail
