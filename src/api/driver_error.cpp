#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "api/driver.hpp"
#include "core/failure.hpp"

namespace cupola::detail {
namespace {

std::string unread_driver_log(const Driver& table) {
  constexpr std::size_t kLargestDump = 25600;
  static std::mutex mutex;
  static CUlogIterator position = 0;

  std::string text(kLargestDump, '\0');
  std::size_t size = text.size();
  const std::lock_guard lock{mutex};
  const auto dump = table.cuLogsDumpToMemory.pointer;
  if (!dump || dump(&position, text.data(), &size, 0) != CUDA_SUCCESS) return {};
  text.resize(std::min(size, text.find('\0')));
  return text;
}

/// The reasons for the last failure with this status. The log gives them as
/// "[time][thread][CUDA][E] reason" lines, and ends each failure with "Returning STATUS ...".
std::string last_failure_in(std::string_view log, CUresult status) {
  const std::string own_end = fmt::format("Returning {} ", static_cast<int>(status));
  std::map<std::string_view, std::vector<std::string_view>> by_thread;
  std::string found;
  std::string_view thread;
  while (!log.empty()) {
    std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(log.size(), line.size() + 1));
    if (const auto prefix = line.find("] "); line.starts_with('[') && prefix != line.npos) {
      thread = line.substr(line.find(']') + 1);
      thread = thread.substr(0, thread.find(']'));
      line.remove_prefix(prefix + 2);
    }
    std::vector<std::string_view>& reasons = by_thread[thread];
    if (line.starts_with("Returning ")) {
      if (line.starts_with(own_end)) found = join(reasons, "\n");
      reasons.clear();
    } else if (!line.empty() && std::ranges::find(reasons, line) == reasons.end()) {
      reasons.push_back(line);
    }
  }
  return found;
}

bool may_follow_reset(CUresult status) {
  return status == CUDA_ERROR_CONTEXT_IS_DESTROYED || status == CUDA_ERROR_INVALID_CONTEXT ||
         status == CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace

void throw_driver_error(CUresult status, const char* call, std::string_view subject,
                        std::string_view advice) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  ErrorDetails details{ErrorDomain::Driver, status, call};
  if (const Driver* table = started_driver.load()) {
    details.log = last_failure_in(unread_driver_log(*table), status);
    table->cuGetErrorName.pointer(status, &name);
    table->cuGetErrorString.pointer(status, &meaning);
  }

  if (is_fault(status)) {
    details.is_repeated_fault = has_reported_fault.exchange(true);
    if (const auto observer = fault_observer.load()) observer();
  } else if (const auto ask = reset_detector.load(); ask && may_follow_reset(status) && ask()) {
    advice = kResetAdvice;
  }

  std::string message = subject.empty() ? "" : fmt::format("{}: ", subject);
  message += name && meaning ? fmt::format("{} failed with {} ({})", call, name, meaning)
                             : fmt::format("{} failed with CUDA error {}", call, details.code);
  if (!advice.empty()) message += fmt::format(". {}", advice);
  if (!details.log.empty()) message += "\n" + details.log;

  if (status == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemoryError(message, std::move(details));
  throw Error(message, std::move(details));
}

void throw_driver_too_old(const char* feature, int version) {
  const int installed = installed_driver_version();
  throw UnavailableError(
      installed >= version
          ? fmt::format("the installed driver lacks {}: reinstall it", feature)
          : fmt::format("{} needs {} or later, and this one is for CUDA {}", feature,
                        driver_text(version), cuda_version_text(installed)),
      {ErrorDomain::Driver, CUDA_ERROR_NOT_FOUND, feature});
}

}  // namespace cupola::detail
