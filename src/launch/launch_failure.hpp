#pragma once

#include <cupola/code/kernel.hpp>

#include "api/driver.hpp"

namespace cupola::detail {

/// Throws for a launch that the driver refused, naming the limit that `config` breaks, if any.
[[noreturn]] void fail_launch(CUresult status, const char* call, const Kernel& kernel,
                              const LaunchConfig& config, int device);

}  // namespace cupola::detail
