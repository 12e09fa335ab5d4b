#pragma once

// Work that a thread has started and not yet waited for. Its results appear only at the wait, so
// that a missing one shows.

#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "ptx/exec/lanes.hpp"

namespace cupola::sim::ptx {

using Landing = std::function<void()>;

/// Operations that each lane commits in groups, and waits for by their number.
class CommitGroups {
 public:
  void add(unsigned lane, Landing land) {
    pending_.push_back({lane, committed_[lane], std::move(land)});
  }
  void commit(Mask lanes) {
    for (const unsigned lane : Lanes{lanes}) ++committed_[lane];
  }
  /// Lands all but the `newest` committed groups of those lanes.
  void wait(Mask lanes, uint64_t newest) {
    land_if([&](const Pending& each) {
      return (lanes & lane_bit(each.lane)) != 0 && each.group + newest < committed_[each.lane];
    });
  }
  /// Also those that are not committed.
  void land_all(Mask lanes) {
    if (pending_.empty()) return;
    land_if([&](const Pending& each) { return (lanes & lane_bit(each.lane)) != 0; });
  }
  /// A lane's operations, for something else that may wait for them. Each lands only once.
  std::vector<Landing> share(unsigned lane) {
    std::vector<Landing> shared;
    for (Pending& each : pending_) {
      if (each.lane != lane || std::exchange(each.is_shared, true)) continue;
      each.land = [once = std::make_shared<Landing>(std::move(each.land))] {
        if (*once) std::exchange(*once, nullptr)();
      };
      shared.push_back(each.land);
    }
    return shared;
  }

 private:
  struct Pending {
    unsigned lane;
    uint64_t group;
    Landing land;
    bool is_shared = false;
  };

  void land_if(const auto& is_due) {
    for (const Pending& each : pending_) {
      if (is_due(each)) each.land();
    }
    std::erase_if(pending_, is_due);
  }

  std::vector<Pending> pending_;
  std::array<uint64_t, kWarpSize> committed_{};
};

/// What a warp has under way.
struct AsyncWork {
  CommitGroups copies;
  CommitGroups bulk_copies;
  Mask at_cluster_barrier = 0;
  Mask past_cluster_barrier = 0;
  /// The count of arrivals that each lane waits for in `cudaCGSynchronize`, or 0.
  std::array<uint64_t, kWarpSize> grid_barrier_goal{};
};

}  // namespace cupola::sim::ptx
