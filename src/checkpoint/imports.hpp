#pragma once

#include <filesystem>
#include <string_view>

namespace cupola::detail {

/// Has one loaded library call `replacement` wherever it calls the imported function `name`. Other
/// libraries are not affected. False if it imports no such function.
bool redirect_import(const std::filesystem::path& library, std::string_view name,
                     void* replacement);

}  // namespace cupola::detail
