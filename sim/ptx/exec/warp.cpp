// Scheduling within a warp, branches and calls. Waiting is in warp_sync.cpp.

#include "ptx/exec/warp.hpp"

#include <algorithm>
#include <cstring>

#include "ptx/exec/block.hpp"

namespace cupola::sim::ptx {
namespace {

// A turn is measured in backward branches.
constexpr uint32_t kLoopsPerTurn = 4096;
constexpr uint32_t kLoopsPerPollingTurn = 16;
// Letting other groups overtake a loop costs convergence, so one that does not poll seldom does.
constexpr uint32_t kTurnsPerYield = 256;

}  // namespace

Warp::Warp(Block& block, unsigned index) : block_(block), index_(index) {
  const Dim3 shape = block.grid().launch.block;
  Dim3 position = position_in(shape, index * kWarpSize);
  for (unsigned lane = 0; lane < kWarpSize && position[2] < shape[2]; ++lane) {
    present_ |= lane_bit(lane);
    for (unsigned axis = 0; axis < 3; ++axis) thread_index_[axis].lanes[lane] = position[axis];
    for (unsigned axis = 0; ++position[axis] == shape[axis] && axis < 2; ++axis) position[axis] = 0;
  }
  banks_[1] = block.grid().program.constants.data();
}

// In a short kernel, calls within `start`, `run` and `exit` would take much of a warp's time.
[[gnu::flatten]] void Warp::start() {
  alive_ = present_;
  has_poison_ = false;
  unwritten_reads.clear();
  async_.at_cluster_barrier = async_.past_cluster_barrier = 0;
  insert({&stack_.push(block_.grid().entry, nullptr, alive_), 0, alive_});
}

[[gnu::flatten]] Warp::Status Warp::run() {
  if (wake_time_ != decltype(wake_time_){}) {
    if (std::chrono::steady_clock::now() < wake_time_) return Status::kPolling;
    wake_time_ = {};
  }
  loops_ = 0;
  polled_ = stalled_ = turn_over_ = false;
  while (select()) {
    run_selected();
    if (lanes_ != 0) insert({frame_, pc_, lanes_});
    if (gathering_ != 0) release_gatherings();
    if (turn_over_ && polled_) return Status::kPolling;
    if (turn_over_) return stalled_ ? Status::kStalled : Status::kPreempted;
  }
  if (alive_ == 0) return Status::kExited;
  return report_arrival() ? Status::kPreempted : Status::kBlocked;
}

bool Warp::select() {
  const auto first_ready = [this] {
    Group* first = nullptr;
    for (Group& group : groups_) {
      if (group.state == Group::State::kReady &&
          (first == nullptr ||
           std::pair{first->frame->depth, group.pc} < std::pair{group.frame->depth, first->pc})) {
        first = &group;
      }
    }
    return first;
  };
  Group* best = first_ready();
  if (best == nullptr) {
    for (Group& group : groups_) {
      if (group.runnable()) group.state = Group::State::kReady;
    }
    best = first_ready();
  }
  if (best == nullptr) return false;

  lanes_ = best->lanes;
  enter(*best->frame, best->pc, lanes_);
  if (best != &groups_.back()) *best = groups_.back();
  groups_.pop_back();
  stop_pc_ = UINT32_MAX;
  for (const Group& group : groups_) {
    if (group.runnable() && group.frame == frame_ && group.pc > pc_) {
      stop_pc_ = std::min(stop_pc_, group.pc);
    }
  }
  return true;
}

void Warp::run_selected() {
  // Whatever changes `lanes_` or the frame also ends this loop.
  const Instruction* code = frame_->function->code.data();
  const Mask lanes = lanes_;
  uint64_t count = 0;
  do {
    // Until a jump, the next instruction is known without waiting to read `pc_` back.
    const Instruction* next = code + pc_;
    uint32_t pc = pc_;
    do {
      const Instruction& instruction = *next++;
      pc_ = ++pc;
      count += instruction.counted;
      active_ = lanes;
      if (instruction.guard != kNoOperand) [[unlikely]] {
        const Mask holds = true_lanes(source(instruction.guard));
        active_ &= instruction.guard_negated ? ~holds : holds;
        if (active_ == 0) continue;
      }
      if (has_poison_) [[unlikely]] {
        carry_poison(instruction);
      }
      instruction.execute(*this, instruction);
    } while (pc_ == pc && pc < stop_pc_);
  } while (pc_ < stop_pc_);
  instructions_ += count * (lanes == kAllLanes ? kWarpSize : std::popcount(lanes));
}

void Warp::enter(Frame& frame, uint32_t pc, Mask active) {
  frame_ = &frame;
  banks_[0] = registers_ = frame.registers.data();
  pc_ = pc;
  active_ = active;
}

void Warp::insert(const Group& group) {
  for (Group& other : groups_) {
    const bool both_gather =
        other.state == Group::State::kGathering && group.state == Group::State::kGathering;
    if (other.frame == group.frame && other.pc == group.pc &&
        (both_gather || (other.runnable() && group.runnable()))) {
      other.lanes |= group.lanes;
      // Otherwise a spinning group that splits and rejoins would never give way.
      if (group.state == Group::State::kYielded) other.state = group.state;
      return;
    }
  }
  // Field by field, since copying a struct that was just written stalls the processor.
  Group& added = groups_.emplace_back();
  added.frame = group.frame;
  added.pc = group.pc;
  added.state = group.state;
  added.lanes = group.lanes;
  added.barrier = group.barrier;
}

void Warp::divert(const Group& group) {
  lanes_ &= ~group.lanes;
  stop_pc_ = 0;
  insert(group);
}

void Warp::jump(Mask lanes, uint32_t target) {
  if (target < pc_ && ++loops_ >= (polled_ ? kLoopsPerPollingTurn : kLoopsPerTurn)) {
    turn_over_ = true;
    const bool yields = polled_ || ++turns_ % kTurnsPerYield == 0;
    divert({frame_, target, lanes, yields ? Group::State::kYielded : Group::State::kReady});
  } else if (lanes == lanes_) {
    pc_ = target;
  } else {
    divert({frame_, target, lanes});
  }
}

void Warp::sleep(std::chrono::nanoseconds duration) {
  wake_time_ = std::chrono::steady_clock::now() + duration;
  polled_ = turn_over_ = true;
  divert({frame_, pc_, active_, Group::State::kYielded});
}

void Warp::stall(Mask lanes) {
  stalled_ = turn_over_ = true;
  if (lanes != 0) divert({frame_, pc_ - 1, lanes, Group::State::kYielded});
  if (lanes != active_) divert({frame_, pc_, active_ & ~lanes, Group::State::kYielded});
}

void Warp::copy_parameters(Mask lanes, uint32_t from_base, const std::vector<Parameter>& from,
                           uint32_t to_base, const std::vector<Parameter>& to) {
  for (size_t i = 0; i < from.size(); ++i) {
    for (const unsigned lane : Lanes{lanes}) {
      std::byte* memory = stack_.of(lane);
      std::copy_n(memory + from_base + from[i].offset, from[i].size,
                  memory + to_base + to[i].offset);
    }
  }
}

void Warp::call(Mask lanes, const Function& callee, const CallSite& site) {
  Frame& frame = stack_.push(callee, frame_, lanes);
  frame.site = &site;
  frame.return_pc = pc_;
  copy_parameters(lanes, frame_->base, site.signature.arguments, frame.base,
                  callee.signature.arguments);
  // Recursion can run as long as any loop.
  if (++loops_ >= kLoopsPerTurn) turn_over_ = true;
  divert({&frame, 0, lanes});
}

void Warp::return_from_call() {
  Frame& frame = *frame_;
  if (frame.caller == nullptr) return exit();
  copy_parameters(active_, frame.base, frame.function->signature.results, frame.caller->base,
                  frame.site->signature.results);
  divert({frame.caller, frame.return_pc, active_});
  stack_.leave(frame, active_);
}

[[gnu::flatten]] void Warp::exit() {
  async_.copies.land_all(active_);
  async_.bulk_copies.land_all(active_);
  for (Frame* frame = frame_; frame != nullptr; frame = frame->caller) {
    stack_.leave(*frame, active_);
  }
  alive_ &= ~active_;
  lanes_ &= ~active_;
  stop_pc_ = 0;
}

}  // namespace cupola::sim::ptx
