#include <unistd.h>

#include <fmt/core.h>
#include <cupola/core/file.hpp>
#include <cupola/system/monitor.hpp>

#include "commands.hpp"
#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

struct MetricsOptions {
  std::optional<std::string> output, ids, address;
  std::optional<double> timeout, max_age;
  bool gpm = false;
  bool dcgm_names = false;
};

int write_metrics(const MetricsOptions& options) {
  if (options.address && options.output) throw ValueError("give --listen or --output, not both");
  system::MonitorOptions wanted{chosen_gpus(options.ids), options.gpm, options.dcgm_names};
  if (options.timeout) wanted.timeout = to_milliseconds(*options.timeout, "--timeout");
  if (options.max_age) wanted.max_age = to_milliseconds(*options.max_age, "--max-age");
  if (options.address) {
    static const std::atomic<int> success = 0;
    exit_on_interruption(success);
    const system::MetricsServer server{system::Monitor{wanted}, *options.address};
    fmt::print("Serving {}\n", server.url());
    flush_output();
    for (;;) pause();
  }

  wanted.max_age = std::chrono::hours{1};  // The text and the exit status are of one reading.
  const system::Monitor monitor{wanted};
  if (options.output) {
    write_file(*options.output, monitor.metrics());
  } else {
    fmt::print("{}", monitor.metrics());
  }
  const std::vector<system::Health> gpus = monitor.health();
  for (const system::Health& gpu : gpus) {
    if (gpu.error) fmt::print(stderr, "cupola: {}\n", gpu.error->what());
  }
  return exit_status(gpus);
}

}  // namespace

void add_metrics(const Command& cupola) {
  const auto options = std::make_shared<MetricsOptions>();
  cupola.subcommand("metrics", "Print or serve readings in Prometheus's text format")
      .option("-o,--output", options->output, "Replace this file in one step, for node_exporter")
      .option("--listen", options->address,
              "Serve at PORT or HOST:PORT; the host is 127.0.0.1 unless given")
      .option("-i,--id", options->ids, kIdHelp)
      .flag("--gpm", options->gpm,
            "Add the activity of the multiprocessors, tensor cores and memory")
      .flag("--dcgm-names", options->dcgm_names,
            "Add dcgm-exporter's default counters, by its names")
      .option("--timeout", options->timeout, kTimeoutHelp)
      .option("--max-age", options->max_age, "Scrapes within this many seconds share a reading (1)")
      .footer("Exits with 15 if a GPU cannot be reached; the rest are still written.")
      .run(options, write_metrics);
}

}  // namespace cupola::cli
