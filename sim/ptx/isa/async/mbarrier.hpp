#pragma once

#include <cstdint>

#include "ptx/exec/block.hpp"

namespace cupola::sim::ptx {

/// A barrier object in the shared memory of some block of the cluster. Its whole state is in its
/// 8 bytes, so that a kernel may overwrite it as it may on a GPU.
class Mbarrier {
 public:
  /// Throws Trap unless `address` is in shared memory.
  Mbarrier(Warp& warp, unsigned lane, Space space, uint64_t address);

  /// The one at the same place in another block.
  Mbarrier in(Block& other) const;
  Block& block() const { return *block_; }

  void initialize(uint32_t count) const;
  /// Returns the state before, which names the phase.
  uint64_t arrive(uint32_t count, bool drops_out = false) const;
  void expect_arrival() const;
  /// Negative for bytes that have come.
  void expect_bytes(int64_t bytes) const;
  /// Whether the phase of this parity is over. Asking is what lets deferred work land.
  bool has_completed(bool parity) const;
  /// Holds `land` back until a thread waits on this barrier.
  void defer(Landing land) const { block_->defer(offset_, std::move(land)); }

  struct State {
    uint64_t pending : 21;
    uint64_t expected : 21;
    int64_t bytes : 21;
    uint64_t phase : 1;
  };

 private:
  State load() const;
  /// Starts the next phase if this one is complete.
  void store(State state) const;

  Block* block_;
  uint32_t offset_;
  unsigned lane_;
};

}  // namespace cupola::sim::ptx
