#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/object_code.hpp>

/// What can be read from compiled code without the driver.
namespace cupola::detail {

/// Cubin, fatbin or PTX, if the bytes look like one.
std::optional<CodeType> recognise_code(std::string_view code);

/// The driver takes no length, and would read past the end of code that is cut short.
/// Throws `FormatError`.
void require_complete(std::string_view code, std::string_view what);

/// Such as "sm_90"; empty if the code does not say.
std::string arch_of(std::string_view code);

/// The operand of a PTX module's ".version" or ".target"; empty if it has none.
std::string ptx_directive(std::string_view ptx, std::string_view directive);

/// What relocatable code still needs a link to supply.
std::vector<std::string> unlinked_symbols(std::string_view code);

}  // namespace cupola::detail
