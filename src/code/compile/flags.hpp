#pragma once

#include <string>
#include <vector>

#include <cupola/code/options.hpp>

namespace cupola::detail {

/// `arch`, or the current device's if that is empty.
std::string arch_or_current(const std::string& arch);

/// Whether cubins must carry their PTX, as the simulator needs. Line information does that.
bool should_embed_ptx();

std::vector<const char*> c_strings(const std::vector<std::string>& texts);

}  // namespace cupola::detail
