#include "ptx/exec/cluster.hpp"

namespace cupola::sim::ptx {

Cluster::Cluster(Grid& grid, MappingCache& mappings) : grid_(grid) {
  for (unsigned rank = 0; rank < volume(grid.cluster); ++rank) {
    blocks_.push_back(std::make_unique<Block>(grid, mappings, *this, rank));
  }
}

void Cluster::start(uint64_t index) {
  position_ = position_in(grid_.clusters, index);
  stalled_rounds_ = 0;
  for (const auto& block : blocks_) {
    Dim3 position = position_in(grid_.cluster, block->rank());
    for (unsigned axis = 0; axis < 3; ++axis)
      position[axis] += position_[axis] * grid_.cluster[axis];
    block->start(position);
  }
}

Block::Status Cluster::run() {
  // A thread may try a barrier many times, and then do something else.
  constexpr uint32_t kRoundsOfPatience = 100'000;
  using enum Block::Status;
  Block* stalled = nullptr;
  bool is_running = false;
  bool is_polling = false;
  for (const auto& block : blocks_) {
    if (block->has_exited()) continue;
    const Block::Status status = block->run();
    if (status == kFinished && grid_.should_stop()) return kFinished;
    if (status == kStalled) stalled = block.get();
    is_running |= status == kRunning;
    is_polling |= status == kPolling;
  }
  if (is_running || is_polling) {
    note_progress();
    return is_polling ? kPolling : kRunning;
  }
  if (stalled != nullptr && ++stalled_rounds_ < kRoundsOfPatience) return kRunning;
  if (stalled != nullptr) stalled->report_stall();
  return kFinished;
}

uint64_t Cluster::take_instruction_count() {
  uint64_t count = 0;
  for (const auto& block : blocks_) count += block->take_instruction_count();
  return count;
}

void Cluster::release_barrier_if_complete() {
  for (const auto& block : blocks_) {
    for (Warp& warp : block->warps()) {
      if ((warp.alive() & ~warp.async().at_cluster_barrier) != 0) return;
    }
  }
  for (const auto& block : blocks_) {
    for (Warp& warp : block->warps()) {
      warp.async().past_cluster_barrier |= std::exchange(warp.async().at_cluster_barrier, 0);
    }
  }
  note_progress();
}

}  // namespace cupola::sim::ptx
