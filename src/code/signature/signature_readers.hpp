#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/signature.hpp>

/// Where signatures come from. All of these take any bytes, and skip what they cannot follow.
namespace cupola::detail {

/// Sizes, offsets and the kinds that PTX shows.
std::vector<Signature> signatures_in_ptx(std::string_view ptx);

/// Whether the module has a `.global` or `.const` variable, and so state of its own.
bool ptx_has_variables(std::string_view ptx);

/// Type names, from the `__global__` functions that the source declares in one way only.
/// `macros` are those of the command line. A type that a macro may have changed gets no name.
std::vector<Signature> signatures_in_source(std::string_view source,
                                            std::span<const std::string> macros);

}  // namespace cupola::detail
