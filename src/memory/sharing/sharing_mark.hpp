#pragma once

#include <cupola/core/handle.hpp>

namespace cupola::detail {

/// The driver leaves no sign of a shared pool or of shared virtual memory, and `suspend` needs one.
constexpr const char* kSharingMarkName = "cupola-shared-memory";

/// While any of these lives, the process maps an empty file of that name, which others can see.
Owner sharing_mark();

}  // namespace cupola::detail
