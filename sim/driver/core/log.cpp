#include "driver/core/log.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "driver/core/call.hpp"

namespace cupola::sim {
namespace {

constexpr size_t kLogLines = 100;
constexpr size_t kLogBytes = 25600;
constexpr size_t kLongestMessage = 4000;

struct LogListener {
  CUlogsCallback function;
  void* data;
};

struct Log {
  Log();

  std::mutex mutex;
  std::deque<std::string> lines;
  CUlogIterator end = 0;  // The number of lines ever written.
  std::map<uintptr_t, LogListener> listeners;
  uintptr_t last_listener = 0;
  std::FILE* echo = nullptr;
};

Log::Log() {
  const char* setting = std::getenv("CUDA_LOG_FILE");
  const std::string path = setting != nullptr ? setting : "";
  if (path == "stdout") {
    echo = stdout;
  } else if (path == "stderr") {
    echo = stderr;
  } else if (!path.empty()) {
    echo = std::fopen(path.c_str(), "ae");
  }
  // A forked child logs its refusals, so it must not inherit the lock from another thread.
  const auto unlock = [] { immortal<Log>().mutex.unlock(); };
  pthread_atfork([] { immortal<Log>().mutex.lock(); }, unlock, unlock);
}

std::string log_line(std::string_view message) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm local{};
  localtime_r(&now.tv_sec, &local);
  return fmt::format("[{:02}:{:02}:{:02}.{:03}][{}][CUDA][E] {}\n", local.tm_hour, local.tm_min,
                     local.tm_sec, now.tv_nsec / 1'000'000, pthread_self(), message);
}

/// The newest lines from `iterator` on that fit in `capacity` bytes; nothing if none does.
std::optional<std::string> dump_log(CUlogIterator* iterator, size_t capacity) {
  Log& log = immortal<Log>();
  const std::lock_guard lock(log.mutex);
  const size_t unread =
      std::min<size_t>(iterator != nullptr ? log.end - *iterator : log.end, log.lines.size());
  std::string text;
  for (size_t age = 1; age <= unread; ++age) {
    const std::string& line = log.lines[log.lines.size() - age];
    if (text.size() + line.size() > capacity) break;
    text.insert(0, line);
  }
  if (unread > 0 && text.empty()) return {};
  set_if_wanted(iterator, log.end);
  return text;
}

}  // namespace

void log_error(std::string_view message) {
  std::string text(message.substr(0, kLongestMessage));
  Log& log = immortal<Log>();
  std::unique_lock lock(log.mutex);
  if (log.lines.size() == kLogLines) log.lines.pop_front();
  log.lines.push_back(log_line(text));
  ++log.end;
  if (log.echo != nullptr) {
    std::fputs(log.lines.back().c_str(), log.echo);
    std::fflush(log.echo);
  }
  const auto listeners = log.listeners;
  lock.unlock();
  for (const auto& [id, listener] : listeners) {
    listener.function(listener.data, CU_LOG_LEVEL_ERROR, text.data(), text.size());
  }
}

void tell_user(std::string_view text) {
  static std::atomic<size_t> last;
  if (const size_t hash = std::hash<std::string_view>{}(text); last.exchange(hash) != hash) {
    std::fputs(fmt::format("cupola simulator: {}\n", text).c_str(), stderr);
  }
}

extern "C" {

CUresult cuLogsRegisterCallback(CUlogsCallback function, void* data, CUlogsCallbackHandle* handle) {
  return call(__func__, Allowed::kAlways, [&] {
    require(function != nullptr, "the callback is null");
    Log& log = immortal<Log>();
    const std::lock_guard lock(log.mutex);
    log.listeners[++log.last_listener] = {function, data};
    set_if_wanted(handle, reinterpret_cast<CUlogsCallbackHandle>(log.last_listener));
  });
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return call(__func__, Allowed::kAlways, [&] {
    Log& log = immortal<Log>();
    const std::lock_guard lock(log.mutex);
    require(log.listeners.erase(reinterpret_cast<uintptr_t>(handle)) == 1,
            "the log callback is not registered");
  });
}

CUresult cuLogsCurrent(CUlogIterator* iterator, unsigned /*flags*/) {
  return call(__func__, Allowed::kAlways, [&] {
    Log& log = immortal<Log>();
    const std::lock_guard lock(log.mutex);
    deref(iterator) = log.end;
  });
}

CUresult cuLogsDumpToMemory(CUlogIterator* iterator, char* buffer, size_t* size, unsigned flags) {
  return call(__func__, Allowed::kAlways, [&] {
    require_flags(flags, 0);
    require(buffer != nullptr && deref(size) > 0, "the buffer is null or empty");
    const auto dumped = dump_log(iterator, std::min(*size, kLogBytes) - 1);
    const std::string text = dumped.value_or("");
    std::memcpy(buffer, text.c_str(), text.size() + 1);
    *size = text.size();
    return dumped ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuLogsDumpToFile(CUlogIterator* iterator, const char* path, unsigned flags) {
  return call(__func__, Allowed::kAlways, [&] {
    require_flags(flags, 0);
    std::FILE* file = std::fopen(&deref(path), "we");
    require(file != nullptr, "cannot write '{}'", path);
    std::fputs(dump_log(iterator, kLogBytes).value_or("").c_str(), file);
    std::fclose(file);
  });
}

}  // extern "C"
}  // namespace cupola::sim
