#include <cupola/code/object_code.hpp>

#include "core/binding.hpp"

namespace cupola::python {
namespace {

void bind_attributes(nb::module_& module) {
  nb::class_<KernelAttributes> attributes(module, "KernelAttributes",
                                          "A kernel's attributes on one device.");
  refuse_construction(attributes, "Use Kernel.attributes.");
  attributes.def(
      "__getitem__",
      [](const KernelAttributes& self, const DeviceLike& device) {
        return self.kernel().attributes(to_device(device));
      },
      "The same kernel's attributes on another device.");
  const auto add = [&]<class Type>(const char* name, int number, Type) {
    attributes.def_prop_ro(
        name, [number](const KernelAttributes& self) { return Type(self.query(number)); },
        kWithoutGil, "The driver's function attribute of this name.");
  };
  const auto add_settable = [&]<class Type>(const char* name, int number, Type) {
    attributes.def_prop_rw(
        name, [number](const KernelAttributes& self) { return Type(self.query(number)); },
        [number](const KernelAttributes& self, Type value) { self.change(number, value); },
        kWithoutGil, "The driver's function attribute of this name. It can be set.");
  };
#define X(name, type, number) add(#name, number, type{});
#define SETTABLE(name, type, number) add_settable(#name, number, type{});
  CUPOLA_KERNEL_ATTRIBUTES(X, SETTABLE)
#undef SETTABLE
#undef X
}

AnyObject suggest_block_size(const KernelOccupancy& self, const AnyObject& needed, int limit) {
  const BlockSizeSuggestion best = [&] {
    if (PyCallable_Check(needed.ptr())) {
      const auto ask = [&](int block_size) {
        const WithGil gil;
        return gil ? to_size(needed(block_size), "the shared memory needed") : 0;
      };
      return without_gil([&] { return self.max_potential_block_size(ask, limit); });
    }
    if (type_name_of(needed) == "CUoccupancyB2DSize") {
      // Its callers give the function's address as `_ptr`, which is what `getPtr` returns.
      const auto ask = to_handle<std::size_t (*)(int)>(needed.attr("getPtr")());
      return without_gil([&] { return self.max_potential_block_size(std::function{ask}, limit); });
    }
    const std::size_t bytes = to_size(needed, "dynamic_shared_memory_needed");
    return without_gil([&] { return self.max_potential_block_size(bytes, limit); });
  }();
  return package_attribute("cupola._records", "MaxPotentialBlockSizeOccupancyResult")(
      best.min_grid_size, best.max_block_size);
}

void bind_occupancy(nb::module_& module) {
  nb::class_<KernelOccupancy> occupancy(module, "KernelOccupancy",
                                        "How much of a kernel fits on the device at a time.");
  refuse_construction(occupancy, "Use Kernel.occupancy.");
  const auto with_stream = [](auto query) {
    return
        [query](const KernelOccupancy& self, const LaunchConfig& config, const StreamLike& stream) {
          const StreamArgument on{stream};
          return without_gil([&] { return (self.*query)(config, on); });
        };
  };
  occupancy
      .def("max_active_blocks_per_multiprocessor",
           &KernelOccupancy::max_active_blocks_per_multiprocessor, "block_size"_a,
           "dynamic_shared_memory_size"_a, kWithoutGil, "The blocks that one multiprocessor holds.")
      .def("max_potential_block_size", suggest_block_size, "dynamic_shared_memory_needed"_a,
           "block_size_limit"_a,
           "The block size that fills the device best, and the grid that it takes.\n\n"
           "The shared memory is a number of bytes, or a function of the block size.")
      .def("available_dynamic_shared_memory_per_block",
           &KernelOccupancy::available_dynamic_shared_memory_per_block,
           "num_blocks_per_multiprocessor"_a, "block_size"_a, kWithoutGil,
           "The bytes that each block could have, with that many resident.")
      .def("max_potential_cluster_size", with_stream(&KernelOccupancy::max_potential_cluster_size),
           "config"_a, nb::kw_only(), "stream"_a, "The largest cluster that could be launched.")
      .def("max_active_clusters", with_stream(&KernelOccupancy::max_active_clusters), "config"_a,
           nb::kw_only(), "stream"_a, "The clusters that the device holds at once.");
}

Kernel kernel_from_handle(const AddressLike& handle, const std::optional<ObjectCode>& code) {
  auto* native = to_handle<CUkern_st*>(handle);
  const Owner owner = code ? std::make_shared<ObjectCode>(*code) : nullptr;
  Kernel kernel = without_gil([&] { return Kernel::borrow(native, owner); });
  if (code && kernel.code() && kernel.code() != code &&
      PyErr_WarnEx(PyExc_UserWarning, "the kernel does not belong to the given ObjectCode", 1) !=
          0) {
    nb::raise_python_error();
  }
  return kernel;
}

}  // namespace

void bind_kernels(nb::module_& module) {
  bind_attributes(module);
  bind_occupancy(module);

  nb::class_<Kernel> kernel(module, "Kernel", nb::is_weak_referenceable(),
                            "A __global__ function. It keeps its code loaded.");
  refuse_construction(kernel, "Use ObjectCode.get_kernel.");
  define_equality(kernel, [](const Kernel& self) { return std::hash<std::string>{}(self.name()); });
  kernel
      .def_static("from_handle", kernel_from_handle, "handle"_a, "mod"_a = nb::none(),
                  "Wrap a CUkernel. `mod` is kept alive with one that Cupola did not load.")
      .def_prop_ro(
          "handle", [](const Kernel& self) { return std::uintptr_t(self.handle()); },
          "The CUkernel as an integer.")
      .def_prop_ro(
          "name", [](const Kernel& self) { return to_str(self.name()); },
          "The kernel's demangled name.")
      .def_prop_ro(
          "signature", [](const Kernel& self) { return to_str(self.signature().describe()); },
          "What arguments are checked against, as in 'scale(float*, int)'.")
      .def_prop_ro(
          "num_arguments", [](const Kernel& self) { return self.signature().parameters.size(); },
          "The number of its parameters.")
      .def_prop_ro(
          "arguments_info",
          [](const Kernel& self) {
            const nb::object info = package_attribute("cupola._records", "ParamInfo");
            nb::typed<nb::list, AnyObject> all;
            for (const Parameter& parameter : self.signature().parameters) {
              all.append(info(parameter.offset, parameter.size));
            }
            return all;
          },
          "The offset and size of each parameter.")
      .def_prop_ro(
          "attributes", [](const Kernel& self) { return self.attributes(); }, kWithoutGil,
          "On the current device; index it for another.")
      .def_prop_ro(
          "occupancy", [](const Kernel& self) { return self.occupancy(); }, kWithoutGil,
          "On the current device.")
      .def("__repr__", repr_with_handle);
}

}  // namespace cupola::python
