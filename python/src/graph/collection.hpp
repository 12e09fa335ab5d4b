#pragma once

#include <cupola/graph/collection.hpp>

#include "launch/host_callback.hpp"

/// Lets the garbage collector see an object whose graph calls one of that object's methods.
namespace cupola::python {

template <class GraphHandle>
int traverse_callbacks(const GraphHandle& handle, visitproc visit, void* arg) {
  int status = 0;
  if (!has_node_callbacks()) return status;
  visit_callbacks(handle, [&](const HostCallback& callback, std::size_t sharers) {
    if (status == 0) status = report_to_collector(callback, sharers, visit, arg);
  });
  return status;
}

/// The `tp_traverse` of a class that is a handle, or that has the handle `node`.
template <class T>
int traverse_graph_object(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  const T& object = *nb::inst_ptr<T>(self);
  if constexpr (requires { object.owner; }) Py_VISIT(object.owner.ptr());
  if constexpr (requires { object.node; }) {
    return traverse_callbacks(object.node, visit, arg);
  } else {
    return traverse_callbacks(object, visit, arg);
  }
}

/// They need no `tp_clear`: clearing the callback's own object breaks the cycle.
template <class T>
inline const PyType_Slot kCollectedSlots[] = {
    {Py_tp_traverse, reinterpret_cast<void*>(traverse_graph_object<T>)}, {}};

}  // namespace cupola::python
