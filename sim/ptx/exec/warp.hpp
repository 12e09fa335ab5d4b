#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <utility>
#include <vector>

#include "ptx/exec/async.hpp"
#include "ptx/exec/lanes.hpp"
#include "ptx/exec/stack.hpp"
#include "ptx/exec/trap.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

class Block;

/// What a warp brings to a barrier of its block.
struct Arrival {
  uint32_t barrier = 0;
  uint32_t threads = 0;  ///< How many it expects; 0 for all that have not exited.
  bool waits = true;
  Mask votes = 0;
};

/// How many of the threads at a barrier brought a true predicate.
struct Tally {
  uint32_t votes = 0;
  uint32_t voters = 0;
};

/// What the lanes of a shuffle, vote or the like show each other.
struct Exchange {
  std::array<uint64_t, kWarpSize> values{};
  std::array<Mask, kWarpSize> members{};
  std::array<Handler, kWarpSize> operations{};
  Poison poison;
};

/// Runs 32 threads an instruction at a time. Lanes that diverge form groups; the deepest call and
/// then the lowest program counter goes first, and groups that meet become one again.
class Warp {
 public:
  enum class Status {
    kPreempted,  ///< It has had its turn.
    kPolling,    ///< The same, and it may be waiting for another thread.
    kStalled,    ///< The same, and it surely waits for a thread of its cluster.
    kBlocked,
    kExited,
  };

  Warp(Block& block, unsigned index);

  void start();
  /// Runs for one turn. Throws Trap.
  Status run();
  /// Lets every lane go on from its barrier.
  void leave_barrier(Tally tally);
  /// Says what a blocked warp waits for.
  Trap explain_deadlock();
  /// The line of the instruction that ran last.
  int line() const { return pc_ == 0 ? 0 : frame_->function->code[pc_ - 1].line; }
  uint64_t take_instruction_count() { return std::exchange(instructions_, 0); }

  // What instructions read and write.

  Mask active() const { return active_; }
  Mask alive() const { return alive_; }
  const uint64_t* source(Operand operand) const {
    return banks_[operand >> 31][operand & ~kConstantBit].lanes.data();
  }
  uint64_t* result(Operand operand) { return registers_[operand].lanes.data(); }
  Block& block() { return block_; }
  unsigned index() const { return index_; }
  const Row& thread_index(unsigned axis) const { return thread_index_[axis]; }
  const Frame& frame() const { return *frame_; }
  Stack& stack() { return stack_; }
  Exchange& exchange() { return exchange_; }
  Tally tally() const { return tally_; }
  AsyncWork& async() { return async_; }
  const OperandList& list(const Instruction& instruction) const {
    return frame_->function->lists[instruction.list];
  }

  // Undefined values; check/poison.cpp has these.

  /// Reads of memory that was never written, which the next store may show to be harmless.
  std::vector<std::pair<unsigned, uint64_t>> unwritten_reads;

  bool has_poison() const { return has_poison_; }
  Poison poison_in(Operand operand) const;
  /// Replaces the state of `lanes`, of which `poison.lanes` are some.
  void set_poison(Operand result, Mask lanes, Poison poison);
  void clear_poison(Poison::Cause cause);

  // How they steer the active lanes, or some of those.

  void jump(Mask lanes, uint32_t target);
  void call(Mask lanes, const Function& callee, const CallSite& site);
  void return_from_call();
  void exit();
  /// Holds the lanes until all their `exchange().members` have come, then runs `inner` on them.
  void gather(const Instruction& instruction);
  /// The same for all live lanes, which must come by this instruction.
  void gather_all(const Instruction& instruction);
  void arrive(const Arrival& arrival);
  /// Notes a read that another thread may be about to change, which shortens the turn.
  void poll() { polled_ = true; }
  void sleep(std::chrono::nanoseconds duration);
  /// Ends the turn because a wait has failed. `lanes` run the instruction again in a later one.
  void stall(Mask lanes);

 private:
  struct Group {
    enum class State : uint8_t { kReady, kYielded, kGathering, kAtBarrier };

    Frame* frame = nullptr;
    uint32_t pc = 0;
    Mask lanes = 0;
    State state = State::kReady;
    uint8_t barrier = 0;

    bool runnable() const { return state == State::kReady || state == State::kYielded; }
  };

  /// Takes the group to run next out of `groups_`.
  bool select();
  void run_selected();
  void carry_poison(const Instruction& instruction);
  void enter(Frame& frame, uint32_t pc, Mask active);
  void insert(const Group& group);
  /// Moves some of the running lanes to a group of their own.
  void divert(const Group& group);
  /// Those of `waiting` whose members are all there, for the same operation.
  Mask complete_gatherings(Mask waiting) const;
  void release_gatherings();
  /// Tells the block once all lanes are at one barrier; true if they may go on at once.
  bool report_arrival();
  void copy_parameters(Mask lanes, uint32_t from_base, const std::vector<Parameter>& from,
                       uint32_t to_base, const std::vector<Parameter>& to);

  // The running group.
  std::array<const Row*, 2> banks_{};
  Row* registers_ = nullptr;
  Frame* frame_ = nullptr;
  uint32_t pc_ = 0;
  uint32_t stop_pc_ = 0;  ///< It runs until here, where another group waits.
  Mask lanes_ = 0;
  Mask active_ = 0;  ///< Those of `lanes_` that passed the instruction's guard.
  bool has_poison_ = false;

  // The turn.
  uint32_t loops_ = 0;
  uint32_t turns_ = 0;
  bool polled_ = false;
  bool stalled_ = false;
  bool turn_over_ = false;
  std::chrono::steady_clock::time_point wake_time_;

  Block& block_;
  unsigned index_;
  Mask present_ = 0;
  Mask alive_ = 0;
  Mask gathering_ = 0;
  std::vector<Group> groups_;
  Arrival arrival_;
  Tally tally_;
  bool arrived_ = false;
  uint64_t instructions_ = 0;
  Stack stack_;
  Exchange exchange_;
  AsyncWork async_;
  std::array<Row, 3> thread_index_{};
};

}  // namespace cupola::sim::ptx
