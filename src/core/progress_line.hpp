#pragma once

#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string>

namespace cupola::detail {

/// One line on stderr, erased at the end. By default it is shown only on a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(std::optional<bool> is_shown)
      : is_shown_(is_shown.value_or(isatty(STDERR_FILENO) != 0)) {}
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() { show(""); }

  void show(const std::string& text) const {
    if (is_shown_) std::fprintf(stderr, "\r%s\033[K", text.c_str());
  }

 private:
  bool is_shown_;
};

}  // namespace cupola::detail
