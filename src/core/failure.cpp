#include "core/failure.hpp"

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <utility>

#include "core/access.hpp"
#include "core/immortal.hpp"

namespace cupola {
namespace {

struct SinkSlot {
  std::mutex mutex;
  WarningSink sink;
};

}  // namespace

Error::Error(const std::string& message, ErrorDetails details)
    : std::runtime_error(message), details_(std::move(details)) {}

Error::~Error() = default;

WarningSink set_warning_sink(WarningSink sink) {
  auto& slot = detail::immortal<SinkSlot>();
  const std::lock_guard lock{slot.mutex};
  return std::exchange(slot.sink, std::move(sink));
}

namespace detail {

void throw_closed(const char* kind) { fail<StateError>("{} has been closed", kind); }

void fail_with_errno(std::string_view action, std::string_view path) {
  const int code = errno;
  throw FileError(
      fmt::format("cannot {} {}: {}", action, path, std::generic_category().message(code)),
      {.domain = ErrorDomain::System, .code = code});
}

void warn(std::string message, std::exception_ptr exception) noexcept {
  const Warning warning{std::move(message), std::move(exception)};
  try {
    auto& slot = immortal<SinkSlot>();
    std::unique_lock lock{slot.mutex};
    const WarningSink sink = slot.sink;
    lock.unlock();
    if (sink) return sink(warning);
  } catch (...) {
    std::fputs("cupola: the warning sink threw\n", stderr);
  }
  std::fprintf(stderr, "cupola: warning: %s\n", warning.message.c_str());
}

}  // namespace detail
}  // namespace cupola
