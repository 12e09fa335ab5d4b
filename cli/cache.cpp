#include <cupola/code/program_cache.hpp>

#include "commands.hpp"
#include "json.hpp"

namespace cupola::cli {
namespace {

struct CacheOptions {
  bool json = false;
};

int cache_info(const CacheOptions& options) {
  FileStreamProgramCache cache;
  if (options.json) {
    print_json(
        {{"folder", cache.folder()}, {"entries", cache.size()}, {"bytes", cache.size_bytes()}});
  } else {
    fmt::print("{}: {} entries, {} bytes\n", cache.folder().native(), cache.size(),
               cache.size_bytes());
  }
  return 0;
}

}  // namespace

void add_cache(const Command& cupola) {
  const auto options = std::make_shared<CacheOptions>();
  const Command cache = cupola.subcommand("cache", "Look at or empty the cache of compiled code");
  cache.subcommand("info", "Show its folder and size")
      .flag("--json", options->json, "Print JSON")
      .run(options, cache_info);
  cache.subcommand("clear", "Remove every entry").run([] {
    FileStreamProgramCache{}.clear();
    return 0;
  });
}

}  // namespace cupola::cli
