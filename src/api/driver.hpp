#pragma once

#include <atomic>
#include <filesystem>
#include <string>
#include <string_view>

#include <cuda.h>
#include <cudaTypedefs.h>

#include "api/shared_library.hpp"
#include "core/process.hpp"

// cudaGLTypedefs.h has these, but needs OpenGL's headers.
using PFN_cuGraphicsGLRegisterBuffer_v3000 = CUresult (*)(CUgraphicsResource*, unsigned, unsigned);
using PFN_cuGraphicsGLRegisterImage_v3000 = CUresult (*)(CUgraphicsResource*, unsigned, unsigned,
                                                         unsigned);

#if CUDA_VERSION < 13010
using PFN_cuGraphGetId_v13010 = CUresult (*)(CUgraph, unsigned*);
using PFN_cuGraphExecGetId_v13010 = CUresult (*)(CUgraphExec, unsigned*);
using PFN_cuGraphNodeGetLocalId_v13010 = CUresult (*)(CUgraphNode, unsigned*);
using PFN_cuGraphNodeGetToolsId_v13010 = CUresult (*)(CUgraphNode, unsigned long long*);
#endif

namespace cupola::detail {

/// Throws the `Error` for a failed call. `subject`, if any, starts the message and `advice` ends
/// it.
[[noreturn]] void throw_driver_error(CUresult status, const char* call,
                                     std::string_view subject = {}, std::string_view advice = {});
/// Throws `UnavailableError`: `feature` needs a driver for the CUDA `version`, as in 12080.
[[noreturn]] void throw_driver_too_old(const char* feature, int version);

/// Whether work on the device has failed, which leaves its context unusable for good.
constexpr bool is_fault(CUresult status) {
  switch (status) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE: return true;
    default: return false;
  }
}

/// Called before the error for such a status is thrown.
inline std::atomic<void (*)() noexcept> fault_observer{nullptr};
/// Once a fault has been thrown, releases that meet it again say nothing.
inline std::atomic<bool> has_reported_fault{false};

/// Says whether a primary context has been reset since it was last asked.
inline std::atomic<bool (*)() noexcept> reset_detector{nullptr};
inline constexpr std::string_view kResetAdvice =
    "Another library has reset the device, which destroyed its streams, events and graphs: make "
    "new ones";

template <class Pointer>
struct DriverFunction;

template <class... Args>
struct DriverFunction<CUresult (*)(Args...)> {
  const char* name;
  int version;
  CUresult (*pointer)(Args...) = nullptr;

  /// Whether the driver has it.
  explicit operator bool() const { return pointer != nullptr; }

  /// For callers that expect some failures.
  [[nodiscard]] CUresult attempt(Args... args) const {
    if (!pointer) [[unlikely]] {
      throw_driver_too_old(name, version);
    }
    return pointer(args...);
  }

  void operator()(Args... args) const { check(attempt(args...)); }

  void check(CUresult status, std::string_view subject = {}, std::string_view advice = {}) const {
    if (status != CUDA_SUCCESS) [[unlikely]] {
      throw_driver_error(status, name, subject, advice);
    }
  }
};

struct Driver {
#define X(name, version) DriverFunction<PFN_##name##_v##version> name{#name, version};
#define OLDER(name, version) \
  DriverFunction<PFN_##name##_v##version> name##_v##version{#name, version};
#include "api/driver_functions.def"
#undef OLDER
#undef X

  /// Throws `UnavailableError` unless the driver is for the CUDA `needed` or a later one.
  void require(int needed, const char* feature) const {
    if (version < needed) throw_driver_too_old(feature, needed);
  }

  /// The newest CUDA it supports, as in 13000.
  int version = 0;
};

/// The oldest CUDA whose driver and compilers Cupola runs on.
constexpr int kOldestCuda = 12040;

/// Finds `libcuda.so.1` without starting it. Throws `UnavailableError`.
SharedLibrary open_driver_library();

/// The newest CUDA that the driver supports, without starting it. 0 if there is no driver.
int installed_driver_version();

inline std::atomic<const Driver*> started_driver{nullptr};

const Driver& start_driver_or_refuse();

/// The driver, loaded and started on first use. Throws wherever CUDA must not be called.
[[gnu::hot]] inline const Driver& driver() {
  const Driver* started = started_driver.load(std::memory_order_acquire);
  if (started && !in_driver_callback() && !forked.load(std::memory_order_relaxed) &&
      !suspended.load(std::memory_order_relaxed)) [[likely]] {
    return *started;
  }
  return start_driver_or_refuse();
}

/// 13000 as "13.0".
std::string cuda_version_text(int version);
/// 13000 as "a driver for CUDA 13.0 (release 580)".
std::string driver_text(int version);

}  // namespace cupola::detail
