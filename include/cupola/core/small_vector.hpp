#pragma once

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

namespace cupola::detail {

/// A list that only grows, and that allocates nothing for its first `kInline` items.
template <class T, std::size_t kInline>
class SmallVector {
 public:
  SmallVector() = default;
  /// Of `count` items, each `T{}`.
  explicit SmallVector(std::size_t count)
      : inline_count_(count <= kInline ? count : 0), spilled_(count <= kInline ? 0 : count) {}

  T& push_back(T item) {
    if (!spilled_.empty()) return spilled_.emplace_back(std::move(item));
    if (inline_count_ < kInline) return inline_[inline_count_++] = std::move(item);
    spilled_.reserve(2 * kInline);
    for (T& each : inline_) spilled_.push_back(std::move(each));
    inline_count_ = 0;
    return spilled_.emplace_back(std::move(item));
  }

  std::size_t size() const noexcept { return spilled_.empty() ? inline_count_ : spilled_.size(); }
  bool empty() const noexcept { return size() == 0; }
  T* begin() noexcept { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const T* begin() const noexcept { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  T* end() noexcept { return begin() + size(); }
  const T* end() const noexcept { return begin() + size(); }

 private:
  std::size_t inline_count_ = 0;
  std::vector<T> spilled_;
  std::array<T, kInline> inline_{};
};

}  // namespace cupola::detail
