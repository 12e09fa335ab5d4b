// cupola checkpoint: the driver's steps, under the flags of NVIDIA's cuda-checkpoint.

#include <unistd.h>

#include <climits>

#include <fmt/core.h>
#include <cupola/checkpoint/job.hpp>
#include <cupola/core/error.hpp>

#include "checkpoint/device_map.hpp"
#include "commands.hpp"

namespace cupola::cli {
namespace {

struct StepOptions {
  int pid = 0;
  bool get_state = false;
  bool get_restore_tid = false;
  bool toggle = false;
  bool force = false;
  std::optional<std::string> action;
  std::optional<int> timeout_ms;
  std::optional<std::string> device_map;
};

const std::map<std::string, checkpoint::Step> kSteps{{"lock", checkpoint::Step::Lock},
                                                     {"checkpoint", checkpoint::Step::Checkpoint},
                                                     {"restore", checkpoint::Step::Restore},
                                                     {"unlock", checkpoint::Step::Unlock}};

const char* misuse_of(const StepOptions& options) {
  const auto& action = options.action;
  if (options.get_state + options.get_restore_tid + options.toggle + action.has_value() != 1) {
    return "give one of --get-state, --action, --toggle and --get-restore-tid";
  }
  if (action && !kSteps.contains(*action)) {
    return "--action is lock, checkpoint, restore or unlock";
  }
  if (options.timeout_ms && action != "lock") return "--timeout is only for --action lock";
  if (options.device_map && action != "restore" && !options.toggle) {
    return "--device-map is only for --action restore, and for a --toggle that restores";
  }
  return nullptr;
}

checkpoint::JobOptions job_options_of(const StepOptions& options) {
  checkpoint::JobOptions job{.allow_sharing = options.force};
  if (options.timeout_ms.value_or(0) < 0) throw ValueError("--timeout must be >= 0");
  if (options.timeout_ms) {
    job.timeout =
        std::chrono::milliseconds{options.timeout_ms == 0 ? INT_MAX : *options.timeout_ms};
  }
  return job;
}

checkpoint::State state_of(int pid) {
  const checkpoint::Target target = checkpoint::status({pid}).front();
  if (target.state > checkpoint::State::Failed) throw StateError(target.remark);
  return target.state;
}

void toggle_process(int pid, const checkpoint::JobOptions& job,
                    const checkpoint::RestoreOptions& restore) {
  const checkpoint::State state = state_of(pid);
  if (state == checkpoint::State::Checkpointed) {
    checkpoint::resume({pid}, job, restore);
  } else if (state != checkpoint::State::Running) {
    throw StateError(fmt::format("process {} is {}: --toggle needs it running or checkpointed", pid,
                                 to_string(state)));
  } else if (!restore.gpu_mapping.empty()) {
    throw StateError(
        fmt::format("process {} is running, so --toggle would ignore --device-map", pid));
  } else {
    checkpoint::suspend({pid}, job);
  }
}

void act_on(const StepOptions& options) {
  const int pid = checkpoint::Process{options.pid}.pid();
  const checkpoint::JobOptions job = job_options_of(options);
  const checkpoint::RestoreOptions restore{.force = options.force,
                                           .gpu_mapping = parse_device_map(options.device_map)};
  if (options.action) return take_step(pid, kSteps.at(*options.action), job, restore);
  if (options.toggle) return toggle_process(pid, job, restore);
  const checkpoint::State state = state_of(pid);
  if (options.get_state) return fmt::print("{}\n", to_string(state));
  fmt::print("{}\n", checkpoint::Process{pid}.restore_thread_id());
}

int take_steps(const StepOptions& options) {
  if (const char* misuse = misuse_of(options)) {
    fmt::print(stderr, "cupola: {}\n", misuse);
    return kExitUsage;
  }
  try {
    act_on(options);
  } catch (const Error& error) {
    // A call may still hang in the driver, whose exit handlers would wait for it.
    fmt::print(stderr, "cupola: {}\n", error.what());
    ::_exit(kExitFailure);
  }
  return 0;
}

}  // namespace

void add_checkpoint(const Command& cupola) {
  const auto options = std::make_shared<StepOptions>();
  cupola
      .subcommand("checkpoint",
                  "Take one of the driver's checkpoint steps, as cuda-checkpoint does")
      .required("-p,--pid", options->pid, "The process to act on")
      .flag("--get-state", options->get_state, "Print running, locked, checkpointed or failed")
      .option("--action", options->action, "lock, checkpoint, restore or unlock")
      .flag("--toggle", options->toggle, "Go from running to checkpointed, or back")
      .flag("--get-restore-tid", options->get_restore_tid, "Print the id of its restore thread")
      .option("-t,--timeout", options->timeout_ms, "Milliseconds for a lock (30000); 0 is no limit")
      .flag("--force", options->force,
            "Skip the checks for sharing and for room, which risks the process")
      .option("-d,--device-map", options->device_map, "OLD=NEW,... by UUID; other GPUs stay")
      .footer("`cupola suspend` and `cupola resume` take the steps for whole jobs.")
      .run(options, take_steps);
}

}  // namespace cupola::cli
