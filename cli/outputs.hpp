#pragma once

#include <filesystem>

#include <cupola/core/error.hpp>

namespace cupola::cli {

/// Throws if writing `output` would replace `input`, by whatever name or link.
inline void require_other_file(const std::filesystem::path& output,
                               const std::filesystem::path& input) {
  std::error_code either_is_absent;
  if (is_regular_file(input, either_is_absent) && equivalent(output, input, either_is_absent)) {
    throw ValueError("the output would replace the input " + input.native() +
                     ": give it another name");
  }
}

}  // namespace cupola::cli
