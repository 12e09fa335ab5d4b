#pragma once

#include <string_view>
#include <vector>

#include <cupola/tuning/tune.hpp>

namespace cupola::cli {

/// Evaluates integer expressions, separated by commas, over a variant's values. They have C's
/// arithmetic, comparisons and logic, and `cdiv(a, b)`, which rounds up. Throws `ValueError`.
std::vector<std::int64_t> evaluate(std::string_view text, const Variant& variant);

}  // namespace cupola::cli
