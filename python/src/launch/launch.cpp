#include <cupola/launch/launch.hpp>

#include "code/launch_config.hpp"
#include "launch/arguments.hpp"
#include "launch/module.hpp"

namespace cupola::python {
namespace {

/// Written by hand: going through nanobind's dispatch and a tuple of arguments adds about half.
[[gnu::hot]] PyObject* launch_fastcall(PyObject*, PyObject* const* objects, Py_ssize_t count,
                                       PyObject* keywords) {
  const BindingsLock lock;
  try {
    if (keywords && NB_TUPLE_GET_SIZE(keywords) > 0) {
      const nb::object by_name = package_attribute("cupola._launch", "launch_with_keywords");
      return PyObject_Vectorcall(by_name.ptr(), objects, count, keywords);
    }
    if (count < 3) throw TypeError("launch() needs a stream, a config and a kernel");
    const StreamArgument given{objects[0]};
    const Stream& stream = given;
    const auto* config = instance_of<LaunchConfig>(objects[1]);
    if (!config) refuse_type("config", "a LaunchConfig", objects[1]);
    const auto* kernel = instance_of<Kernel>(objects[2]);
    if (!kernel) refuse_as_kernel(objects[2]);
    const PythonArguments arguments{kernel->name(), {objects + 3, objects + count}, &stream};

    without_gil([&] { launch(stream, *config, *kernel, arguments.view()); });
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

PyMethodDef launch_definition[] = {
    {"launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(launch_fastcall)),
     METH_FASTCALL | METH_KEYWORDS,
     "launch(stream, config, kernel, *kernel_args)\n--\n\n"
     "Queue a kernel. Arguments are checked against its signature, and converted to it.\n\n"
     "A pointer takes a Buffer or any library's contiguous array, whose stream is waited for\n"
     "and then waits for the kernel."},
    {}};

}  // namespace

void bind_launch(nb::module_& module) {
  bind_launch_config(module);
  bind_module(module);
  bind_tuning(module);
  module.def("use_default_types", PythonArguments::use_default_types);
  if (PyModule_AddFunctions(module.ptr(), launch_definition) != 0) nb::raise_python_error();
}

}  // namespace cupola::python
