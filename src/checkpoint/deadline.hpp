#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <string_view>

#include "core/failure.hpp"
#include "core/workers.hpp"

namespace cupola::detail {

inline constexpr std::chrono::milliseconds kInterruptInterval{20};

/// Runs a call that may never return on a thread of its own, and calls `while_waiting` often.
///
/// If that throws, or `limit` passes (`TimeoutError`), the call is left to itself. So it must own
/// all that it uses.
template <class Call>
auto within(std::chrono::milliseconds limit, std::string_view what, Call call,
            const std::function<void()>& while_waiting = {}) {
  using Clock = std::chrono::steady_clock;
  const auto task = std::make_shared<std::packaged_task<decltype(call())()>>(std::move(call));
  auto result = task->get_future();
  const auto start = Clock::now();
  start_background_thread("cupola-step", [task] { (*task)(); });
  while (result.wait_for(kInterruptInterval) != std::future_status::ready) {
    if (while_waiting) while_waiting();
    if (std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start) > limit) {
      fail<TimeoutError>("{} took more than {:g} s", what, limit.count() / 1e3);
    }
  }
  return result.get();
}

}  // namespace cupola::detail
