#pragma once

#include <string>
#include <vector>

#include <cupola/code/program.hpp>

#include "command.hpp"

namespace cupola::cli {

/// How `run` and `compile` turn a source file into code.
struct SourceOptions {
  void add_to(const Command& command);
  /// Through the user's cache. The compiler's warnings go to stderr.
  ObjectCode compile(const std::string& file, const std::string& arch,
                     CompileRequest request) const;

  ProgramOptions options;
  bool fast_math = false;
  bool line_info = false;
  bool relocatable = false;
  bool no_cache = false;
};

}  // namespace cupola::cli
