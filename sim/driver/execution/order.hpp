// Finds two streams that touch the same memory with no order between them.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ptx/launch.hpp"

namespace cupola::sim {

struct RunScope;

/// For each timeline, the latest work that is known to have ended. Streams share the timelines in
/// turn, which can hide a race but never invents one.
struct Clock {
  static constexpr size_t kTimelines = 32;

  void join(const Clock& other) {
    for (size_t i = 0; i < kTimelines; ++i) latest[i] = std::max(latest[i], other.latest[i]);
  }

  std::array<uint64_t, kTimelines> latest{};
};

/// What some work did to one allocation.
struct Use {
  uint64_t stream = 0;
  uint64_t sequence = 0;
  std::vector<ptx::Span> spans;
  /// Such as "kernel scale at main.cu:4", for a span's site.
  std::function<std::string(uint32_t)> describe;
};

/// For work that has touched `spans` and waited for nothing else. Takes the driver's lock, and
/// faults if earlier work that it is not ordered after touched them too.
void check_order(const RunScope& scope, std::span<const ptx::Span> spans,
                 const std::function<std::string(uint32_t)>& describe);

}  // namespace cupola::sim
