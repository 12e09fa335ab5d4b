#include "checkpoint/block_map.hpp"

#include <utility>

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

constexpr std::size_t kBlockAlignment = 256;
constexpr std::size_t kLargestShared = std::size_t{8} << 20;
constexpr std::size_t kSharedSegment = std::size_t{32} << 20;

}  // namespace

std::size_t BlockMap::segment_for(std::size_t size) {
  return size <= kLargestShared ? kSharedSegment : size;
}

void BlockMap::take_from_new(Range segment, std::size_t size) {
  const Block whole{segment.address, segment.size, size <= kLargestShared};
  occupy(blocks_.emplace(segment.address, whole).first, size);
}

std::optional<std::uintptr_t> BlockMap::take(std::size_t size) {
  const bool is_shared = size <= kLargestShared;
  FreeList& list = free_list(is_shared);
  const auto fit = list.lower_bound({size, 0});
  if (fit == list.end() || (!is_shared && fit->first - size > size / 4)) return {};
  const std::uintptr_t address = list.extract(fit).value().second;
  occupy(blocks_.find(address), size);
  return address;
}

void BlockMap::occupy(Blocks::iterator entry, std::size_t size) {
  auto& [address, block] = *entry;
  block.used = round_up_to(size, kBlockAlignment);
  allocated_ += block.used;
  if (!block.is_shared || block.used == block.size) return;
  const std::size_t rest = block.size - block.used;
  blocks_.emplace(address + block.used, Block{block.segment, rest, true});
  free_shared_.emplace(rest, address + block.used);
  block.size = block.used;
}

void BlockMap::check(std::uintptr_t address) const {
  if (const auto found = blocks_.find(address); found == blocks_.end() || found->second.used == 0) {
    fail<ValueError>("no allocation of this resource starts at {:#x}", address);
  }
}

void BlockMap::give_back(std::uintptr_t address) {
  mark_scratch(address, false);
  auto entry = blocks_.find(address);
  allocated_ -= std::exchange(entry->second.used, 0);
  const auto can_join = [&](Blocks::iterator other) {
    if (other->second.used != 0 || other->second.segment != entry->second.segment) return false;
    free_shared_.erase({other->second.size, other->first});
    return true;
  };
  if (const auto next = std::next(entry); next != blocks_.end() && can_join(next)) {
    entry->second.size += next->second.size;
    blocks_.erase(next);
  }
  if (entry != blocks_.begin() && can_join(std::prev(entry))) {
    std::prev(entry)->second.size += entry->second.size;
    entry = std::prev(blocks_.erase(entry));
  }
  free_list(entry->second.is_shared).emplace(entry->second.size, entry->first);
}

void BlockMap::mark_scratch(std::uintptr_t address, bool is_scratch) {
  check(address);
  blocks_.at(address).is_scratch = is_scratch;
}

bool BlockMap::is_empty(Range segment) const {
  const Block& first = blocks_.at(segment.address);
  return first.used == 0 && first.size == segment.size;
}

void BlockMap::remove_empty(Range segment) {
  free_list(blocks_.at(segment.address).is_shared).erase({segment.size, segment.address});
  blocks_.erase(segment.address);
}

std::vector<BlockMap::Range> BlockMap::kept_in(Range segment) const {
  std::vector<Range> kept;
  const auto end = blocks_.lower_bound(segment.address + segment.size);
  for (auto entry = blocks_.find(segment.address); entry != end; ++entry) {
    const auto& [address, block] = *entry;
    if (block.used == 0 || block.is_scratch) continue;
    if (!kept.empty() && kept.back().address + kept.back().size == address) {
      kept.back().size += block.used;
    } else {
      kept.push_back({address, block.used});
    }
  }
  return kept;
}

}  // namespace cupola::detail
