#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/object_code.hpp>

/// Where signatures come from, short of asking the compiler.
namespace cupola::detail {

/// Sizes, offsets and the kinds that PTX shows. It takes any bytes, and skips what it cannot
/// follow.
std::vector<Signature> signatures_in_ptx(std::string_view ptx);

/// All that code tells of itself: its layout, the PTX that it embeds, and its mangled names.
/// Throws `FormatError`.
std::vector<Signature> signatures_in(CodeType type, std::string_view code, std::string_view what);

/// Gives `layout` the types of `typed`, which is the same kernel, if the two agree on the sizes.
void adopt_types(Signature& layout, const Signature& typed);

/// Whether the module has a `.global` or `.const` variable, and so state of its own.
bool ptx_has_variables(std::string_view ptx);

}  // namespace cupola::detail
