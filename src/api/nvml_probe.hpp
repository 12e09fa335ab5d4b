#pragma once

#include <cupola/core/installation.hpp>

namespace cupola::detail {

/// Fills in where NVML is and its version, or throws what keeps it from starting.
void probe_nvml(Component& found);

}  // namespace cupola::detail
