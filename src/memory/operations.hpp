#pragma once

#include <cupola/memory/operations.hpp>

#include "api/driver.hpp"

namespace cupola::detail {

/// Each checks that its buffers are large enough, and leaves it in the form that a graph keeps.
void prepare(Memcpy& copy);
void prepare(Memset& fill);

/// With `dst` and `src` for the operands' addresses.
CUDA_MEMCPY3D native_copy(const Memcpy& copy, std::uintptr_t dst, std::uintptr_t src);

}  // namespace cupola::detail
