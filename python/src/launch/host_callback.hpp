#pragma once

#include <cupola/launch/host_launch.hpp>

#include "core/binding.hpp"

namespace cupola::python {

/// From a Python callable, or from a ctypes function pointer and its data.
HostCallback to_host_callback(nb::handle function, nb::handle user_data);

/// The Python callable behind a callback; None for a function pointer.
nb::object python_callable_of(const HostCallback& callback);

/// The same for a graph's node, whose callable the garbage collector is told of.
HostCallback to_node_callback(nb::handle function, nb::handle user_data);
bool has_node_callbacks();
/// Part of a `tp_traverse`, for what `visit_callbacks` gives.
int report_to_collector(const HostCallback& callback, std::size_t sharers, visitproc visit,
                        void* arg);

}  // namespace cupola::python
