#pragma once

#include <string>
#include <vector>

#include <cupola/code/options.hpp>

namespace cupola::detail {

/// `arch`, or the current device's if that is empty.
std::string arch_or_current(const std::string& arch);

/// As sm_90a and sm_100f are: code for them runs on no later GPU.
bool is_specific_arch(std::string_view arch);

/// What to add to an error if the assembler's log shows that the code needs such a target.
std::string advice_on_target(std::string_view log);

/// Moves the `extra_flags` that Cupola must know of, such as -I, to the options for them.
void hoist_known_flags(ProgramOptions& options);

/// Whether cubins must carry their PTX, as the simulator needs. Line information does that.
bool should_embed_ptx();

std::vector<const char*> c_strings(const std::vector<std::string>& texts);

}  // namespace cupola::detail
