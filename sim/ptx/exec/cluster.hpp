#pragma once

#include <memory>
#include <vector>

#include "ptx/exec/block.hpp"

namespace cupola::sim::ptx {

/// Blocks that run together on one host thread, and can reach each other's shared memory. Without a
/// cluster size, it is one block. One object runs many clusters in turn.
class Cluster {
 public:
  Cluster(Grid& grid, MappingCache& mappings);
  Cluster(const Cluster&) = delete;

  void start(uint64_t index);
  /// Gives each block a turn.
  Block::Status run();
  uint64_t take_instruction_count();

  const Dim3& position() const { return position_; }
  size_t size() const { return blocks_.size(); }
  Block& block(size_t rank) { return *blocks_[rank]; }

  /// Lets the threads at `barrier.cluster` go on, if every live one has arrived.
  void release_barrier_if_complete();
  /// Says that something has happened that a stalled warp may be waiting for.
  void note_progress() { stalled_rounds_ = 0; }

 private:
  Grid& grid_;
  std::vector<std::unique_ptr<Block>> blocks_;
  Dim3 position_{};
  uint32_t stalled_rounds_ = 0;
};

}  // namespace cupola::sim::ptx
