#include "api/nvml.hpp"

#include <pthread.h>

#include <array>
#include <memory>
#include <mutex>

#include <cupola/system/error.hpp>

#include "api/nvml_probe.hpp"
#include "api/shared_library.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "core/process.hpp"

namespace cupola::detail {
namespace {

constexpr const char* kNvmlName = "libnvidia-ml.so.1";

struct NvmlStart {
  std::mutex mutex;
  Nvml table;
  /// A failure that asking again would not cure.
  std::exception_ptr disabled;
};

SharedLibrary open_nvml_library() {
  // NVML must be of the same release as the driver, so a chosen driver's neighbour comes first.
  if (const auto driver = setting("CUPOLA_DRIVER")) {
    const auto beside = std::filesystem::path{*driver}.replace_filename(kNvmlName);
    if (const auto library = SharedLibrary::open(beside)) return *library;
  }
  std::string reason;
  if (const auto library = SharedLibrary::open(kNvmlName, &reason)) return *library;
  throw_nvml_error(NVML_ERROR_LIBRARY_NOT_FOUND, "dlopen",
                   fmt::format("no NVML ({}). It comes with NVIDIA's driver; to run without a GPU, "
                               "use `cupola sim COMMAND`",
                               reason));
}

void load_nvml(Nvml& table) {
  const SharedLibrary library = open_nvml_library();
#define X(name) table.name.pointer = reinterpret_cast<decltype(&::name)>(library.symbol(#name));
#include "api/nvml_functions.def"
#undef X
  table.get_hostname.pointer = reinterpret_cast<decltype(table.get_hostname.pointer)>(
      library.symbol(table.get_hostname.name));
  if (const nvmlReturn_t status = table.nvmlInit_v2.attempt(); status != NVML_SUCCESS) {
    table.nvmlInit_v2.check(status, fmt::format("{} did not start", library.path().native()));
  }
}

void forget_nvml_in_child() {
  started_nvml = nullptr;
  std::construct_at(&immortal<NvmlStart>().mutex);  // Its holder, if any, was not forked.
}

}  // namespace

const Nvml& start_nvml() {
  auto& start = immortal<NvmlStart>();
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, forget_nvml_in_child);

  const std::lock_guard lock{start.mutex};
  if (start.disabled) std::rethrow_exception(start.disabled);
  try {
    if (!started_nvml) load_nvml(start.table);
  } catch (const system::NvmlError& error) {
    using enum system::Status;
    const system::Status status = error.status();
    if (status == LibraryNotFound || status == DriverNotLoaded || status == Unknown) {
      start.disabled = std::current_exception();
    }
    throw;
  }
  started_nvml = &start.table;
  return start.table;
}

void throw_nvml_error(nvmlReturn_t status, const char* call, std::string_view subject) {
  const auto message = [&](const char* name, const char* meaning) {
    return fmt::format("{}{}{} failed with NVML_ERROR_{}: {}", subject, subject.empty() ? "" : ": ",
                       call, name, meaning);
  };
  const ErrorDetails details{ErrorDomain::Nvml, status, call};
  switch (status) {
#define X(Name, NAME, number, meaning)            \
  case NVML_ERROR_##NAME:                         \
    static_assert(NVML_ERROR_##NAME == (number)); \
    throw system::Name##Error(message(#NAME, meaning), details);
#include <cupola/system/statuses.def>
#undef X
    default:
      throw system::NvmlError(fmt::format("{} failed with status {}", call, details.code), details);
  }
}

void probe_nvml(Component& found) {
  found.path = open_nvml_library().path();
  std::array<char, NVML_SYSTEM_NVML_VERSION_BUFFER_SIZE> version{};
  nvml().nvmlSystemGetNVMLVersion(version.data(), version.size());
  found.version = version.data();
}

}  // namespace cupola::detail
