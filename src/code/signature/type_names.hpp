#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/signature.hpp>

/// What C++ type names say about a kernel's parameters. PTX gives sizes, but no signs or pointees.
namespace cupola::detail {

/// The symbol itself if it is not mangled.
std::string demangle(const std::string& symbol);

/// Splits at the commas that no bracket encloses. "" and "void" have no parameters.
std::vector<std::string_view> split_parameters(std::string_view list);

/// Whether a word belongs to a type's spelling, and so cannot be a parameter's name.
bool is_type_keyword(std::string_view word);

/// Sharpens each parameter by its type in the mangled name, or else by its own `type_name`.
/// A name that contradicts what is already known is dropped.
void apply_type_names(Signature& signature);

/// The parameters that a mangled name lists, with no sizes yet.
Signature signature_from_symbol(std::string symbol);

}  // namespace cupola::detail
