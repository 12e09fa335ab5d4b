#include "ptx/launch.hpp"

#include <algorithm>
#include <cfenv>
#include <new>
#include <thread>

#include "ptx/exec/cluster.hpp"
#include "ptx/exec/grid.hpp"
#include "ptx/exec/pool.hpp"

namespace cupola::sim::ptx {
namespace {

// Waking other threads costs about as much as this many thread-instructions.
constexpr uint64_t kWorkWorthSharing = 100'000;
// Blocks that have polled for so many rounds may be waiting for one that has not started.
constexpr unsigned kPatience = 64;
constexpr size_t kResidentBlocksPerMultiprocessor = 32;

/// Rounds to nearest and keeps subnormals, whatever the calling thread had chosen.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

/// One host thread's share of a launch. It runs one cluster at a time, and takes on more only while
/// those that it has are polling.
class Worker {
 public:
  explicit Worker(Grid& grid) : grid_(grid), mappings_(grid) {}

  /// Returns true when nothing is left, or false once it has done `budget` thread-instructions.
  bool work(uint64_t budget = UINT64_MAX) {
    const DefaultFloatingPoint floating_point;
    bool within_budget = true;
    try {
      while (within_budget && !grid_.should_stop() && (!resident_.empty() || admit())) {
        run_round();
        within_budget = instructions_ < budget;
      }
    } catch (const std::bad_alloc&) {
      grid_.fail({.kind = Fault::Kind::kOutOfMemory, .message = "the host is out of memory"});
    }
    mappings_.flush();
    grid_.thread_instructions += std::exchange(instructions_, 0);
    return within_budget;
  }

 private:
  bool admit() {
    const std::optional<uint64_t> index = grid_.claim_cluster();
    if (!index) return false;
    resident_.push_back(spare_ ? std::move(spare_) : std::make_unique<Cluster>(grid_, mappings_));
    resident_.back()->start(*index);
    return true;
  }

  void run_round() {
    bool polling = false;
    for (std::unique_ptr<Cluster>& cluster : resident_) {
      const Block::Status status = cluster->run();
      instructions_ += cluster->take_instruction_count();
      polling |= status == Block::Status::kPolling;
      if (status == Block::Status::kFinished) {
        grid_.note_finished_block();
        spare_ = std::move(cluster);
        polling_rounds_ = 0;
      }
    }
    std::erase(resident_, nullptr);
    if (polling && !grid_.should_stop()) make_room_for_progress();
  }

  void make_room_for_progress() {
    const Launch& launch = grid_.launch;
    if (grid_.sync_is_abandoned()) {
      grid_.fail(
          {.kind = Fault::Kind::kDeadlock,
           .message = "grid.sync() can never complete: a block has exited without reaching it"});
    } else if (launch.cooperative) {
      // Doubling leaves blocks for the other workers, and still starts them all in a few rounds.
      size_t wanted = resident_.size();
      while (wanted > 0 && admit()) --wanted;
    }
    if (++polling_rounds_ % kPatience != 0) return;
    if (resident_.size() < kResidentBlocksPerMultiprocessor * launch.multiprocessors) admit();
    std::this_thread::yield();
  }

  Grid& grid_;
  MappingCache mappings_;
  std::vector<std::unique_ptr<Cluster>> resident_;
  std::unique_ptr<Cluster> spare_;
  uint64_t instructions_ = 0;
  unsigned polling_rounds_ = 0;
};

}  // namespace

Outcome run(const Module& module, const Launch& launch, Environment& environment) {
  if (const auto& refusal = module.kernels()[launch.kernel].refusal) {
    return {.fault = Fault{.kind = Fault::Kind::kIllegalInstruction, .message = *refusal}};
  }
  Grid grid{module.program(), launch, environment};
  Worker worker{grid};
  if (!worker.work(kWorkWorthSharing)) {
    const unsigned workers = launch.workers != 0 ? launch.workers : available_cores();
    const Assistance assistance{
        static_cast<unsigned>(std::min<uint64_t>(workers - 1, grid.unclaimed_clusters())),
        [&grid] { Worker{grid}.work(); }};
    worker.work();
  }
  return grid.outcome();
}

}  // namespace cupola::sim::ptx
