#include "ptx/exec/block.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cupola::sim::ptx {

Block::Block(Grid& grid, MappingCache& mappings, Cluster& cluster, unsigned rank)
    : grid_(grid),
      mappings_(mappings),
      cluster_(cluster),
      rank_(rank),
      shared_begin_(grid.program.uses_reserved_shared ? 0 : kSharedBase),
      shared_end_(grid.kernel.dynamic_shared_address + grid.launch.dynamic_shared_bytes),
      shared_(align_up(shared_end_, 16)),
      checker_(grid.launch.checks ? std::make_unique<SharedChecker>(*this) : nullptr) {
  const uint64_t count = align_up(volume(grid.launch.block), kWarpSize) / kWarpSize;
  warps_.reserve(count);
  for (unsigned i = 0; i < count; ++i) warps_.emplace_back(*this, i);
}

void Block::start(Dim3 position) {
  const Dim3& shape = grid_.launch.grid;
  index_ = (uint64_t{position[2]} * shape[1] + position[1]) * shape[0] + position[0];
  position_ = position;
  deferred_.clear();
  suspicion_.reset();
  if (checker_) checker_->start();
  std::fill(shared_.begin() + shared_begin_, shared_.end(), kUninitialized);
  barriers_ = {};
  live_ = low_bits(warps_.size());
  for (Warp& warp : warps_) warp.start();
}

Block::Status Block::run() {
  bool polling = false;
  bool stalled = false;
  bool worked = false;
  for (const unsigned i : Lanes{live_ & ~blocked_}) {
    Warp::Status status{};
    try {
      status = warps_[i].run();
    } catch (const Trap& trap) {
      report(warps_[i], trap);
      return Status::kFinished;
    }
    polling |= status == Warp::Status::kPolling;
    stalled |= status == Warp::Status::kStalled;
    worked |= status != Warp::Status::kStalled;
    if (status == Warp::Status::kBlocked) blocked_ |= lane_bit(i);
    if (status == Warp::Status::kExited) {
      live_ &= ~lane_bit(i);
      if (checker_ && grid_.launch.cluster) checker_->release(warps_[i], kAllLanes);
      if (blocked_ == 0) continue;
      for (Barrier& barrier : barriers_) release_if_complete(barrier);
    }
  }
  if (stalled && !worked) return Status::kStalled;
  if (live_ != blocked_) return polling ? Status::kPolling : Status::kRunning;
  if (live_ != 0) {
    Warp& stuck = warps_[first_lane(live_)];
    report(stuck, stuck.explain_deadlock());
  }
  if (suspicion_) grid_.fail(*suspicion_);
  return Status::kFinished;
}

void Block::report_stall() {
  Warp& stuck = warps_[first_lane(live_ & ~blocked_)];
  report(stuck, {Fault::Kind::kDeadlock, first_lane(stuck.active()),
                 "this wait can never end: every thread that could end it is waiting too"});
}

void Block::land_deferred(uint32_t barrier) {
  std::vector<Landing> due;
  for (auto& [offset, land] : deferred_) {
    if (offset == barrier) due.push_back(std::move(land));
  }
  std::erase_if(deferred_, [&](const auto& entry) { return entry.first == barrier; });
  for (const Landing& land : due) land();
}

uint64_t Block::take_instruction_count() {
  uint64_t count = 0;
  for (Warp& warp : warps_) count += warp.take_instruction_count();
  return count;
}

Dim3 Block::thread_position(const Warp& warp, unsigned lane) const {
  return position_in(grid_.launch.block, warp.index() * kWarpSize + lane);
}

void Block::arrive(Warp& warp, Arrival arrival) {
  Barrier& barrier = barriers_[arrival.barrier];
  ++barrier.arrived;
  if (checker_ && arrival.threads != 0) checker_->release(warp, kAllLanes);
  barrier.expected = arrival.threads / kWarpSize;
  barrier.tally.votes += std::popcount(arrival.votes);
  barrier.tally.voters += std::popcount(warp.alive());
  if (arrival.waits) {
    barrier.waiting |= lane_bit(warp.index());
  } else {
    warp.leave_barrier({});
  }
  release_if_complete(barrier);
}

uint32_t Block::expected_warps(const Barrier& barrier) const {
  return barrier.expected != 0 ? barrier.expected : std::popcount(live_);
}

void Block::release_if_complete(Barrier& barrier) {
  if (barrier.arrived < expected_warps(barrier)) return;
  if (checker_ && barrier.waiting == live_) checker_->order_all();
  for (const unsigned i : Lanes{barrier.waiting}) {
    if (checker_ && barrier.waiting != live_) checker_->acquire(warps_[i], kAllLanes);
    warps_[i].leave_barrier(barrier.tally);
  }
  blocked_ &= ~barrier.waiting;
  barrier = {};
}

std::string Block::describe_barrier(uint32_t barrier) const {
  return fmt::format("{} of {} warps have arrived, and no other can", barriers_[barrier].arrived,
                     expected_warps(barriers_[barrier]));
}

void Block::report(const Warp& warp, const Trap& trap) {
  grid_.fail(suspicion_ && trap.kind != Fault::Kind::kRace ? *suspicion_ : fault_of(warp, trap));
}

void Block::suspect(const Warp& warp, const Trap& trap) {
  if (!suspicion_) suspicion_ = fault_of(warp, trap);
}

Fault Block::fault_of(const Warp& warp, const Trap& trap) const {
  const Dim3 thread = thread_position(warp, trap.lane);
  return {.kind = trap.kind,
          .block = position_,
          .thread = thread,
          .address = trap.address,
          .message = fmt::format("block ({}, {}, {}), thread ({}, {}, {}), {}: {}", position_[0],
                                 position_[1], position_[2], thread[0], thread[1], thread[2],
                                 grid_.program.place_of(*warp.frame().function, warp.line()),
                                 trap.detail)};
}

}  // namespace cupola::sim::ptx
