#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace cupola::cli {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

/// A command's place on the command line. It hides CLI11, which is slow to compile.
class Command {
 public:
  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(const std::string& name, const std::string& description) const;

  /// A name with no leading dash is positional. `T` is `std::string`, `int`, `double`, an optional
  /// of one of those, or a vector of strings.
  template <class T>
  const Command& option(const std::string& name, T& value, const std::string& help) const;
  template <class T>
  const Command& required(const std::string& name, T& value, const std::string& help) const;
  const Command& flag(const std::string& name, bool& value, const std::string& help) const;
  /// Collects the words that are no option of the command, instead of refusing them.
  const Command& leftovers(std::vector<std::string>& words) const;
  const Command& footer(const std::string& text) const;

  /// What the command does; the result is the exit status. `options` is kept until then.
  template <class Options>
  void run(std::shared_ptr<Options> options, int (*action)(const Options&)) const {
    run([options, action] { return action(*options); });
  }
  void run(std::function<int()> action) const;

 private:
  CLI::App* app_;
};

/// Parses the command line, runs the command, and reports whatever it throws.
int run_command_line(const std::vector<std::string>& words, void (*add_commands)(const Command&));

}  // namespace cupola::cli
