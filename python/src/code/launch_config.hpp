#pragma once

#include <cupola/code/launch_config.hpp>

#include "core/binding.hpp"

namespace cupola::python {

CUPOLA_LOOSE_TYPE(Dims, "tuple[int, int, int]");

Dims to_tuple(Dim3 size);
void bind_launch_config(nb::module_& module);

}  // namespace cupola::python
