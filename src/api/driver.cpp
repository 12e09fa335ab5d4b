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

std::unique_ptr<Driver> start_driver() {
  const SharedLibrary library = open_driver_library();
  const auto look_up =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(library.symbol("cuGetProcAddress_v2"));
  const auto init = reinterpret_cast<PFN_cuInit_v2000>(library.symbol("cuInit"));
  if (!look_up || !init) {
    fail<UnavailableError>("{} is not a driver for CUDA 12 or later: install driver 580 or newer",
                           library.path().native());
  }

  auto table = std::make_unique<Driver>();
  const auto fill = [look_up](auto& function) {
    void* address = nullptr;
    look_up(function.name, &address, function.version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    function.pointer = reinterpret_cast<decltype(function.pointer)>(address);
  };
#define X(name, version) fill(table->name);
#include "api/driver_functions.def"
#undef X

  if (const CUresult status = init(0); status != CUDA_SUCCESS) {
    refuse_to_start(status, *table, library);
  }
  table->cuDriverGetVersion(&table->version);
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

}  // namespace cupola::detail
