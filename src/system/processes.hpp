#pragma once

#include <cupola/system/snapshot.hpp>

namespace cupola::detail {

/// A device's compute, MPS and graphics processes, named where a pid means the same process here.
std::optional<std::vector<system::ProcessSnapshot>> named_processes(system::Device device);

}  // namespace cupola::detail
