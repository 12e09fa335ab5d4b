// What the calls that take a batch of operations have in common.
#pragma once

#include <span>
#include <vector>

#include "driver/execution/stream.hpp"

namespace cupola::sim {

inline StreamPtr stream_for_batch(CUstream handle, size_t count) {
  auto stream = get_stream(handle);
  require(!stream->is_legacy(), "a batch cannot be queued on the legacy default stream");
  if (stream->captured) refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a batch cannot be captured");
  require(count > 0, "the batch is empty");
  return stream;
}

/// One value for each of `count` operations, from `runs` values and the index where each begins.
template <class Value>
std::vector<Value> spread_over_batch(const Value* values, const size_t* firsts, size_t runs,
                                     size_t count) {
  require(runs > 0 && values != nullptr && deref(firsts) == 0,
          "the first attributes must apply from index 0");
  std::vector<Value> each;
  for (size_t run = 0; run < runs; ++run) {
    const size_t end = run + 1 < runs ? firsts[run + 1] : count;
    require(end > firsts[run] && end <= count, "the indices must rise, and stay below {}", count);
    each.resize(end, values[run]);
  }
  return each;
}

/// Refuses a place that this machine, with its one NUMA node, does not have.
inline CUmemLocation checked_location(CUmemLocation location) {
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE: return {location.type, get_device(location.id).ordinal};
    case CU_MEM_LOCATION_TYPE_HOST: return {location.type, 0};
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      require(location.id == 0, "there is no NUMA node {}", location.id);
      return location;
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT: return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
    default:
      refuse(CUDA_ERROR_INVALID_VALUE, "{} is no type of location",
             static_cast<int>(location.type));
  }
}

}  // namespace cupola::sim
