#pragma once

#include <span>
#include <vector>

#include "ptx/isa/async/mbarrier.hpp"
#include "ptx/isa/decoder.hpp"

namespace cupola::sim::ptx {

/// Other blocks may be using global memory, so these move it with relaxed atomics.
void read_bytes(std::byte* to, const std::byte* global, size_t size);
void write_bytes(std::byte* global, const std::byte* from, size_t size);

/// Has `bytes` appear at `destination`, a shared address, once a thread waits on `barrier`. With
/// `ranks`, they go to the same place in each of those blocks instead.
void deliver(Warp& warp, unsigned lane, uint64_t destination, std::vector<std::byte> bytes,
             uint64_t barrier, uint16_t ranks);

/// How a bulk copy ends: with `.mbarrier::complete_tx::bytes`, or else in a `.bulk_group`.
bool take_completion(Decoder& decoder);

}  // namespace cupola::sim::ptx
