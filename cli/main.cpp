#include <string_view>

#include "commands.hpp"

int main(int count, char** words) {
  using namespace cupola::cli;
  // What follows "sim" is another program's command line, which is not ours to parse.
  if (count > 2 && std::string_view{words[1]} == "sim") {
    if (words[2][0] != '-') return run_on_simulator(words + 2);
    if (count > 3 && std::string_view{words[2]} == "--") return run_on_simulator(words + 3);
  }
  std::vector<std::string> line{words, words + count};
  if (count > 1 && line[1] == "query") line = respell_query({words, words + count});
  return run_command_line(line, [](const Command& cupola) {
    add_run(cupola);
    add_tune(cupola);
    add_compile(cupola);
    add_inspect(cupola);
    add_job_commands(cupola);
    add_checkpoint(cupola);
    add_cache(cupola);
    add_graph(cupola);
    add_devices(cupola);
    add_query(cupola);
    add_health(cupola);
    add_metrics(cupola);
    add_events(cupola);
    add_doctor(cupola);
    add_sim(cupola);
  });
}
