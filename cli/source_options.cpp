#include "source_options.hpp"

#include <fmt/core.h>
#include <cupola/code/program_cache.hpp>
#include <cupola/core/error.hpp>

namespace cupola::cli {
namespace {

constexpr std::size_t kCacheLimit = std::size_t{1} << 30;

std::unique_ptr<ProgramCache> users_cache() {
  try {
    return std::make_unique<FileStreamProgramCache>(FileStreamProgramCache::default_folder(),
                                                    ProgramCacheOptions{kCacheLimit});
  } catch (const UnavailableError&) {
    return nullptr;
  }
}

}  // namespace

void SourceOptions::add_to(const Command& command) {
  command.option("-I,--include-path", options.include_path, "A folder to search for headers")
      .option("-D,--define", options.define_macro, "A macro, as NAME or NAME=VALUE")
      .option("--std", options.std, "The language level, such as c++20")
      .flag("--fast-math", fast_math, "Trade accuracy for speed")
      .flag("--lineinfo", line_info, "Add line numbers for profilers")
      .flag("--no-cache", no_cache, "Neither read nor write the cache");
}

ObjectCode SourceOptions::compile(const std::string& file, const std::string& arch,
                                  CompileRequest request) const {
  ProgramOptions all = options;
  all.arch = arch;
  all.use_fast_math = fast_math;
  all.lineinfo = line_info;
  if (relocatable) all.relocatable_device_code = true;
  const auto cache = no_cache ? nullptr : users_cache();
  request.cache = cache.get();

  const SourceType type = file.ends_with(".ptx") ? SourceType::Ptx : SourceType::Cxx;
  ObjectCode code = Program::from_file(file, type).compile(all, request);
  fmt::print(stderr, "{}", code.log());
  return code;
}

}  // namespace cupola::cli
