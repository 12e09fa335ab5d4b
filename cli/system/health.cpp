#include <algorithm>

#include <cupola/core/text.hpp>
#include <cupola/system/monitor.hpp>

#include "commands.hpp"
#include "json.hpp"
#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

using system::Health;
using system::Verdict;

struct HealthOptions {
  std::optional<std::string> ids;
  std::optional<double> timeout;
  std::optional<int> expected;
  bool json = false;
  bool strict = false;
};

Json health_json(const Health& gpu) {
  Json findings = Json::array();
  for (const auto& [check, verdict, reason, action] : gpu.findings) {
    findings.push_back(
        {{"check", check}, {"verdict", name_of(verdict)}, {"reason", reason}, {"action", action}});
  }
  return {{"index", or_null(gpu.index)},
          {"uuid", or_null(gpu.uuid)},
          {"verdict", name_of(gpu.verdict)},
          {"findings", findings}};
}

void print_health(const Health& gpu) {
  fmt::print("GPU {}  {}{}\n", *gpu.index, name_of(gpu.verdict),
             gpu.uuid ? "  " + printable(*gpu.uuid) : "");
  for (const system::Finding& finding : gpu.findings) {
    fmt::print("  {}: {}\n    {}\n", name_of(finding.verdict), printable(finding.reason),
               finding.action);
  }
}

int check_health(const HealthOptions& options) {
  system::MonitorOptions wanted{chosen_gpus(options.ids)};
  if (options.timeout) wanted.timeout = to_milliseconds(*options.timeout, "--timeout");
  const std::vector<Health> gpus = system::Monitor{wanted}.health();
  if (options.json) {
    Json report{{"time", unix_seconds(std::chrono::system_clock::now())},
                {"devices", Json::array()}};
    for (const Health& gpu : gpus) report["devices"].push_back(health_json(gpu));
    print_json(report);
  } else {
    std::ranges::for_each(gpus, print_health);
  }

  // A GPU that is missing at boot is not counted at all, so only the caller can tell.
  const auto checked =
      std::ssize(gpus) - std::ranges::count(gpus, Verdict::Unknown, &Health::verdict);
  if (const int least = options.expected.value_or(1); checked < least) {
    fmt::print(stderr, "cupola: {} of the expected {} GPUs could be checked\n", checked, least);
    return kExitFailure;
  }
  const Verdict failing = options.strict ? Verdict::Unknown : Verdict::Critical;
  return std::ranges::max(gpus, {}, &Health::verdict).verdict >= failing ? kExitFailure : 0;
}

}  // namespace

void add_health(const Command& cupola) {
  const auto options = std::make_shared<HealthOptions>();
  cupola.subcommand("health", "Give a verdict on each GPU, with reasons and what to do")
      .option("-i,--id", options->ids, kIdHelp)
      .flag("--json", options->json, "Print one line of JSON")
      .flag("--strict", options->strict, "Fail unless every GPU is healthy")
      .option("--expect", options->expected, "Fail if there are fewer GPUs than this (1)")
      .option("--timeout", options->timeout, kTimeoutHelp)
      .footer("Exits with 1 if a GPU is critical, or if none can be checked.")
      .run(options, check_health);
}

}  // namespace cupola::cli
