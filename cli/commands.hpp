#pragma once

#include <span>

#include "command.hpp"

namespace cupola::cli {

void add_tune(const Command& cupola);
void add_run(const Command& cupola);
void add_compile(const Command& cupola);
void add_inspect(const Command& cupola);
void add_checkpoint(const Command& cupola);
void add_job_commands(const Command& cupola);
void add_cache(const Command& cupola);
void add_graph(const Command& cupola);
void add_devices(const Command& cupola);
void add_query(const Command& cupola);
void add_health(const Command& cupola);
void add_metrics(const Command& cupola);
void add_events(const Command& cupola);
void add_doctor(const Command& cupola);
void add_sim(const Command& cupola);

/// A `cupola query` command line with nvidia-smi's `-lms`, and a loop with no time, written out.
std::vector<std::string> respell_query(std::span<char*> words);

/// Replaces this process with `command`, on the simulator. Returns only if that fails.
int run_on_simulator(char** command);

}  // namespace cupola::cli
