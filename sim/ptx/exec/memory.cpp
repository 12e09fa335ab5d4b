#include "ptx/exec/memory.hpp"

#include <fmt/core.h>

#include "ptx/exec/locate.hpp"
#include "ptx/exec/trap.hpp"
#include "ptx/exec/warp.hpp"

namespace cupola::sim::ptx {
namespace {

std::string describe_place(Warp& warp, Space space, uint64_t address) {
  const Extent extent = extent_around(warp, space, address);
  const auto within = [&](std::string_view what, uint64_t base) {
    return fmt::format("offset {} of the {} bytes of {}", static_cast<int64_t>(address - base),
                       extent.begin + extent.size - base, what);
  };
  switch (space) {
    case Space::kShared:
      if (extent.block->has_exited()) {
        return fmt::format("the shared memory of block {} of the cluster, which has exited",
                           extent.block->rank());
      }
      return within("the block's shared memory",
                    (extent.begin & ~low_bits(kRankShift)) + kSharedBase);
    case Space::kLocal: return within("the thread's local memory", 0);
    case Space::kParam: return within("the kernel's parameters", kKernelParamBase);
    default: return warp.block().grid().environment.describe(address);
  }
}

}  // namespace

void refuse_access(Warp& warp, BadAccess problem, Space space, Access access, unsigned size,
                   unsigned lane, uint64_t address) {
  constexpr auto kProblems = std::to_array<std::pair<Fault::Kind, const char*>>({
      {Fault::Kind::kMisalignedAddress, "misaligned"},
      {Fault::Kind::kIllegalAddress, "invalid"},
      {Fault::Kind::kInvalidAddressSpace, "local memory allows no"},
      {Fault::Kind::kIllegalAddress, "read-only memory allows no"},
  });
  constexpr std::array kNames{"read", "write", "atomic operation"};
  const auto [kind, words] = kProblems[static_cast<int>(problem)];
  const OwnAddress own{space, address};
  throw Trap{
      kind, lane,
      fmt::format("{} {}-byte {} at {:#x}: {}", words, size, kNames[static_cast<int>(access)],
                  address, describe_place(warp, own.space, own.value)),
      address};
}

UsedMapping* MappingCache::fetch(uint64_t address) {
  if (const uint32_t frees = grid_.frees.load(std::memory_order_acquire); frees != frees_seen_) {
    flush();
    entries_ = {};
    frees_seen_ = frees;
  }
  std::optional<Mapping> found = grid_.environment.find(address);
  if (!found) return nullptr;
  UsedMapping& victim = entries_[next_victim_++ % entries_.size()];
  if (!victim.spans.empty()) grid_.add_spans(victim.spans);
  return &(victim = {std::move(*found)});
}

void MappingCache::flush() {
  for (UsedMapping& entry : entries_) {
    if (!entry.spans.empty()) grid_.add_spans(std::exchange(entry.spans, {}));
  }
}

std::byte* Accessor::range(unsigned lane, uint64_t address, uint64_t bytes) {
  std::byte* first = at(lane, address);
  const uint64_t size = region_.block != nullptr ? region_.block->shared().data() +
                                                       region_.block->shared_end() - region_.host
                                                 : region_.starts + size_ - 1;
  const uint64_t room = size - (address - region_.begin);
  if (bytes <= room) return first;
  resolve(lane, address + room / size_ * size_);
  throw Trap{Fault::Kind::kIllegalAddress, lane,
             fmt::format("{} bytes from {:#x} run past the end of their memory", bytes, address),
             address};
}

void Accessor::resolve(unsigned lane, uint64_t address) {
  find_region(warp_, space_, access_, size_, lane, address, region_);
}

}  // namespace cupola::sim::ptx
