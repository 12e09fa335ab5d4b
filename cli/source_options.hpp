#pragma once

#include <cupola/launch/module.hpp>

#include "command.hpp"

namespace cupola::cli {

/// How commands turn a source file into code.
struct SourceOptions {
  void add_to(const Command& command);
  ModuleOptions resolved() const;

  ProgramOptions options;
  bool fast_math = false;
  bool line_info = false;
  bool no_cache = false;
};

}  // namespace cupola::cli
