#include "driver/core/call.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include <cstdlib>
#include <new>
#include <system_error>
#include <utility>
#include <vector>

#include "driver/checkpoint/checkpoint.hpp"
#include "driver/core/device.hpp"
#include "driver/core/failure.hpp"
#include "driver/core/log.hpp"
#include "driver/core/settings.hpp"
#include "driver/execution/scheduler.hpp"

namespace cupola::sim {
namespace {

enum class Phase { kLoaded, kRunning, kExiting, kForked };

std::atomic<Phase> phase{Phase::kLoaded};
thread_local bool calls_forbidden = false;

/// The user code that a call has left for its end.
class Epilogue {
 public:
  static inline thread_local Epilogue* current = nullptr;

  Epilogue() = default;
  Epilogue(const Epilogue&) = delete;
  ~Epilogue() {
    current = outer_;
    const bool was_forbidden = std::exchange(calls_forbidden, true);
    for (const auto& code : pending) code();
    calls_forbidden = was_forbidden;
  }

  std::vector<std::function<void()>> pending;

 private:
  Epilogue* outer_ = std::exchange(current, this);
};

void check_phase(Phase now) {
  switch (now) {
    case Phase::kRunning: return;
    case Phase::kLoaded: refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded yet");
    case Phase::kExiting: refuse(CUDA_ERROR_DEINITIALIZED, "the process is exiting");
    case Phase::kForked:
      refuse(CUDA_ERROR_NOT_INITIALIZED, "CUDA cannot be used in a child forked after cuInit");
  }
}

CUresult report(const char* function, CUresult code, const char* reason) {
  log_error(reason);
  const char* name = result_name(code);
  log_error(fmt::format("Returning {} ({}) from {}", static_cast<int>(code),
                        name != nullptr ? name : "unknown", function));
  return code;
}

void initialize() {
  const std::lock_guard lock(driver_mutex());
  if (phase != Phase::kLoaded) return;
  try {
    load_settings();
  } catch (const Refusal& refusal) {
    // Few clients read the log of a driver that did not start.
    tell_user(refusal.what());
    throw;
  }
  create_devices();
  if (const auto& failure = settings().failure) arm_failure(*failure);

  pthread_atfork(nullptr, nullptr, [] { phase = Phase::kForked; });
  std::atexit([] {
    if (phase == Phase::kForked) return;
    phase = Phase::kExiting;
    stop_scheduler();
  });
  phase = Phase::kRunning;
  start_restore_thread();
}

}  // namespace

std::mutex& driver_mutex() { return immortal<std::mutex>(); }

bool driver_is_running() { return phase == Phase::kRunning; }

void forbid_calls_on_this_thread() { calls_forbidden = true; }

bool run_as_call_ends(std::function<void()> code) {
  if (Epilogue::current != nullptr) Epilogue::current->pending.push_back(std::move(code));
  return Epilogue::current != nullptr;
}

void throw_refusal(CUresult code, fmt::string_view reason, fmt::format_args values) {
  throw Refusal(code, fmt::vformat(reason, values));
}

CUresult run_call(const char* function, Allowed allowed, CUresult (*invoke)(const void*),
                  const void* body) {
  try {
    if (allowed == Allowed::kAlways) return invoke(body);
    check_phase(phase);
    if (calls_forbidden && allowed != Allowed::kInCallback) {
      refuse(CUDA_ERROR_NOT_PERMITTED, "a host callback or a destructor may not call CUDA");
    }
    Epilogue epilogue;
    std::unique_lock lock(driver_mutex());
    // A lock waits for callbacks, so theirs must pass.
    if (allowed != Allowed::kWhileLocked && !calls_forbidden) wait_until_unlocked(lock);
    fail_if_armed(function);
    return invoke(body);
  } catch (const Refusal& refusal) {
    return report(function, refusal.code(), refusal.what());
  } catch (const std::bad_alloc&) {
    return report(function, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::length_error&) {
    return report(function, CUDA_ERROR_OUT_OF_MEMORY, "a size is beyond what the host can hold");
  } catch (const std::system_error& error) {
    return report(function, CUDA_ERROR_OPERATING_SYSTEM, error.what());
  }
}

extern "C" {

CUresult cuInit(unsigned flags) {
  return call(__func__, Allowed::kAlways, [&] {
    require_flags(flags, 0);
    if (phase == Phase::kLoaded) initialize();
    check_phase(phase);
    const std::lock_guard lock(driver_mutex());
    fail_if_armed("cuInit");
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, Allowed::kAlways, [&] { deref(version) = release().cuda; });
}

// The compilers ask for these private tables, and do without them. NVIDIA's runtime cannot.
CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  set_if_wanted(table, nullptr);
  Dl_info caller{};
  const std::string_view path =
      dladdr(__builtin_return_address(0), &caller) != 0 ? caller.dli_fname : "a library";
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (!name.starts_with("libnv")) {
    tell_user(fmt::format(
        "{} holds NVIDIA's CUDA runtime, which cannot run here. Build it again under `cupola sim`, "
        "or link it with `nvcc --cudart=shared`",
        name));
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // extern "C"
}  // namespace cupola::sim
