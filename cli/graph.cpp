#include <algorithm>

#include <fmt/core.h>
#include <cupola/core/simulator.hpp>
#include <cupola/graph.hpp>

#include "commands.hpp"
#include "operands.hpp"
#include "outputs.hpp"
#include "timing.hpp"

namespace cupola::cli {
namespace {

struct GraphOptions {
  std::string file;
  std::vector<std::string> assignments;
  std::string output;
  std::string name;
  int device = 0;
  std::optional<int> repeat;
  bool json = false;
};

/// A stored graph with the values that the command line gives its inputs.
struct GraphJob {
  explicit GraphJob(const GraphOptions& options)
      : definition(
            load_graph(options.file, {.device = Device{options.device}, .name = options.name})),
        stream(Device{options.device}) {
    const std::vector<GraphInput> inputs = definition.inputs();
    if (options.repeat.value_or(1) < 1) throw ValueError("--repeat must be at least 1");
    for (const std::string_view assignment : options.assignments) {
      const std::size_t equals = assignment.find('=');
      if (equals == assignment.npos)
        throw ValueError(fmt::format("'{}' is not NAME=VALUE", assignment));
      const std::string_view name = assignment.substr(0, equals);
      if (std::ranges::count(names, name) > 0)
        throw ValueError(fmt::format("{} is given twice", name));
      names.emplace_back(name);
      const auto input = std::ranges::find(inputs, name, &GraphInput::name);
      operands.emplace_back(assignment.substr(equals + 1),
                            input == inputs.end() ? nullptr : &*input);
    }
    for (const GraphInput& input : inputs) {
      if (!input.is_output || std::ranges::count(names, input.name) > 0) continue;
      names.push_back(input.name);
      operands.emplace_back("out:/dev/null", &input);
    }
    require_distinct_outputs(operands, options.file);
    require_other_file(options.output, options.file);
    require_not_an_input(options.output, operands);
  }

  /// Gives the arrays their first contents.
  std::vector<Binding> fresh_bindings() {
    const std::vector<GraphInput> inputs = definition.inputs();
    std::vector<Binding> bindings;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i].upload(stream);
      const auto input = std::ranges::find(inputs, names[i], &GraphInput::name);
      bindings.push_back(
          {names[i], operands[i].argument(input != inputs.end() && !input->is_buffer)});
    }
    return bindings;
  }

  GraphDefinition definition;
  Stream stream;
  std::vector<std::string> names;
  std::vector<Operand> operands;
};

int show_graph(const GraphOptions& options) {
  require_other_file(options.output, options.file);
  const std::string dot = graph_file_to_dot(options.file, options.name);
  if (options.output.empty()) {
    fmt::print("{}", dot);
  } else {
    save_picture(dot, options.output);
  }
  return 0;
}

int run_graph(const GraphOptions& options) {
  GraphJob job{options};
  const Graph graph =
      job.definition.instantiate({.auto_free_on_launch = true, .upload_stream = job.stream});
  std::vector<double> times;
  for (int i = 0; i < options.repeat.value_or(1); ++i) {
    const std::vector<Binding> bindings = job.fresh_bindings();
    times.push_back(time_on(job.stream, [&] { graph.launch(job.stream, bindings); }));
  }
  save_outputs(job.operands, job.stream);
  report_times("graph", options.file, job.stream.device(), times, options.json);
  return 0;
}

int profile_graph(const GraphOptions& options) {
  GraphJob job{options};
  const std::vector<Binding> bindings = job.fresh_bindings();
  const GraphProfile profile =
      job.definition.profile(job.stream, {bindings, options.repeat.value_or(5)});
  fmt::print("{}{}", profile.table(),
             simulator::is_enabled() ? "These are the simulator's times.\n" : "");
  if (!options.output.empty()) profile.save(options.output);
  return 0;
}

}  // namespace

void add_graph(const Command& cupola) {
  const auto options = std::make_shared<GraphOptions>();
  const Command graph = cupola.subcommand("graph", "Draw, run or profile a graph file");
  graph.subcommand("show", "Draw it. This needs no GPU")
      .required("file", options->file, "A graph file")
      .option("--graph", options->name, "Which one, if the file holds several")
      .option("-o,--output", options->output,
              "A .svg, .png or .dot file; by default DOT is printed")
      .run(options, show_graph);

  const auto with_inputs = [&](const Command& command) {
    return command.required("file", options->file, "A graph file")
        .option("input", options->assignments, "NAME=VALUE for each input: an array or a number")
        .option("--graph", options->name, "Which one, if the file holds several")
        .option("--device", options->device, "CUDA's ordinal of the GPU")
        .option("--repeat", options->repeat, "Run this many times, and give the median")
        .footer(kOperandHelp);
  };
  with_inputs(graph.subcommand("run", "Launch it on .npy files, and time it"))
      .flag("--json", options->json, "Print JSON")
      .run(options, run_graph);
  with_inputs(graph.subcommand("profile", "Time each of its nodes. No results are saved"))
      .option("-o,--output", options->output, "A trace for Perfetto (.json), or a shaded picture")
      .run(options, profile_graph);
}

}  // namespace cupola::cli
