#include "source_options.hpp"

namespace cupola::cli {

void SourceOptions::add_to(const Command& command) {
  command.option("-I,--include-path", options.include_path, "A folder to search for headers")
      .option("-D,--define", options.define_macro, "A macro, as NAME or NAME=VALUE")
      .option("--std", options.std, "The language level, such as c++20")
      .option("--compiler", options.compiler,
              "nvrtc or nvcc; by default nvcc takes over where NVRTC cannot")
      .option("--flag", options.extra_flags,
              "Any other flag of the compiler's, as --flag=-Xptxas=-v")
      .flag("--fast-math", fast_math, "Trade accuracy for speed")
      .flag("--lineinfo", line_info, "Add line numbers for profilers")
      .flag("--no-cache", no_cache, "Neither read nor write the cache");
}

ModuleOptions SourceOptions::resolved() const {
  ModuleOptions all{.compile = options,
                    .cache = no_cache ? nullptr : default_cache(),
                    .uses_precompiled_headers = !no_cache};
  if (fast_math) all.compile.use_fast_math = true;
  if (line_info) all.compile.lineinfo = true;
  return all;
}

}  // namespace cupola::cli
