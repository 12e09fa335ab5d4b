#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <vector>

namespace cupola::detail {

/// A list that only grows, and that allocates nothing for its first `kInline` items.
template <class T, std::size_t kInline>
class SmallVector {
 public:
  // With `{}` on the members, g++ zeroes them whole by `rep stos`, which starts slowly.
  SmallVector() noexcept {
    if constexpr (std::is_trivial_v<T>) inline_.fill(T{});
  }

  /// Adds empty items until there are `count` items, which is no fewer than now.
  void grow_to(std::size_t count) {
    if (count > kInline) return spill(count);
    inline_count_ = count;
  }

  /// Adds an empty item: zero, or as its default constructor leaves it.
  T& emplace_back() {
    if (inline_count_ < kInline) return inline_[inline_count_++];
    spill(size() + 1);
    return spilled_.back();
  }

  std::size_t size() const noexcept { return spilled_.empty() ? inline_count_ : spilled_.size(); }
  bool empty() const noexcept { return size() == 0; }
  T* begin() noexcept { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const T* begin() const noexcept { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  T* end() noexcept { return begin() + size(); }
  const T* end() const noexcept { return begin() + size(); }

 private:
  [[gnu::noinline]] void spill(std::size_t count) {
    if (spilled_.empty())
      spilled_.assign(std::move_iterator{inline_.begin()}, std::move_iterator{inline_.end()});
    spilled_.resize(count);
    inline_count_ = kInline;
  }

  std::size_t inline_count_ = 0;
  std::vector<T> spilled_;
  std::array<T, kInline> inline_;
};

}  // namespace cupola::detail
