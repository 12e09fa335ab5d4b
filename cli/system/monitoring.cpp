#include "system/monitoring.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <thread>

#include <fmt/core.h>

namespace cupola::cli {

std::optional<std::vector<int>> chosen_gpus(const std::optional<std::string>& ids) {
  return ids ? std::optional(system::select_gpus(*ids)) : std::nullopt;
}

std::string clock_text(std::chrono::system_clock::time_point time, const char* format) {
  using namespace std::chrono_literals;
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), format, localtime_r(&seconds, &local));
  return fmt::format("{}.{:03}", text.data(), time.time_since_epoch() % 1s / 1ms);
}

double unix_seconds(std::chrono::system_clock::time_point time) {
  return std::chrono::duration<double>{time.time_since_epoch()}.count();
}

void flush_output() {
  if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
}

std::chrono::nanoseconds to_duration(double seconds, std::string_view option) {
  constexpr double kLongest = 1e9;
  if (!(seconds >= 0 && seconds <= kLongest)) {
    throw ValueError(
        fmt::format("{} must be from 0 to {} seconds, not {}", option, kLongest, seconds));
  }
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>{seconds});
}

std::chrono::milliseconds to_milliseconds(double seconds, std::string_view option) {
  return std::chrono::ceil<std::chrono::milliseconds>(to_duration(seconds, option));
}

void exit_on_interruption(const std::atomic<int>& status) {
  static const std::atomic<int>* chosen = nullptr;
  chosen = &status;
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { _exit(*chosen); });
}

int repeat(std::chrono::nanoseconds interval, std::optional<int> count,
           const std::function<int()>& sample) {
  if (count && *count < 1) throw ValueError("--count must be 1 or more");
  static std::atomic<int> worst = 0;
  if (count != 1) exit_on_interruption(worst);
  for (auto beat = std::chrono::steady_clock::now();;) {
    worst = std::max(worst.load(), sample());
    flush_output();
    if (count && --*count == 0) return worst;
    // After a stall, carry on from now and do not catch up.
    beat = std::max(beat + interval, std::chrono::steady_clock::now());
    std::this_thread::sleep_until(beat);
  }
}

}  // namespace cupola::cli
