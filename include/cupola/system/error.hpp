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
};

#define X(Name, NAME, number, meaning) \
  struct Name##Error : NvmlError {     \
    using NvmlError::NvmlError;        \
  };
#include <cupola/system/statuses.def>
#undef X

}  // namespace cupola::system
