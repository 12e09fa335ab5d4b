#pragma once

#include <cupola/core/error.hpp>

namespace cupola::system {

/// How a call of NVML failed, in its own numbering.
enum class Status {
#define X(Name, NAME, number, meaning) Name = (number),
#include <cupola/system/statuses.def>
#undef X
};

/// A failure of NVML. Each status has a subclass, such as `GpuIsLostError`.
struct NvmlError : Error {
  using Error::Error;
  Status status() const noexcept { return static_cast<Status>(code()); }
  /// Whether file permissions or a cgroup are the cause, which says nothing of the GPU's health.
  bool is_denial() const noexcept {
    return status() == Status::NoPermission || status() == Status::OperatingSystem;
  }
};

#define X(Name, NAME, number, meaning) \
  struct Name##Error : NvmlError {     \
    using NvmlError::NvmlError;        \
  };
#include <cupola/system/statuses.def>
#undef X

}  // namespace cupola::system
