#include "code/launch_config.hpp"
#include "graph/kinds/kind.hpp"
#include "launch/arguments.hpp"
#include "launch/module.hpp"

namespace cupola::python {
namespace {

nb::object value_of(const Parameter& parameter, std::span<const std::byte> bytes) {
  nb::bytes raw{bytes.data(), bytes.size()};
  const bool is_pointer = parameter.kind == Parameter::Kind::Pointer;
  if (!is_pointer && parameter.kind != Parameter::Kind::Scalar) return raw;
  return package_attribute("cupola.graph._arguments", "decode")(
      raw, is_pointer ? "uint64" : to_string(parameter.dtype));
}

AnyObject arguments_of(const KernelCall& call) {
  if (call.kernel().is_closed()) return nb::object{nb::none()};
  nb::list values;
  for (const Parameter& parameter : call.kernel().signature().parameters)
    values.append(value_of(parameter, call.argument(values.size())));
  for (const auto& [index, target] : call.references()) {
    if (const auto* buffer = std::get_if<Buffer>(&target)) {
      if (call.argument(index).size() == sizeof(void*)) values[index] = nb::cast(Buffer{*buffer});
    } else if (const auto* symbol = std::get_if<Symbol>(&target)) {
      const auto input = symbol->as_input();
      values[index] = input ? nb::cast(*input) : nb::cast(*symbol->as_condition());
    }
  }
  return nb::object{nb::tuple{values}};
}

/// Written by hand, as `launch` is: graphs of many thousands of nodes are made of these.
template <class Self>
PyObject* add_launch(PyObject* self, PyObject* const* objects, Py_ssize_t count,
                     PyObject* keywords) {
  const BindingsLock lock;
  try {
    if (count < 2 || (keywords && NB_TUPLE_GET_SIZE(keywords) > 0)) {
      const nb::object by_name =
          package_attribute("cupola._launch", "add_with_keywords")(nb::handle{self});
      return PyObject_Vectorcall(by_name.ptr(), objects, count, keywords);
    }
    const auto* config = instance_of<LaunchConfig>(objects[0]);
    if (!config) refuse_type("config", "a LaunchConfig", objects[0]);
    const auto* kernel = instance_of<Kernel>(objects[1]);
    if (!kernel) refuse_as_kernel(objects[1]);
    if (!nb::inst_ready(self)) throw TypeError("the object has not been initialized");
    const auto* adder = adder_of(*nb::inst_ptr<Self>(self));
    const PythonArguments arguments{kernel->name(), {objects + 2, objects + count}};
    return node_object(
               without_gil([&] { return adder->launch(*config, *kernel, arguments.view()); }))
        .release()
        .ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

template <>
void bind_kind<NodeType::Kernel>(const KindBinder& binder) {
  using Call = const KernelCall&;
  NodeClass<NodeType::Kernel>(binder.module, "KernelNode", "Launches a kernel.")
      .attribute(
          "grid", [](Call call) { return to_tuple(call.config.grid); },
          "The blocks, or the clusters, in each dimension.")
      .attribute(
          "block", [](Call call) { return to_tuple(call.config.block); },
          "The threads of a block in each dimension.")
      .attribute(
          "shmem_size", [](Call call) { return call.config.shmem_size; },
          "The bytes of dynamic shared memory.")
      .attribute(
          "config", [](Call call) { return call.config; }, "A copy of its LaunchConfig.")
      .attribute("args", arguments_of,
                 "A tuple of its arguments: Buffers, inputs, conditions and numbers, and bytes "
                 "where the type is not known. None if the kernel is not.")
      .def_prop_ro(
          "device_handle", [](const NodeObject& self) { return self.node.device_handle(); },
          kWithoutGil, "The cudaGraphDeviceNode_t of a node that `is_device_updatable`.")
      .def_prop_ro(
          "kernel", [](const NodeObject& self) { return NodeHandle<Kernel>{resource_of(self)}; },
          "The kernel; None if another library's cannot be identified.")
      .def(
          "update",
          [](const NodeObject& self, const std::optional<LaunchConfig>& config,
             const std::optional<Kernel>& kernel, const AnyObject& args) {
            auto call = current_params<KernelCall>(self);
            if (kernel && args.is_none())
              throw ValueError("changing the kernel requires args: () if it takes none");
            if (config) call.config = *config;
            if (!args.is_none())
              call = to_kernel_call(call.config, kernel.value_or(call.kernel()), nb::tuple{args});
            update_node(self, std::move(call));
          },
          nb::kw_only(), "config"_a = nb::none(), "kernel"_a = nb::none(), "args"_a = nb::none(),
          "Change it for later instantiations. What is omitted stays.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    static PyMethodDef launch_definition{
        "launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(add_launch<Self>)),
        METH_FASTCALL | METH_KEYWORDS,
        "launch($self, config, kernel, *args)\n--\n\n"
        "Add a kernel node. Its arguments are checked as in a launch."};
    type.attr("launch") = nb::steal(
        PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &launch_definition));
  });
}

}  // namespace cupola::python
