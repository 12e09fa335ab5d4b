#include "checkpoint/coordinator.hpp"

#include <algorithm>
#include <thread>

#include "checkpoint/deadline.hpp"
#include "checkpoint/gpu_survey.hpp"
#include "checkpoint/steps.hpp"

namespace cupola::detail {
namespace {

using namespace std::chrono_literals;
using checkpoint::Footprint;
using checkpoint::GpuMapping;
using checkpoint::Process;
using checkpoint::State;

// The driver's own time-out leaves a process running, so it must come before ours.
constexpr auto kLockGrace = 2s;
constexpr auto kRoomInterval = 100ms;

std::string message_of(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an unknown exception";
  }
}

/// A process takes its own steps on the calling thread, with no deadline: it could do nothing
/// about one that hung.
template <class Call>
auto ask_about(int pid, std::chrono::milliseconds limit, std::string_view what, Call call,
               const std::function<void()>& while_waiting) {
  return pid == ::getpid() ? call() : within(limit, what, std::move(call), while_waiting);
}

/// The driver wants every GPU named.
GpuMapping completed(GpuMapping mapping, const GpuSurvey& survey) {
  if (mapping.empty() || survey.free.empty()) return mapping;
  for (const auto& [from, to] : mapping) {
    if (!survey.free.contains(to)) fail<ValueError>("this machine has no GPU {}", to.str());
  }
  for (const auto& [gpu, bytes] : survey.free) mapping.try_emplace(gpu, gpu);
  return mapping;
}

}  // namespace

Coordinator::Coordinator(const std::vector<int>& pids, const checkpoint::JobOptions& options,
                         int excluded)
    : options_(options) {
  if (pids.empty()) throw ValueError("no process is named");
  if (options.timeout <= 0ms || options.transfer_timeout <= 0ms) {
    throw ValueError("a time-out must be positive");
  }
  for (const int pid : pids) {
    if (pid != excluded || !options.tree) add(Process{pid}.pid(), ProcessFacts::of(pid), true);
  }
  if (options.tree) {
    for (const ProcessFacts& facts : descendants_of(pids)) {
      if (facts.pid != excluded) add(facts.pid, facts, false);
    }
  }
}

void Coordinator::add(int pid, std::optional<ProcessFacts> facts, bool is_named) {
  if (std::ranges::count(members_, pid, &Member::pid) > 0) return;
  Member& member = members_.emplace_back();
  member.pid = pid;
  if (facts) {
    member.name = facts->name;
    member.process.emplace(std::move(*facts));
  }
  refresh(member);
  if (member.state == State::Checkpointed) {
    member.footprint = FootprintRecord::read(member.process->facts());
  }
  if ((options_.tree && member.state == State::NoCuda) ||
      (!is_named && member.state == State::Exited)) {
    members_.pop_back();
  }
}

void Coordinator::refresh(Member& member) {
  const int pid = member.pid;
  const auto is_alive = [&] { return member.process && member.process->is_alive(); };
  const auto rule_out = [&](State state, const auto& error) {
    member.state = state;
    member.trouble = std::make_exception_ptr(error);
    if (member.remark.empty()) member.remark = error.what();
  };
  const auto interrupt = [this] { check_interrupt(); };
  const ValueError no_cuda{fmt::format("process {} does not use CUDA", pid)};
  try {
    if (!is_alive()) {
      member.state = State::Exited;
    } else if (const int group = member.process->thread_group(); group != pid) {
      fail<ValueError>("{} is a thread of process {}: name that instead", pid, group);
    } else if (!member.process->has_driver()) {
      rule_out(State::NoCuda, no_cuda);
    } else {
      if (!started_driver) {
        within(options_.transfer_timeout, "starting CUDA", [] { checkpoint_driver(); }, interrupt);
      }
      member.state = ask_about(
          pid, options_.timeout, fmt::format("asking process {} for its state", pid),
          [pid] { return Process{pid}.state(); }, interrupt);
    }
  } catch (const UnavailableError&) {
    if (!is_recovering_) throw;
    member.state = State::Unreachable;
  } catch (const Error& error) {
    if (error.domain() == ErrorDomain::Driver && error.code() == CUDA_ERROR_NOT_INITIALIZED) {
      rule_out(State::NoCuda, no_cuda);
    } else {
      rule_out(State::Unreachable, error);
      member.trouble = std::current_exception();
    }
  }
  if (!is_alive()) {
    member.remark.clear();
    rule_out(State::Exited, ValueError{fmt::format("there is no process {}", pid)});
  }
}

void Coordinator::claim_all() {
  if (members_.empty()) throw ValueError("none of the processes uses CUDA");
  for (const Member& member : members_) {
    if (member.trouble) std::rethrow_exception(member.trouble);
  }
  FootprintRecord::sweep();
  for (Member& member : members_) member.record.emplace(member.process->facts());
}

void Coordinator::refuse_sharing(const Member& member) const {
  if (options_.allow_sharing || member.state == State::Checkpointed) return;
  if (const auto sign = member.process->sign_of_sharing()) {
    fail<StateError>(
        "process {} shares GPU memory or events with another ({}), and the driver could not "
        "restore it. If that sharing has ended, force the suspend",
        member.pid, *sign);
  }
}

GpuMapping Coordinator::prepare_restore(const checkpoint::RestoreOptions& restore_options,
                                        const Footprint& extra) {
  GpuMapping mapping = restore_options.gpu_mapping;
  if (!mapping.empty()) mapping = completed(mapping, GpuSurvey::take(options_.timeout));
  if (!restore_options.force) wait_for_room(restore_options, extra);
  return mapping;
}

void Coordinator::take_one(checkpoint::Step step,
                           const checkpoint::RestoreOptions& restore_options) {
  using enum checkpoint::Step;
  claim_all();
  Member& member = members_.front();
  const State needed = step == Lock      ? State::Running
                       : step == Restore ? State::Checkpointed
                                         : State::Locked;
  if (member.state != needed) {
    fail<StateError>(
        "process {} is {}, not {} (CUDA_ERROR_ILLEGAL_STATE). The steps go in order: lock, "
        "checkpoint, restore, unlock",
        member.pid, to_string(member.state), to_string(needed));
  }
  switch (step) {
    case Lock: return lock(member);
    case Checkpoint: refuse_sharing(member); return checkpoint(member);
    case Restore: return restore(member, prepare_restore(restore_options, {}));
    case Unlock: return unlock(member);
  }
}

void Coordinator::suspend() {
  try {
    claim_all();
    for (const Member& member : members_) {
      refuse_sharing(member);
      if (member.state == State::Failed) fail<StateError>("process {} has failed", member.pid);
    }
  } catch (...) {
    give_up("suspend", std::current_exception());
  }
  try {
    // A running process may wait on a checkpointed one for ever.
    for (Member& member : members_) lock(member);
    // Sharing may have begun until the locks held.
    for (const Member& member : members_) refuse_sharing(member);
    for (Member& member : members_) checkpoint(member);
  } catch (...) {
    recover();
    give_up("suspend", std::current_exception());
  }
}

void Coordinator::resume(const checkpoint::RestoreOptions& restore_options,
                         const Footprint& extra) {
  GpuMapping mapping;
  try {
    claim_all();
    mapping = prepare_restore(restore_options, extra);
  } catch (...) {
    give_up("resume", std::current_exception());
  }
  try {
    for (Member& member : members_) restore(member, mapping);
    for (Member& member : members_) unlock(member);
    for (const Member& member : members_) {
      if (member.state == State::Failed) fail<StateError>("process {} has failed", member.pid);
    }
  } catch (...) {
    recover();
    give_up("resume", std::current_exception());
  }
}

void Coordinator::wait_for_room(const checkpoint::RestoreOptions& restore, const Footprint& extra) {
  Footprint needed = extra;
  const Member* first = nullptr;
  for (const Member& member : members_) {
    if (member.state != State::Checkpointed) continue;
    if (!first) first = &member;
    for (const auto& [gpu, bytes] : member.footprint) needed[gpu] += bytes;
  }
  if (!first) return;
  needed = moved(needed, restore.gpu_mapping);

  const auto start = std::chrono::steady_clock::now();
  GpuSurvey survey = GpuSurvey::take(options_.timeout);
  if (survey.free.empty()) {
    throw StateError(
        "the room cannot be checked, since NVML does not answer, and a restore without room is "
        "for good. Make sure of the room, and force the resume");
  }
  const auto unknown = std::ranges::find_if(members_, [](const Member& member) {
    return member.state == State::Checkpointed && member.footprint.empty();
  });
  if (unknown != members_.end()) {
    fail<StateError>(
        "there is no record of the memory that process {} needs, and a restore without room is for "
        "good. Resume as the user who suspended it, or make sure of the room and force the resume",
        unknown->pid);
  }
  for (bool is_first_look = true; const auto shortage = survey.shortage_for(needed);) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (std::chrono::duration_cast<std::chrono::milliseconds>(waited) >= restore.wait) {
      fail<OutOfMemoryError>("there is no room: {}. Free some memory, or wait for it", *shortage);
    }
    if (std::exchange(is_first_look, false)) announce(*first, "wait");
    std::this_thread::sleep_for(kRoomInterval);
    check_interrupt();
    survey = GpuSurvey::take(options_.timeout);
  }
}

void Coordinator::lock(Member& member) {
  if (member.state != State::Running) return;
  const auto timeout = std::min<std::chrono::milliseconds>(options_.timeout, UINT32_MAX * 1ms);
  take(
      member, "lock", timeout + kLockGrace, [timeout](Process target) { target.lock(timeout); },
      State::Locked);
}

void Coordinator::checkpoint(Member& member) {
  if (member.state != State::Locked) return;
  const GpuSurvey before = GpuSurvey::take(options_.timeout);
  member.footprint = before.footprint_of(member.pid);
  member.record->write(member.footprint);
  take(member, "checkpoint", options_.transfer_timeout, &Process::checkpoint, State::Checkpointed);
  if (member.footprint.empty()) {
    member.footprint = GpuSurvey::take(options_.timeout).freed_since(before);
    member.record->write(member.footprint);
  }
  if (member.footprint.empty())
    member.remark = "its footprint is not known, so resuming may need force";
}

void Coordinator::restore(Member& member, const GpuMapping& mapping) {
  if (member.state != State::Checkpointed) return;
  take(
      member, "restore", options_.transfer_timeout,
      [mapping](Process target) { target.restore(mapping); }, State::Locked);
  // Another tool may checkpoint it next, at another size.
  member.record->write({});
  if (mapping.empty()) return;

  // Some drivers accept a mapping and move nothing.
  const Footprint expected = moved(member.footprint, mapping);
  const Footprint found = GpuSurvey::take(options_.timeout).footprint_of(member.pid);
  member.footprint = found.empty() ? expected : found;
  for (const auto& [gpu, bytes] : expected) {
    if (member.footprint.contains(gpu)) continue;
    fail<Error>("the driver restored process {}, but not on GPU {}", member.pid, gpu.str());
  }
}

void Coordinator::unlock(Member& member) {
  if (member.state != State::Locked) return;
  take(member, "unlock", options_.timeout, &Process::unlock, State::Running);
}

void Coordinator::take(Member& member, const char* name, std::chrono::milliseconds limit, Step step,
                       State result) {
  announce(member, name);
  if (!member.process->is_alive()) fail<StateError>("process {} has exited", member.pid);
  // A step cannot be called off, and what it did must be known in order to undo it.
  std::exception_ptr interruption;
  ask_about(
      member.pid, limit, fmt::format("the {} of process {}", name, member.pid),
      [step = std::move(step), process = Process{member.pid}] { step(process); },
      [&] {
        try {
          if (!interruption) check_interrupt();
        } catch (...) {
          interruption = std::current_exception();
        }
      });
  member.state = result;
  if (interruption) std::rethrow_exception(interruption);
}

void Coordinator::announce(const Member& member, std::string_view step) {
  check_interrupt();
  try {
    if (options_.on_progress) options_.on_progress(member, step);
  } catch (...) {
    if (!is_recovering_) throw;
  }
}

void Coordinator::check_interrupt() {
  if (options_.check_interrupt && !is_recovering_) options_.check_interrupt();
}

void Coordinator::recover() {
  is_recovering_ = true;
  const auto try_each = [this](const auto& action) {
    for (Member& member : members_) {
      try {
        action(member);
      } catch (const Error& error) {
        member.remark = error.what();
        refresh(member);
      }
    }
  };
  try_each([this](Member& member) { refresh(member); });
  try_each([this](Member& member) {
    if (member.state != State::Checkpointed) return;
    if (const auto shortage = GpuSurvey::take(options_.timeout).shortage_for(member.footprint)) {
      fail<OutOfMemoryError>("there is no room: {}", *shortage);
    }
    restore(member, {});
  });
  try_each([this](Member& member) { unlock(member); });
}

void Coordinator::give_up(const char* verb, const std::exception_ptr& cause) const {
  const std::string reason = message_of(cause);
  std::string message = fmt::format("cannot {}: {}", verb, reason);
  for (const Member& member : members_) {
    message += fmt::format("\n  {}: {}", member.pid, to_string(member.state));
    if (!member.remark.empty() && member.remark != reason) message += " (" + member.remark + ")";
  }
  throw checkpoint::JobError(message, cause, targets());
}

void Coordinator::measure() {
  const GpuSurvey survey = GpuSurvey::take(options_.timeout);
  for (Member& member : members_) {
    if (member.state == State::Running || member.state == State::Locked) {
      member.footprint = survey.footprint_of(member.pid);
    }
  }
}

std::vector<checkpoint::Target> Coordinator::targets() const {
  return {members_.begin(), members_.end()};
}

}  // namespace cupola::detail
