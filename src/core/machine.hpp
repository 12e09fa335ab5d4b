#pragma once

#include <cstdint>
#include <filesystem>

/// What the machine, and each control group around this process, lets it use.
namespace cupola::detail {

/// `root` holds the kernel's `proc` and `sys`.
std::uint64_t available_host_memory(const std::filesystem::path& root = "/");
unsigned usable_processors(const std::filesystem::path& root = "/");

}  // namespace cupola::detail
