#pragma once

#include <list>
#include <optional>

#include <cupola/checkpoint/job.hpp>

#include "checkpoint/footprint_record.hpp"

namespace cupola::detail {

/// Takes a set of processes through the driver's steps. One serves for one verb.
class Coordinator {
 public:
  /// Finds the processes, and asks each for its state. `excluded` is never part of a tree.
  Coordinator(const std::vector<int>& pids, const checkpoint::JobOptions& options, int excluded);

  // These throw `JobError`.
  void suspend();
  /// Room is wanted for `extra` too.
  void resume(const checkpoint::RestoreOptions& restore, const checkpoint::Footprint& extra = {});

  /// For a single process. It throws the cause of a failure.
  void take_one(checkpoint::Step step, const checkpoint::RestoreOptions& restore);

  /// Fills in what the processes that are on a GPU hold now.
  void measure();
  std::vector<checkpoint::Target> targets() const;

 private:
  struct Member : checkpoint::Target {
    std::optional<HeldProcess> process;
    std::optional<FootprintRecord> record;
    std::exception_ptr trouble;  ///< Why it cannot be acted on.
  };
  using Step = std::function<void(checkpoint::Process)>;

  void add(int pid, std::optional<ProcessFacts> facts, bool is_named);
  void refresh(Member& member);
  void claim_all();
  void refuse_sharing(const Member& member) const;
  /// Checks the mapping and the room, and returns the mapping as the driver wants it.
  checkpoint::GpuMapping prepare_restore(const checkpoint::RestoreOptions& restore,
                                         const checkpoint::Footprint& extra);
  void wait_for_room(const checkpoint::RestoreOptions& restore, const checkpoint::Footprint& extra);

  void lock(Member& member);
  void checkpoint(Member& member);
  void restore(Member& member, const checkpoint::GpuMapping& mapping);
  void unlock(Member& member);
  void take(Member& member, const char* name, std::chrono::milliseconds limit, Step step,
            checkpoint::State result);
  void announce(const Member& member, std::string_view step);
  void check_interrupt();

  /// Brings each process back to running if it can be, and lets nothing interrupt it.
  void recover();
  [[noreturn]] void give_up(const char* verb, const std::exception_ptr& cause) const;

  const checkpoint::JobOptions& options_;
  std::list<Member> members_;
  bool is_recovering_ = false;
};

}  // namespace cupola::detail
