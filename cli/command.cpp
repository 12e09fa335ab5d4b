#include "command.hpp"

#include <cstdio>

#include <CLI/CLI.hpp>
#include <cupola/core/installation.hpp>

namespace cupola::cli {
namespace {

std::function<int()> chosen_action;

template <class T>
CLI::Option* add_option(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  CLI::Option* option = app.add_option(name, value, help);
  // "-D A -D B" repeats; it must not swallow the positionals that follow.
  if (name.starts_with('-')) option->allow_extra_args(false);
  return option;
}

}  // namespace

Command Command::subcommand(const std::string& name, const std::string& description) const {
  app_->require_subcommand(1);
  return Command{*app_->add_subcommand(name, description)->require_subcommand(0)};
}

template <class T>
const Command& Command::option(const std::string& name, T& value, const std::string& help) const {
  add_option(*app_, name, value, help);
  return *this;
}

template <class T>
const Command& Command::required(const std::string& name, T& value, const std::string& help) const {
  add_option(*app_, name, value, help)->required();
  return *this;
}

#define SUPPORT(T)                                                                           \
  template const Command& Command::option(const std::string&, T&, const std::string&) const; \
  template const Command& Command::required(const std::string&, T&, const std::string&) const;
SUPPORT(std::string)
SUPPORT(int)
SUPPORT(double)
SUPPORT(std::optional<std::string>)
SUPPORT(std::optional<int>)
SUPPORT(std::optional<double>)
SUPPORT(std::vector<std::string>)
#undef SUPPORT

const Command& Command::flag(const std::string& name, bool& value, const std::string& help) const {
  app_->add_flag(name, value, help);
  return *this;
}

const Command& Command::leftovers(std::vector<std::string>& words) const {
  app_->allow_extras()->parse_complete_callback([app = app_, &words] { words = app->remaining(); });
  return *this;
}

const Command& Command::footer(const std::string& text) const {
  app_->footer(text);
  return *this;
}

void Command::run(std::function<int()> action) const {
  app_->callback([action = std::move(action)] { chosen_action = action; });
}

int run_command_line(const std::vector<std::string>& words, void (*add_commands)(const Command&)) {
  CLI::App app{"Drive NVIDIA GPUs from the command line.", "cupola"};
  app.set_version_flag("--version", std::string{"cupola "} + version());
  add_commands(Command{app});
  try {
    app.parse(std::vector<std::string>{words.rbegin(), words.rend() - 1});
    const int status = chosen_action();
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const CLI::ParseError& error) {
    if (words.size() == 1) std::fputs(app.help().c_str(), stderr);
    return words.size() > 1 && app.exit(error) == 0 ? 0 : kExitUsage;
  } catch (const std::bad_alloc&) {
    std::fputs("cupola: out of host memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cupola: %s\n", error.what());
  }
  return kExitFailure;
}

}  // namespace cupola::cli
