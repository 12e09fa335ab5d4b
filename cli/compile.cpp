#include <fmt/core.h>
#include <cupola/core/file.hpp>

#include "commands.hpp"
#include "outputs.hpp"
#include "source_options.hpp"

namespace cupola::cli {
namespace {

struct CompileOptions {
  std::string file;
  std::string output;
  std::string arch;
  std::string target;
  bool relocatable = false;
  std::vector<std::string> name_expressions;
  SourceOptions source;
};

/// The kind of bare code that a file's name promises to other tools.
std::optional<CodeType> type_named_by(const std::string& path) {
  for (const CodeType type : {CodeType::Cubin, CodeType::Ptx, CodeType::LtoIr, CodeType::Fatbin}) {
    if (path.ends_with('.' + std::string{to_string(type)})) return type;
  }
  return std::nullopt;
}

int compile(const CompileOptions& options) {
  require_other_file(options.output, options.file);
  const std::optional<CodeType> bare = type_named_by(options.output);
  const CodeType target =
      options.target.empty() ? bare.value_or(CodeType::Cubin) : parse_code_type(options.target);
  if (bare && bare != target) {
    throw ValueError(fmt::format("{} cannot hold the target {}: name it FILE.{} or FILE.cupola",
                                 options.output, options.target, options.target));
  }

  auto [all, instantiate, cache, uses_precompiled_headers] = options.source.resolved();
  const SourceType type = options.file.ends_with(".ptx") ? SourceType::Ptx : SourceType::Cxx;
  all.arch = options.arch;
  if (options.relocatable) all.relocatable_device_code = true;
  if (all.compiler.empty() && type == SourceType::Cxx) all.compiler = "auto";
  const ObjectCode code =
      Program::from_file(options.file, type)
          .compile(all, {target, options.name_expressions, cache.get(), uses_precompiled_headers});
  fmt::print(stderr, "{}", code.log());
  write_file(options.output, bare ? std::string{code.code()} : code.serialize());
  return 0;
}

}  // namespace

void add_compile(const Command& cupola) {
  const auto options = std::make_shared<CompileOptions>();
  const Command command =
      cupola.subcommand("compile", "Compile a source file to a code file, a cubin or PTX");
  command.required("file", options->file, "CUDA C++, or PTX if its name ends in .ptx")
      .required("-o,--output", options->output,
                "FILE.cubin, FILE.ptx or FILE.ltoir for bare code; any other name for a code file")
      .option("--arch", options->arch, "The target, such as sm_90; by default the first GPU's")
      .option("--name-expression", options->name_expressions, "A template to instantiate")
      .option("--target", options->target, "cubin, ptx or ltoir; by default as the output is named")
      .flag("--relocatable", options->relocatable, "Make code that can be linked");
  options->source.add_to(command);
  command.run(options, compile);
}

}  // namespace cupola::cli
