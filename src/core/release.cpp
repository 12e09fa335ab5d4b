#include "core/release.hpp"

#include <cupola/core/lifetime.hpp>

#include "core/failure.hpp"
#include "core/process.hpp"

namespace cupola {
namespace detail {
namespace {

// Releases nest, since state holds its parents. Past this depth they are queued and run by a loop.
constexpr int kDeepestRelease = 32;
constexpr int kDriverDeinitialized = 4;

std::atomic<void (*)() noexcept> collectors[8];

struct NestedReleases {
  int depth = 0;
  Releasable* waiting = nullptr;
};
thread_local NestedReleases nested;

void enqueue(Releasable* state) noexcept {
  state->next_to_release = deferred_releases.load(std::memory_order_relaxed);
  while (!deferred_releases.compare_exchange_weak(
      state->next_to_release, state, std::memory_order_release, std::memory_order_relaxed)) {
  }
}

bool try_to_free(Releasable& state) noexcept {
  try {
    return state.free();
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    const bool driver_is_gone =
        error && error->domain() == ErrorDomain::Driver && error->code() == kDriverDeinitialized;
    const bool is_news = !driver_is_gone && !(error && error->details().is_repeated_fault);
    if (is_news) warn(fmt::format("releasing {}: {}", state.describe(), failure.what()));
  } catch (...) {
    warn(fmt::format("releasing {}: unknown exception", state.describe()));
  }
  return true;
}

void free_and_delete(Releasable* state) noexcept {
  if (state->free_quickly()) {
    delete state;
    return;
  }
  void* token = embedding.unlock ? embedding.unlock() : nullptr;
  const bool freed = try_to_free(*state);
  if (token) embedding.relock(token);
  if (freed) {
    delete state;
  } else {
    enqueue(state);
  }
}

}  // namespace

void release(Releasable* state) noexcept {
  if (must_leak()) return;
  if (in_driver_callback() || suspended) return defer_release(state);

  NestedReleases& here = nested;
  if (here.depth == kDeepestRelease) {
    state->next_to_release = std::exchange(here.waiting, state);
    return;
  }
  ++here.depth;
  free_and_delete(state);
  while (here.depth == 1 && here.waiting) {
    free_and_delete(std::exchange(here.waiting, here.waiting->next_to_release));
  }
  --here.depth;
}

void defer_release(Releasable* state) noexcept {
  enqueue(state);
  if (embedding.request_releases && !must_leak()) embedding.request_releases();
}

void drain_deferred_releases() noexcept {
  if (in_driver_callback() || suspended || must_leak()) return;
  Releasable* newest = deferred_releases.exchange(nullptr, std::memory_order_acquire);
  Releasable* oldest = nullptr;
  while (newest) {
    Releasable* state = std::exchange(newest, newest->next_to_release);
    state->next_to_release = std::exchange(oldest, state);
  }
  while (oldest) release(std::exchange(oldest, oldest->next_to_release));
}

void add_collector(void (*collector)() noexcept) noexcept {
  for (auto& slot : collectors) {
    void (*present)() noexcept = nullptr;
    if (slot.compare_exchange_strong(present, collector) || present == collector) return;
  }
}

}  // namespace detail

void set_embedding(const Embedding& embedding) noexcept { detail::embedding = embedding; }

void run_deferred_releases() noexcept { detail::safe_point(); }

void collect() {
  if (detail::in_driver_callback() || detail::suspended || detail::must_leak()) return;
  detail::safe_point();
  for (const auto& slot : detail::collectors) {
    if (const auto collector = slot.load()) collector();
  }
}

}  // namespace cupola
