#pragma once

// What loads, stores and atomics share.

#include <mutex>

#include "ptx/exec/memory.hpp"
#include "ptx/isa/decoder.hpp"

namespace cupola::sim::ptx {

/// Held for an ordered access of more than one element.
inline std::mutex wide_access_mutex;

/// Takes `.acquire`, `.gpu` and the like, and returns whether there were any. Whatever has them is
/// sequentially consistent across the whole process, which satisfies them all.
inline bool take_ordering(Decoder& decoder) {
  const bool ordered =
      decoder.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}).has_value();
  return decoder.take_any({"cta", "cluster", "gpu", "sys"}).has_value() || ordered;
}

/// Takes hints to the caches, and returns how many operands they add.
inline size_t take_cache_hints(Decoder& decoder) {
  decoder.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                    "L1::no_allocate"});
  decoder.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  decoder.take_any({"L2::64B", "L2::128B", "L2::256B"});
  return decoder.take("L2::cache_hint") ? 1 : 0;
}

}  // namespace cupola::sim::ptx
