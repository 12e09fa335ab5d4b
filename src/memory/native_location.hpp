#pragma once

#include <optional>

#include <cupola/memory/location.hpp>

#include "api/driver.hpp"

namespace cupola::detail {

/// No location is `CU_MEM_LOCATION_TYPE_NONE`.
CUmemLocation to_native(const std::optional<Location>& location);
std::optional<Location> from_native(CUmemLocation location);

/// For the calls that make memory, which need the number of the calling thread's NUMA node.
CUmemLocation fixed_location(CUmemLocation location);
/// The same for pinned memory, which drivers before CUDA 13 take only from a named node.
CUmemLocation pinned_location(CUmemLocation location);

}  // namespace cupola::detail
