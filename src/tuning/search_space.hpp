#pragma once

#include <cupola/tuning/tune.hpp>

namespace cupola::detail {

std::string to_text(const TuneValue& value);

/// The variants that meet the constraint, grouped by the code that they need.
struct SearchSpace {
  struct Unit {
    /// With the variant's values filled in.
    std::string kernel;
    std::vector<std::string> macros;
    std::vector<Variant> variants{};
  };

  SearchSpace(std::string_view kernel, const TuneOptions& options);

  std::vector<Unit> units;
  std::size_t variant_count = 0;
};

}  // namespace cupola::detail
