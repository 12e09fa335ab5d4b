#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/signature.hpp>

/// What the names of types say about a kernel's parameters. PTX gives sizes, but no signs or
/// pointees. The names are the demangler's, so each type has one spelling and no typedefs.
namespace cupola::detail {

/// The symbol itself if it is not mangled, or too long for the demangler.
std::string demangle(const std::string& symbol);

/// Drops libcu++'s inline namespace, as in "cuda::std::__4::span".
std::string without_version(std::string type);

/// Splits at the commas that no bracket encloses. "" and "void" have no parameters.
std::vector<std::string_view> split_parameters(std::string_view list);

/// The parameter list of a demangled function, if `text` is one.
std::optional<std::vector<std::string_view>> parameter_types_in(std::string_view text);

/// Whether a name such as "Traits<float>::type" may stand for any type at all. A template's symbol
/// keeps such names as its author wrote them.
bool may_be_an_alias(std::string_view type);

/// Sharpens what the code's layout says by the parameter's `type_name`, unless the two contradict.
void apply_type_name(Parameter& parameter);

/// Names each parameter as the mangled symbol does, if it has no name yet.
void apply_mangled_types(Signature& signature);

/// Gives the parameters the types in `list`, as a user spells them: "float, const half*, size_t".
/// Throws `ValueError` unless they fit the sizes.
void declare_types(Signature& signature, std::string_view list);

}  // namespace cupola::detail
