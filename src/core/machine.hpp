#pragma once

#include <cstdint>

/// What the machine, and each control group around this process, lets it use.
namespace cupola::detail {

std::uint64_t available_host_memory();
unsigned usable_processors();

}  // namespace cupola::detail
