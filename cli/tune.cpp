#include <algorithm>
#include <charconv>

#include <fmt/core.h>
#include <cupola/core/file.hpp>
#include <cupola/tuning.hpp>

#include "commands.hpp"
#include "expression.hpp"
#include "operands.hpp"
#include "outputs.hpp"
#include "source_options.hpp"

namespace cupola::cli {
namespace {

struct TuneCommand {
  std::string file;
  std::vector<std::string> operands;
  std::string kernel;
  std::vector<std::string> values;
  std::vector<std::string> macros;
  std::string grid;
  std::string block;
  std::string shared_memory = "0";
  std::vector<std::string> constraints;
  std::vector<std::string> expectations;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<std::string> key;
  std::string plot;
  int device = 0;
  bool cold_cache = false;
  bool json = false;
  SourceOptions source;
};

std::pair<std::string, std::string_view> split_assignment(std::string_view text, const char* form) {
  const std::size_t equals = text.find('=');
  if (equals == text.npos) throw ValueError(fmt::format("'{}' is not like {}", text, form));
  return {std::string{text.substr(0, equals)}, text.substr(equals + 1)};
}

std::vector<TuneParameter> parse_parameters(const std::vector<std::string>& texts) {
  std::vector<TuneParameter> parameters;
  for (const std::string& text : texts) {
    const auto [name, list] = split_assignment(text, "TILE=16,32,64");
    TuneParameter& parameter = parameters.emplace_back(TuneParameter{name, {}});
    for (std::size_t start = 0; start < list.size();) {
      const std::string_view word = list.substr(start, list.find(',', start) - start);
      std::int64_t number = 0;
      const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
      parameter.values.push_back(error == std::errc{} && end == word.end()
                                     ? TuneValue{number}
                                     : TuneValue{std::string{word}});
      start += word.size() + 1;
    }
  }
  return parameters;
}

Dim3 dims_for(const std::string& text, const Variant& variant) {
  std::vector<std::int64_t> sizes = evaluate(text, variant);
  if (sizes.size() > 3 ||
      std::ranges::any_of(sizes, [](auto size) { return size < 0 || size > UINT32_MAX; })) {
    throw ValueError(fmt::format("'{}' gives no size for {}", text, variant.describe()));
  }
  sizes.resize(3, 1);
  return Dim3(sizes[0], sizes[1], sizes[2]);
}

/// Has the reference copy each expected array into its argument.
void expect_files(TuneOptions& options, const TuneCommand& command,
                  const std::vector<Argument>& arguments, const Stream& stream) {
  std::vector<std::pair<Buffer, NpyArray>> expected;
  for (const std::string& text : command.expectations) {
    const auto [number, path] = split_assignment(text, "3=expected.npy");
    const auto position = static_cast<std::size_t>(evaluate(number, {}).at(0) - 1);
    if (position >= arguments.size() || arguments[position].kind != Argument::Kind::Buffer) {
      throw ValueError(fmt::format("--expect {}: argument {} is no array", text, number));
    }
    require_other_file(command.plot, path);
    const auto& [buffer, array] = expected.emplace_back(
        *static_cast<const Buffer*>(arguments[position].data), load_npy(path));
    if (array.dtype != arguments[position].dtype || array.data.size() != buffer.size()) {
      throw ValueError(
          fmt::format("{} does not have the type and size of argument {}", path, number));
    }
    options.checked.push_back(position);
  }
  if (expected.empty()) return;
  options.reference = [expected = std::move(expected), stream] {
    for (const auto& [buffer, array] : expected)
      buffer.copy_from(std::as_bytes(std::span{array.data}), stream);
  };
}

int tune_file(const TuneCommand& command) {
  std::vector<Operand> operands(command.operands.begin(), command.operands.end());
  require_distinct_outputs(operands, command.file);
  require_other_file(command.plot, command.file);
  require_not_an_input(command.plot, operands);
  std::optional<StagedFile> plot;
  if (!command.plot.empty()) plot.emplace(command.plot);

  const Device device{command.device};
  device.set_current();
  const Stream stream{device};
  std::vector<Argument> arguments;
  for (Operand& operand : operands) {
    operand.upload(stream);
    arguments.push_back(operand.argument(true));
  }
  TuneOptions options{.values = parse_parameters(command.values),
                      .macros = parse_parameters(command.macros),
                      .config =
                          [&](const Variant& variant) {
                            return LaunchConfig{
                                .grid = dims_for(command.grid, variant),
                                .block = dims_for(command.block, variant),
                                .shmem_size = dims_for(command.shared_memory, variant).x};
                          },
                      .constraint =
                          [&](const Variant& variant) {
                            return std::ranges::all_of(command.constraints, [&](auto& text) {
                              return std::ranges::count(evaluate(text, variant), 0) == 0;
                            });
                          },
                      .rtol = command.rtol,
                      .atol = command.atol,
                      .cold_cache = command.cold_cache,
                      .key = command.key,
                      .module = command.source.resolved()};
  expect_files(options, command, arguments, stream);

  const TuneResult result =
      tune(Program::from_file(command.file), command.kernel, {arguments}, stream, options);
  launch(stream, result.config, result.kernel, Arguments{arguments});
  save_outputs(operands, stream);
  if (plot) {
    plot->append(result.plot());
    plot->commit();
  }
  fmt::print("{}", command.json ? result.json() + '\n' : result.table());
  return 0;
}

}  // namespace

void add_tune(const Command& cupola) {
  const auto options = std::make_shared<TuneCommand>();
  const Command command =
      cupola.subcommand("tune", "Find the fastest variant of a kernel whose results are right");
  command.required("file", options->file, "CUDA C++")
      .option("arg", options->operands, "The kernel's arguments: arrays and numbers")
      .required("-k,--kernel", options->kernel,
                "Its name, with any values in braces: 'gemm<{TILE}>'")
      .option("--value", options->values, "A parameter of the name or the shape: TILE=16,32")
      .option("--macro", options->macros, "The same, but also defined as a macro")
      .required("--grid", options->grid, "Blocks, as expressions: 'cdiv(1000, TILE), 4'")
      .required("--block", options->block, "Threads in each block, as expressions")
      .option("--shared-memory", options->shared_memory, "Dynamic shared memory, as an expression")
      .option("--where", options->constraints, "A constraint: 'TILE * TILE <= 1024'")
      .option("--expect", options->expectations,
              "What an argument must hold afterwards: 3=c.npy. Without it, all variants must agree")
      .option("--rtol", options->rtol, "The relative error allowed; by default it suits the type")
      .option("--atol", options->atol, "The absolute error allowed")
      .flag("--cold-cache", options->cold_cache, "Time with an empty L2 cache")
      .option("--key", options->key, "What the winner is remembered by; by default the sizes")
      .option("--plot", options->plot, "An SVG file to draw the fastest variants in")
      .option("--device", options->device, "CUDA's ordinal of the GPU")
      .flag("--json", options->json, "Print JSON")
      .footer(kOperandHelp);
  options->source.add_to(command);
  command.run(options, tune_file);
}

}  // namespace cupola::cli
