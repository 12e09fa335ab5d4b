#pragma once

#include <atomic>
#include <string_view>

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
// nvidia-smi still shows what some deprecated functions give.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cupola::detail {

/// Throws the status's own subclass of `NvmlError`. `subject`, if any, starts the message.
[[noreturn]] void throw_nvml_error(nvmlReturn_t status, const char* call,
                                   std::string_view subject = {});

template <class Pointer>
struct NvmlFunction;

template <class... Args>
struct NvmlFunction<nvmlReturn_t (*)(Args...)> {
  const char* name;
  nvmlReturn_t (*pointer)(Args...) = nullptr;

  /// For callers that expect some failures.
  [[nodiscard]] nvmlReturn_t attempt(Args... args) const {
    return pointer ? pointer(args...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

  /// False if the hardware lacks it. Other failures throw.
  [[nodiscard]] bool ask(Args... args) const { return is_supported(attempt(args...)); }

  void operator()(Args... args) const { check(attempt(args...)); }

  bool is_supported(nvmlReturn_t status) const {
    if (status == NVML_ERROR_NOT_SUPPORTED) return false;
    check(status);
    return true;
  }

  void check(nvmlReturn_t status, std::string_view subject = {}) const {
    if (status != NVML_SUCCESS) [[unlikely]] {
      throw_nvml_error(status, name, subject);
    }
  }
};

struct Nvml {
#define X(name) NvmlFunction<decltype(&::name)> name{#name};
#include "api/nvml_functions.def"
#undef X
  /// Not in every nvml.h of CUDA 13.0. It fills 64 bytes.
  NvmlFunction<nvmlReturn_t (*)(nvmlDevice_t, char*)> get_hostname{"nvmlDeviceGetHostname_v1"};
};

/// Null until NVML has started in this process, and so again in a forked child.
inline std::atomic<const Nvml*> started_nvml{nullptr};

const Nvml& start_nvml();

/// NVML, loaded and started on first use and never shut down. Throws `NvmlError`.
inline const Nvml& nvml() {
  const Nvml* started = started_nvml.load(std::memory_order_acquire);
  return started ? *started : start_nvml();
}

}  // namespace cupola::detail
