#pragma once

#include <functional>
#include <string>
#include <vector>

#include <cupola/code/signature.hpp>
#include <cupola/launch/argument.hpp>

namespace cupola::detail {

/// The bytes of the `cuda::std::span` or `mdspan` that views an array or a buffer at `address`.
/// Throws `ValueError`, with `subject` at the start, unless the type can describe that memory.
std::vector<std::uint64_t> pack_view(const Argument& from, std::uintptr_t address,
                                     const Parameter& to,
                                     const std::function<std::string()>& subject);

/// How many bytes from its address on an array with no negative stride spans.
std::size_t reach_of(const ArrayRef& array);

}  // namespace cupola::detail
