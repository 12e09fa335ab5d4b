#include <cstdio>
#include <cstring>
#include <utility>

#include <fmt/core.h>
#include <cupola/core/text.hpp>

#include "commands.hpp"
#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

/// nvidia-smi's status for a failure that has no number of its own.
constexpr int kExitOther = 255;

struct QueryOptions {
  /// The fields that were given with each table's option.
  std::map<std::string, std::optional<std::string>> tables;
  std::optional<std::string> ids, file;
  std::string format = "csv";
  std::optional<double> loop_seconds, loop_ms;
  std::optional<int> count;
  bool lists_fields = false;
  std::vector<std::string> unknown;
};

constexpr std::pair<const char*, const char*> kQueryTables[] = {
    {"gpu", "Fields, with commas between: a line for each GPU"},
    {"compute-apps", "Likewise, a line for each compute process"},
    {"remapped-rows", "Likewise, a line for each GPU's remapped memory rows"},
    {"retired-pages", "Likewise, a line for each retired memory page"}};

void print_fields() {
  for (const auto& [table, help] : kQueryTables) {
    fmt::print("--query-{}:\n", table);
    for (const auto& [names, description] : system::smi_fields(system::smi_table(table))) {
      std::string line = names.front();
      for (const std::string& alias : std::span{names}.subspan(1)) line += " or " + alias;
      fmt::print("  {:<48}  {}\n", line, description);
    }
    fmt::print("\n");
  }
  fmt::print("--query-gpu, in NVML's own units:\n");
  for (const system::QueryInfo& info : system::queries()) {
    fmt::print("  {:<48}  {}\n", info.name, info.description);
  }
}

system::SmiQuery chosen_query(const QueryOptions& options, bool with_units) {
  std::vector<system::SmiQuery> queries;
  for (const auto& [table, fields] : options.tables) {
    if (fields) queries.emplace_back(*fields, system::smi_table(table), with_units);
  }
  if (queries.size() == 1) return queries.front();
  throw ValueError(
      "give one of --query-gpu, --query-compute-apps, --query-remapped-rows and "
      "--query-retired-pages");
}

int print_samples(const QueryOptions& options) {
  bool has_header = true;
  bool has_units = true;
  for (const std::string& word : system::split_list(options.format)) {
    has_header &= word != "noheader";
    has_units &= word != "nounits";
    if (word != "csv" && word != "noheader" && word != "nounits") {
      throw ValueError(
          fmt::format("--format is csv[,noheader][,nounits], which has no '{}'", printable(word)));
    }
  }
  const system::SmiQuery query = chosen_query(options, has_units);
  const auto seconds = options.loop_ms ? *options.loop_ms / 1000 : options.loop_seconds;
  if (seconds && *seconds <= 0) throw ValueError("the time between samples must be above 0");
  const auto interval = to_duration(seconds.value_or(0), "--loop");
  const auto indices = chosen_gpus(options.ids);

  return repeat(interval, seconds ? options.count : 1, [&, is_first = true]() mutable {
    const system::SmiSample sample = query.read(indices);
    // Only now, so that a mistake or a missing driver leaves an old log as it was.
    if (std::exchange(is_first, false)) {
      if (options.file && std::freopen(options.file->c_str(), "w", stdout) == nullptr) {
        throw FileError(fmt::format("cannot write {}: {}", *options.file, std::strerror(errno)));
      }
      if (has_header) fmt::print("{}", system::csv_line(query.headings()));
    }
    for (const auto& error : sample.errors) fmt::print(stderr, "cupola: {}\n", error.what());
    for (const auto& row : sample.rows) fmt::print("{}", system::csv_line(row));
    return sample.exit_status;
  });
}

int run_query(const QueryOptions& options) {
  const auto failure = [](const std::string& message, int status) {
    fmt::print(stderr, "cupola: {}\n", printable(message));
    return status;
  };
  if (!options.unknown.empty()) {
    return failure(fmt::format("'{}' is not an option; `cupola query --help` lists them",
                               options.unknown.front()),
                   kExitOther);
  }
  if (options.lists_fields) {
    print_fields();
    return 0;
  }
  try {
    return print_samples(options);
  } catch (const system::NvmlError& error) {
    return failure(error.what(), smi_exit_status(error.status()));
  } catch (const ValueError& error) {
    return failure(error.what(), kExitUsage);
  } catch (const std::runtime_error& error) {
    return failure(error.what(), kExitOther);
  }
}

}  // namespace

std::vector<std::string> respell_query(std::span<char*> words) {
  std::vector<std::string> respelled;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    respelled.emplace_back(word == "-lms" ? "--loop-ms" : word);
    const bool is_bare = i + 1 == words.size() || words[i + 1][0] == '-';
    if (is_bare && (word == "-l" || word == "--loop")) respelled.emplace_back("5");
    if (is_bare && (word == "-lms" || word == "--loop-ms")) respelled.emplace_back("100");
  }
  return respelled;
}

void add_query(const Command& cupola) {
  const auto options = std::make_shared<QueryOptions>();
  const Command query =
      cupola.subcommand("query", "Print readings as CSV, the way nvidia-smi does");
  for (const auto& [table, help] : kQueryTables) {
    query.option(fmt::format("--query-{}", table), options->tables[table], help);
  }
  query.option("--format", options->format, "csv[,noheader][,nounits]")
      .option("-i,--id", options->ids, kIdHelp)
      .option("-f,--filename", options->file, "Write to this file, replacing it")
      .option("-l,--loop", options->loop_seconds,
              "Repeat, with this many seconds between samples (5)")
      .option("--loop-ms", options->loop_ms, "Or -lms: the same in milliseconds (100)")
      .option("--count", options->count, "When repeating, stop after this many samples")
      .flag("--fields,--help-query-gpu", options->lists_fields, "List the fields")
      .leftovers(options->unknown)
      .footer(
          "Example: cupola query --query-gpu=name,memory.used --format=csv,noheader\n"
          "Exits as nvidia-smi does: 2 for a bad field, 6 for no such GPU, 15 for a lost one.")
      .run(options, run_query);
}

}  // namespace cupola::cli
