#pragma once

// Finds accesses to the gaps between local variables, which load/local_depot.hpp leaves.

#include "ptx/exec/memory.hpp"
#include "ptx/exec/warp.hpp"

namespace cupola::sim::ptx {

/// What is read from a gap is undefined, but no fault yet: the compiler widens and hoists loads.
void check_local_load(Warp& warp, const Instruction& instruction, const Reach& reach);
/// Throws Trap.
void check_local_store(Warp& warp, const Instruction& instruction, const Reach& reach);

}  // namespace cupola::sim::ptx
