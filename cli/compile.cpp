#include <cupola/core/error.hpp>

#include "commands.hpp"
#include "source_options.hpp"

namespace cupola::cli {
namespace {

struct CompileOptions {
  std::string file;
  std::string output;
  std::string arch;
  std::string target = "cubin";
  std::vector<std::string> name_expressions;
  SourceOptions source;
};

int compile(const CompileOptions& options) {
  std::error_code either_is_absent;
  if (std::filesystem::equivalent(options.file, options.output, either_is_absent)) {
    throw ValueError("the output would replace the source file " + options.file);
  }
  const CompileRequest request{parse_code_type(options.target), options.name_expressions};
  options.source.compile(options.file, options.arch, request).save(options.output);
  return 0;
}

}  // namespace

void add_compile(const Command& cupola) {
  const auto options = std::make_shared<CompileOptions>();
  const Command command = cupola.subcommand("compile", "Compile a source file to a code file");
  command.required("file", options->file, "CUDA C++, or PTX if its name ends in .ptx")
      .required("-o,--output", options->output, "The code file to write, such as FILE.cupola")
      .option("--arch", options->arch, "The target, such as sm_90; by default the first GPU's")
      .option("--name-expression", options->name_expressions, "A template to instantiate")
      .option("--target", options->target, "cubin (the default), ptx or ltoir")
      .flag("--relocatable", options->source.relocatable, "Make code that can be linked");
  options->source.add_to(command);
  command.run(options, compile);
}

}  // namespace cupola::cli
