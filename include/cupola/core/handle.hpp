#pragma once

#include <memory>
#include <utility>

namespace cupola {

namespace detail {
struct Access;
}

/// Anything that must outlive a borrowed handle or address.
using Owner = std::shared_ptr<const void>;

/// What Cupola's objects have in common: each is one reference to shared, hidden state.
///
/// Copies are cheap and mean the same resource, which is freed when the last reference goes, on
/// whichever thread that happens. Many threads may use one object, but closing or assigning to it
/// needs the caller's own lock.
template <class State>
class Handle {
 public:
  /// Drops this reference only. Using the object afterwards throws `StateError`.
  void close() noexcept { state_.reset(); }
  bool is_closed() const noexcept { return !state_; }

  /// A pointer that all copies share, or null once closed.
  const void* identity() const noexcept { return state_.get(); }

 protected:
  Handle() = default;
  explicit Handle(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<State> state_;

 private:
  friend struct detail::Access;
};

}  // namespace cupola
