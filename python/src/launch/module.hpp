#pragma once

#include <cupola/launch/module.hpp>

#include "core/binding.hpp"

namespace cupola::python {

/// `ops.scale[grid, block]`.
struct BoundFunction {
  Function function;
  LaunchConfig config;
  /// Empty to follow the arrays.
  std::optional<Stream> stream;
};

/// From the arguments of `cupola.load`.
ModuleOptions read_module_options(nb::handle options, nb::handle instantiate, nb::handle cache);

void bind_module(nb::module_& module);

}  // namespace cupola::python
