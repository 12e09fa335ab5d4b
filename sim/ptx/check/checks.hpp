#pragma once

// What instructions tell the checks, if those are on. Each throws Trap for a bug.

#include "ptx/exec/block.hpp"

namespace cupola::sim::ptx {

/// These come before the access.
void check_load(Warp& warp, const Instruction& instruction, const Reach& reach);
/// True if it has also done the store.
bool check_store(Warp& warp, const Instruction& instruction, const Reach& reach);

enum class AtomicUse : uint8_t { kCounter, kOtherUpdate, kReplacement };
void check_atomic(Warp& warp, const Instruction& instruction, unsigned lane, const Region& region,
                  const std::byte* memory, AtomicUse use);

/// For a write that is checked no further. It may be called with checks off.
void note_written(const Region& region, const std::byte* memory, size_t size);

/// For a flag, an atomic or a fence. They may be called with checks off.
void note_release(Warp& warp, Mask lanes);
void note_acquire(Warp& warp, Mask lanes);

/// Finds the stores that rewrite what was just loaded. It needs registers that are not yet packed.
void mark_rewrites(Function& function);

}  // namespace cupola::sim::ptx
