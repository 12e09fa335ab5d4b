#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include <cupola/memory/fixed_memory_resource.hpp>

namespace cupola::detail {

/// The books of a heap whose memory comes in segments. It makes no driver call.
///
/// Small allocations share segments, by best fit. A large one has a segment to itself, so that
/// nothing small keeps it from being given back.
class BlockMap {
 public:
  using Range = AddressRange;

  /// The size of the segment to add when `take(size)` fails, before any rounding.
  static std::size_t segment_for(std::size_t size);
  /// Adds a segment, and takes the `size` bytes that it was made for from its start.
  void take_from_new(Range segment, std::size_t size);
  std::optional<std::uintptr_t> take(std::size_t size);

  /// These throw `ValueError` unless an allocation starts at `address`.
  void check(std::uintptr_t address) const;
  void give_back(std::uintptr_t address);
  void mark_scratch(std::uintptr_t address, bool is_scratch);

  bool is_empty(Range segment) const;
  void remove_empty(Range segment);
  /// The allocations of a segment that are not scratch, with neighbours joined.
  std::vector<Range> kept_in(Range segment) const;

  std::size_t allocated() const { return allocated_; }

 private:
  struct Block {
    std::uintptr_t segment;
    std::size_t size;
    bool is_shared;
    std::size_t used = 0;  ///< 0 if it is free.
    bool is_scratch = false;
  };
  using Blocks = std::map<std::uintptr_t, Block>;
  /// By size, and then by address.
  using FreeList = std::set<std::pair<std::size_t, std::uintptr_t>>;

  FreeList& free_list(bool is_shared) { return is_shared ? free_shared_ : free_whole_; }
  void occupy(Blocks::iterator block, std::size_t size);

  Blocks blocks_;
  FreeList free_shared_;
  FreeList free_whole_;
  std::size_t allocated_ = 0;
};

constexpr std::size_t round_up_to(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace cupola::detail
