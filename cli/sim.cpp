#include <unistd.h>

#include <cerrno>
#include <cstring>

#include <fmt/core.h>
#include <cupola/core/error.hpp>
#include <cupola/core/simulator.hpp>

#include "commands.hpp"

namespace cupola::cli {

int run_on_simulator(char** command) {
  try {
    simulator::enable_for_children();
  } catch (const Error& error) {
    fmt::print(stderr, "cupola: {}\n", error.what());
    return kExitFailure;
  }
  execvp(command[0], command);
  const int reason = errno;
  fmt::print(stderr, "cupola: cannot run {}: {}\n", command[0], std::strerror(reason));
  return reason == ENOENT ? 127 : 126;  // As a shell does.
}

void add_sim(const Command& cupola) {
  cupola.subcommand("sim", "Run a command, and all that it starts, on the simulator")
      .footer("Example: cupola sim pytest -x tests")
      .run([] {
        fmt::print(stderr, "usage: cupola sim COMMAND [ARG...]\n");
        return kExitUsage;
      });
}

}  // namespace cupola::cli
