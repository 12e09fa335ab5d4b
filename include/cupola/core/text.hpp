#pragma once

#include <string>
#include <string_view>

namespace cupola {

/// Text from a file or another process, with what a terminal would act on written as "\x1b".
std::string printable(std::string_view text);

}  // namespace cupola
