// How lanes wait for each other, and a warp for its block.

#include <fmt/core.h>

#include <algorithm>

#include "ptx/exec/block.hpp"
#include "ptx/exec/warp.hpp"

namespace cupola::sim::ptx {

Mask Warp::complete_gatherings(Mask waiting) const {
  Mask complete = 0;
  for (Mask rest = waiting; rest != 0;) {
    const unsigned first = first_lane(rest);
    Mask alike = 0;
    for (const unsigned lane : Lanes{rest}) {
      if (exchange_.members[lane] == exchange_.members[first] &&
          exchange_.operations[lane] == exchange_.operations[first]) {
        alike |= lane_bit(lane);
      }
    }
    if ((exchange_.members[first] & alive_) == alike) complete |= alike;
    rest &= ~alike;
  }
  return complete;
}

void Warp::gather(const Instruction& instruction) {
  if (complete_gatherings(active_) == active_) return instruction.inner(*this, instruction);
  gathering_ |= active_;
  divert({frame_, pc_, active_, Group::State::kGathering});
}

void Warp::gather_all(const Instruction& instruction) {
  if (active_ == alive_) return instruction.inner(*this, instruction);
  for (const unsigned lane : Lanes{active_}) {
    exchange_.members[lane] = kAllLanes;
    exchange_.operations[lane] = instruction.inner;
  }
  gather(instruction);
}

void Warp::release_gatherings() {
  const Mask complete = complete_gatherings(gathering_);
  if (complete == 0) return;
  gathering_ &= ~complete;
  // The lanes of one operation may have come by different instructions, and each finishes its own.
  for (Group group : std::exchange(groups_, {})) {
    if (const Mask lanes = group.lanes & complete; lanes != 0) {
      enter(*group.frame, group.pc, lanes);
      const Instruction& instruction = group.frame->function->code[group.pc - 1];
      instruction.inner(*this, instruction);
      insert({group.frame, group.pc, lanes});
      group.lanes &= ~lanes;
    }
    if (group.lanes != 0) insert(group);
  }
}

void Warp::arrive(const Arrival& arrival) {
  arrival_ = {arrival.barrier, arrival.threads, arrival.waits, arrival.votes | arrival_.votes};
  divert({frame_, pc_, active_, Group::State::kAtBarrier, static_cast<uint8_t>(arrival.barrier)});
}

bool Warp::report_arrival() {
  const auto has_arrived = [&](const Group& group) {
    return group.state == Group::State::kAtBarrier && group.barrier == arrival_.barrier;
  };
  if (arrived_ || !std::all_of(groups_.begin(), groups_.end(), has_arrived)) return false;
  arrived_ = true;
  block_.arrive(*this, arrival_);
  return !arrived_;
}

void Warp::leave_barrier(Tally tally) {
  arrived_ = false;
  arrival_ = {};
  tally_ = tally;
  for (Group& group : groups_) {
    const Instruction& instruction = group.frame->function->code[group.pc - 1];
    if (instruction.inner != nullptr) {
      enter(*group.frame, group.pc, group.lanes);
      instruction.inner(*this, instruction);
    }
    group.state = Group::State::kReady;
  }
  if (groups_.size() == 1) return;
  for (const Group& group : std::exchange(groups_, {})) insert(group);
}

Trap Warp::explain_deadlock() {
  const Group& group = groups_.front();
  enter(*group.frame, group.pc, group.lanes);
  const unsigned lane = first_lane(group.lanes);
  std::string detail;
  if (group.state == Group::State::kGathering) {
    detail = fmt::format(
        "a warp operation can never complete: some of the lanes {:#010x} wait "
        "elsewhere, or with another mask",
        exchange_.members[lane]);
  } else if (arrived_) {
    detail = fmt::format("barrier {} can never complete: {}", group.barrier,
                         block_.describe_barrier(group.barrier));
  } else {
    detail = fmt::format("barrier {} can never complete: other lanes of the warp wait elsewhere",
                         group.barrier);
  }
  return {Fault::Kind::kDeadlock, lane, std::move(detail)};
}

}  // namespace cupola::sim::ptx
