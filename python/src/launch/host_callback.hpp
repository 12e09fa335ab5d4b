#pragma once

#include <cupola/launch/host_launch.hpp>

#include "core/binding.hpp"

namespace cupola::python {

/// From a Python callable, or from a ctypes function pointer and its data.
HostCallback to_host_callback(nb::handle function, nb::handle user_data);

/// The Python callable behind a callback; None for a function pointer.
nb::object python_callable_of(const HostCallback& callback);

}  // namespace cupola::python
