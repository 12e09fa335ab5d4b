#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include <cupola/core/lifetime.hpp>

#include "core/process.hpp"

namespace cupola::detail {

/// State that may be dropped anywhere, but freed only where that is safe.
///
/// `release` frees and deletes it at once if it can. On a driver thread it only joins a queue, and
/// in a forked child or after exit has begun it is leaked.
class Releasable {
 public:
  Releasable() = default;
  Releasable(const Releasable&) = delete;
  Releasable& operator=(const Releasable&) = delete;
  virtual ~Releasable() = default;

  /// Gives the driver's resource back. False means "not now"; an exception becomes a warning.
  virtual bool free() { return true; }
  /// Tried first: true if that could be done with no driver call, which spares giving up the GIL.
  virtual bool free_quickly() noexcept { return false; }
  /// Names the resource in that warning.
  virtual std::string describe() const { return "a resource"; }

  Releasable* next_to_release = nullptr;
};

void release(Releasable* state) noexcept;

/// Joins the queue from any thread, with no lock and no allocation.
void defer_release(Releasable* state) noexcept;

template <class State, class... Args>
std::shared_ptr<State> make_state(Args&&... args) {
  return {new State(std::forward<Args>(args)...), [](State* state) { release(state); }};
}

/// Keeps a value alive until it is released.
template <class Value>
struct Held final : Releasable {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): only a const `Value` is copied
  explicit Held(Value held) : value(std::move(held)) {}
  bool free_quickly() noexcept override { return true; }

  Value value;
};

inline Embedding embedding;

inline LoneAtomic<Releasable*> deferred_releases;

void drain_deferred_releases() noexcept;

/// Marks a place where the caller expects driver work and holds no library lock.
inline void safe_point() noexcept {
  if (deferred_releases.load(std::memory_order_relaxed) != nullptr) drain_deferred_releases();
}

/// Registers clean-up that `collect` alone does: of spare objects, or that waits for the device.
void add_collector(void (*collector)() noexcept) noexcept;

}  // namespace cupola::detail
