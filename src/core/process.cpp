#include "core/process.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include <cupola/core/lifetime.hpp>

#include "core/failure.hpp"

namespace cupola {

void begin_exit() noexcept {
  using namespace std::chrono_literals;
  if (const auto finish = detail::finish_notifications.exchange(nullptr);
      finish && !detail::forked && !detail::suspended) {
    finish();
  }
  if (detail::exiting.exchange(true) || detail::forked) return;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (detail::running_callbacks > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

namespace detail {

void handle_callback_exception(const char* where) noexcept {
  try {
    throw;
  } catch (abi::__forced_unwind&) {
    // Python ends threads that want its lock during exit. Unwinding through the driver would abort.
    while (true) ::pause();
  } catch (const std::exception& error) {
    warn(fmt::format("{} threw: {}", where, error.what()), std::current_exception());
  } catch (...) {
    warn(fmt::format("{} threw an unknown exception", where), std::current_exception());
  }
}

void watch_process() {
  std::atexit(begin_exit);
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

std::optional<std::string> setting(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool setting_is_on(const char* name) {
  const auto value = setting(name);
  return value && std::ranges::none_of(std::array{"0", "false", "no", "off"}, [&](const char* off) {
           return strcasecmp(value->c_str(), off) == 0;
         });
}

}  // namespace detail
}  // namespace cupola
