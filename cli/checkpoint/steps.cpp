// cupola checkpoint: the driver's steps, under the flags of NVIDIA's cuda-checkpoint.

#include <fmt/core.h>
#include <cupola/checkpoint/process.hpp>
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
  std::optional<std::string> action;
  std::optional<int> timeout_ms;
  std::optional<std::string> device_map;
};

const char* misuse_of(const StepOptions& options) {
  const auto& action = options.action;
  if (options.get_state + options.get_restore_tid + options.toggle + action.has_value() != 1) {
    return "give one of --get-state, --action, --toggle and --get-restore-tid";
  }
  if (action && action != "lock" && action != "checkpoint" && action != "restore" &&
      action != "unlock") {
    return "--action is lock, checkpoint, restore or unlock";
  }
  if (options.timeout_ms && action != "lock") return "--timeout is only for --action lock";
  if (options.device_map && action != "restore" && !options.toggle) {
    return "--device-map is only for --action restore, and for a --toggle that restores";
  }
  return nullptr;
}

void toggle_process(const checkpoint::Process& process, const checkpoint::GpuMapping& mapping) {
  const checkpoint::State state = process.state();
  if (state == checkpoint::State::Checkpointed) {
    process.restore(mapping);
    process.unlock();
  } else if (state != checkpoint::State::Running) {
    throw StateError(fmt::format("process {} is {}: --toggle needs it running or checkpointed",
                                 process.pid(), to_string(state)));
  } else if (!mapping.empty()) {
    throw StateError(
        fmt::format("process {} is running, so --toggle would ignore --device-map", process.pid()));
  } else {
    const checkpoint::LockGuard guard{process};
    process.checkpoint();
  }
}

int take_steps(const StepOptions& options) {
  if (const char* misuse = misuse_of(options)) {
    fmt::print(stderr, "cupola: {}\n", misuse);
    return kExitUsage;
  }
  const checkpoint::Process process{options.pid};
  const checkpoint::GpuMapping mapping = parse_device_map(options.device_map);
  if (options.get_state) fmt::print("{}\n", to_string(process.state()));
  if (options.get_restore_tid) fmt::print("{}\n", process.restore_thread_id());
  if (options.toggle) toggle_process(process, mapping);
  if (options.action == "lock") {
    process.lock(std::chrono::milliseconds{options.timeout_ms.value_or(0)});
  }
  if (options.action == "checkpoint") process.checkpoint();
  if (options.action == "restore") process.restore(mapping);
  if (options.action == "unlock") process.unlock();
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
      .option("-t,--timeout", options->timeout_ms, "Milliseconds for a lock; 0 is no limit")
      .option("-d,--device-map", options->device_map, "OLD=NEW,... by UUID, naming every GPU")
      .footer("`cupola suspend` and `cupola resume` take the steps safely, for whole jobs.")
      .run(options, take_steps);
}

}  // namespace cupola::cli
