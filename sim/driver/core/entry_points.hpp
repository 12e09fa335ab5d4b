#pragma once

#include <string_view>

namespace cupola::sim {

/// Whether the simulator has a function with this plain name.
bool has_entry_point(std::string_view name);

/// A function that fails by that name; null if CUDA has none such.
void* unsimulated_entry_point(std::string_view name);

}  // namespace cupola::sim
