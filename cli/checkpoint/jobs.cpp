// cupola suspend, resume and status.

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <csignal>

#include <cupola/checkpoint/job.hpp>
#include <cupola/core/text.hpp>

#include "checkpoint/device_map.hpp"
#include "commands.hpp"
#include "json.hpp"

namespace cupola::cli {
namespace {

using checkpoint::Target;
using Targets = std::vector<Target>;

constexpr int kExitBySignal = 128;

struct JobFlags {
  std::vector<std::string> pids;
  bool tree = false;
  bool json = false;
  double timeout = 30;
  double transfer_timeout = 600;
  double wait = 0;
  bool force = false;
  std::optional<std::string> device_map;
};

volatile std::sig_atomic_t job_signal = 0;

/// The first signal asks for the job to be brought back. A second of its kind ends the command.
void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { job_signal = signal; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, SIG_IGN) != SIG_IGN) ::sigaction(signal, &action, nullptr);
  }
}

std::chrono::milliseconds to_duration(double seconds, const char* flag) {
  if (!(seconds >= 0)) throw ValueError(fmt::format("{} takes seconds, not {}", flag, seconds));
  return std::chrono::milliseconds{std::llround(std::ceil(std::min(seconds, 1e9) * 1e3))};
}

std::vector<int> pids_of(const JobFlags& flags) {
  std::vector<int> pids;
  for (const std::string& word : flags.pids) {
    const char* end = word.data() + word.size();
    const auto parsed = std::from_chars(word.data(), end, pids.emplace_back());
    if (parsed.ec != std::errc{} || parsed.ptr != end) {
      throw ValueError(fmt::format("'{}' is not a pid", printable(word)));
    }
  }
  return pids;
}

checkpoint::JobOptions job_options(const JobFlags& flags) {
  checkpoint::JobOptions options{
      .tree = flags.tree,
      .timeout = to_duration(flags.timeout, "--timeout"),
      .transfer_timeout = to_duration(flags.transfer_timeout, "--transfer-timeout")};
  options.allow_sharing = flags.force;
  options.check_interrupt = [] {
    if (job_signal != 0) throw std::runtime_error("interrupted");
  };
  if (::isatty(STDERR_FILENO) != 0) {
    options.on_progress = [](const Target& target, std::string_view step) {
      if (step == "wait") return fmt::print(stderr, "waiting for room\n");
      fmt::print(stderr, "{} {} ({})...\n", step, target.pid, printable(target.name));
    };
  }
  return options;
}

std::uint64_t total_bytes(const Targets& targets) {
  std::uint64_t bytes = 0;
  for (const Target& target : targets) bytes += target.bytes();
  return bytes;
}

Json targets_as_json(const Targets& targets) {
  Json list = Json::array();
  for (const Target& target : targets) {
    Json gpus = Json::object();
    for (const auto& [gpu, bytes] : target.footprint) gpus[gpu.str()] = bytes;
    list.push_back({{"pid", target.pid},
                    {"name", target.name},
                    {"state", to_string(target.state)},
                    {"footprint", gpus},
                    {"remark", target.remark}});
  }
  return {{"targets", list}, {"bytes", total_bytes(targets)}};
}

void print_targets(const Targets& targets, const char* outcome) {
  const auto mib = [](std::uint64_t bytes) { return fmt::format("{:.0f} MiB", bytes / 1048576.0); };
  fmt::print("{:>8}  {:<15}  {:<12}  {:>10}\n", "PID", "NAME", "STATE", "GPU MEMORY");
  for (const Target& target : targets) {
    fmt::print("{:>8}  {:<15}  {:<12}  {:>10}{}{}\n", target.pid, printable(target.name),
               to_string(target.state), target.footprint.empty() ? "-" : mib(target.bytes()),
               target.remark.empty() ? "" : "  ", printable(target.remark));
  }
  if (outcome && total_bytes(targets) > 0)
    fmt::print("{} {}\n", mib(total_bytes(targets)), outcome);
}

/// Runs a verb and prints its result. `outcome` says what became of the memory.
template <class Verb>
int run_on_job(const JobFlags& flags, const char* outcome, Verb verb) {
  catch_stop_signals();
  Targets targets;
  std::optional<std::string> failure;
  try {
    targets = verb(pids_of(flags), job_options(flags));
  } catch (const checkpoint::JobError& error) {
    targets = error.targets();
    failure = error.what();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  if (failure) fmt::print(stderr, "cupola: {}\n", *failure);
  if (flags.json) {
    Json report = targets_as_json(targets);
    if (failure) report["error"] = *failure;
    print_json(report);
  } else if (!failure) {
    print_targets(targets, outcome);
  }

  const auto is_astray = [](const Target& target) {
    return target.state > checkpoint::State::Failed;
  };
  if (!failure && std::ranges::none_of(targets, is_astray)) return 0;
  // A call may still hang in the driver, whose exit handlers would wait for it.
  std::fflush(stdout);
  ::_exit(job_signal != 0 ? kExitBySignal + job_signal : kExitFailure);
}

int suspend_job(const JobFlags& flags) { return run_on_job(flags, "freed", checkpoint::suspend); }

int resume_job(const JobFlags& flags) {
  return run_on_job(flags, "restored", [&](const auto& pids, const auto& options) {
    return checkpoint::resume(
        pids, options,
        {to_duration(flags.wait, "--wait"), flags.force, parse_device_map(flags.device_map)});
  });
}

int show_job(const JobFlags& flags) { return run_on_job(flags, nullptr, checkpoint::status); }

}  // namespace

void add_job_commands(const Command& cupola) {
  const auto flags = std::make_shared<JobFlags>();
  const auto add = [&](const char* name, const char* description, int (*action)(const JobFlags&)) {
    const Command command = cupola.subcommand(name, description);
    command.required("pid", flags->pids, "The processes")
        .flag("--tree", flags->tree, "Add their descendants, passing over those without CUDA")
        .option("--timeout", flags->timeout, "Seconds for a process to answer or lock (30)")
        .flag("--json", flags->json, "Print JSON")
        .run(flags, action);
    return command;
  };
  const char* transfer_help = "Seconds for one process's memory to move (600)";
  add("suspend", "Take processes off their GPUs", suspend_job)
      .option("--transfer-timeout", flags->transfer_timeout, transfer_help)
      .flag("--force", flags->force,
            "Go on though a process seems to share GPU memory, which risks it");
  add("resume", "Bring suspended processes back", resume_job)
      .option("--transfer-timeout", flags->transfer_timeout, transfer_help)
      .option("--wait", flags->wait, "Seconds to wait for room before refusing; may be inf")
      .flag("--force", flags->force, "Skip the check for room, which risks the job")
      .option("--device-map", flags->device_map, "OLD=NEW,... by UUID; other GPUs stay");
  add("status", "Show whether processes are suspended", show_job);
}

}  // namespace cupola::cli
