#pragma once

#include "core/interpreter.hpp"

/// What the bindings add to every function that nanobind makes.
namespace cupola::python {

/// Lets `inspect.signature` read them.
void add_signatures(nb::module_& module);

/// Gives each class that has no `__init__`, and so no signature, one that refuses.
void add_missing_constructors(nb::module_& module);

/// On free-threaded Python, has each function in `scope` and its classes take `BindingsLock`.
void lock_functions(nb::handle scope);

}  // namespace cupola::python
