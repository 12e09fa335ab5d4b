#include "api/driver.hpp"

#include <memory>
#include <mutex>

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

constexpr const char* kDriverName = "libcuda.so.1";
constexpr std::string_view kSimulatorAdvice = "To run without a GPU, use `cupola sim COMMAND`";
constexpr std::string_view kForkAdvice =
    "CUDA does not survive a fork: start workers with the 'spawn' or 'forkserver' method, or fork "
    "before the first use of CUDA or of its compiler";

[[noreturn]] void refuse_to_start(CUresult status, const Driver& table, SharedLibrary library) {
  const auto unavailable = [status](const std::string& message) {
    return UnavailableError(message, {ErrorDomain::Driver, status, "cuInit"});
  };
  const char* name = "an unknown error";
  if (table.cuGetErrorName.pointer) table.cuGetErrorName.pointer(status, &name);
  switch (status) {
    case CUDA_ERROR_STUB_LIBRARY:
      throw unavailable(
          fmt::format("no CUDA driver: {} is the toolkit's stub, which is only for linking "
                      "(CUDA_ERROR_STUB_LIBRARY). Take its folder off LD_LIBRARY_PATH. {}",
                      library.path().native(), kSimulatorAdvice));
    case CUDA_ERROR_NO_DEVICE:
      throw unavailable(fmt::format(
          "no CUDA device (CUDA_ERROR_NO_DEVICE){}. {}",
          std::getenv("CUDA_VISIBLE_DEVICES") ? ": CUDA_VISIBLE_DEVICES may be hiding them" : "",
          kSimulatorAdvice));
    case CUDA_ERROR_NOT_INITIALIZED:
      throw unavailable(fmt::format("cuInit failed with {}, as it does in a forked child. {}", name,
                                    kForkAdvice));
    default:
      throw unavailable(fmt::format("the CUDA driver {} did not start: cuInit failed with {} ({})",
                                    library.path().native(), name ? name : "an unknown error",
                                    static_cast<int>(status)));
  }
}

[[noreturn]] void refuse_old_driver(SharedLibrary library) {
  fail<UnavailableError>("the CUDA driver {} is too old: install {} or later",
                         library.path().native(), driver_text(kOldestCuda));
}

std::unique_ptr<Driver> start_driver() {
  const SharedLibrary library = open_driver_library();
  const auto look_up =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(library.symbol("cuGetProcAddress_v2"));
  const auto init = reinterpret_cast<PFN_cuInit_v2000>(library.symbol("cuInit"));
  if (!look_up || !init) refuse_old_driver(library);

  auto table = std::make_unique<Driver>();
  const auto fill = [look_up](auto& function) {
    void* address = nullptr;
    look_up(function.name, &address, function.version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    function.pointer = reinterpret_cast<decltype(function.pointer)>(address);
  };
#define X(name, version) fill(table->name);
#define OLDER(name, version) fill(table->name##_v##version);
#include "api/driver_functions.def"
#undef OLDER
#undef X

  if (const CUresult status = init(0); status != CUDA_SUCCESS) {
    refuse_to_start(status, *table, library);
  }
  table->cuDriverGetVersion(&table->version);
  if (table->version < kOldestCuda) refuse_old_driver(library);
  return table;
}

}  // namespace

SharedLibrary open_driver_library() {
  std::string reason;
  if (const auto chosen = setting("CUPOLA_DRIVER")) {
    if (const auto library = SharedLibrary::open(*chosen, &reason)) return *library;
    fail<UnavailableError>("no CUDA driver: CUPOLA_DRIVER could not be loaded ({})", reason);
  }
  if (const auto library = SharedLibrary::open(kDriverName, &reason)) return *library;
  fail<UnavailableError>(
      "no CUDA driver: {} was not found (tried LD_LIBRARY_PATH and the system's folders: {}). {}",
      kDriverName, reason, kSimulatorAdvice);
}

int installed_driver_version() {
  if (const Driver* started = started_driver.load()) return started->version;
  try {
    const auto ask = reinterpret_cast<PFN_cuDriverGetVersion_v2020>(
        open_driver_library().symbol("cuDriverGetVersion"));
    int version = 0;
    return ask && ask(&version) == CUDA_SUCCESS ? version : 0;
  } catch (const UnavailableError&) {
    return 0;
  }
}

const Driver& start_driver_or_refuse() {
  if (in_driver_callback()) {
    throw StateError(
        "CUDA cannot be called from inside a host callback, which runs on the driver's own "
        "thread. Use Stream.notify for work that needs CUDA");
  }
  if (forked) fail<StateError>("this process was forked after CUDA had started. {}", kForkAdvice);
  if (suspended) throw StateError("this process has left the GPU: call resume_self first");

  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  if (!started_driver) {
    started_driver = start_driver().release();
    watch_process();
  }
  return *started_driver;
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version / 10 % 100);
}

std::string driver_text(int version) {
  constexpr std::pair<int, int> kReleases[] = {{12040, 550}, {12050, 555}, {12060, 560},
                                               {12080, 570}, {12090, 575}, {13000, 580},
                                               {13010, 590}};
  std::string text = "a driver for CUDA " + cuda_version_text(version);
  for (const auto& [cuda, release] : kReleases) {
    if (cuda == version) text += fmt::format(" (release {})", release);
  }
  return text;
}

}  // namespace cupola::detail
