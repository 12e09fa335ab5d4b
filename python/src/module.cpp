#include <nanobind/stl/filesystem.h>
#include <cupola/core/installation.hpp>
#include <cupola/core/lifetime.hpp>
#include <cupola/core/simulator.hpp>

#include "core/binding.hpp"
#include "core/functions.hpp"

namespace cupola::python {
namespace {

void bind_installation(nb::module_& module) {
  module.attr("__version__") = version();
  module.def("is_available", is_available, kWithoutGil,
             "Whether a driver and at least one device are present, simulated or real.");
  module.def("collect", collect, kWithoutGil,
             "Carry out the releases that were put off, and unload code that is no longer held.");
  module.def("stand_in_for_cuda_core", [] {
    stands_in_for_cuda_core = true;
    leave_exposed_code_loaded();
  });
  module.def("enable_simulator", simulator::enable);
  module.def("simulator_is_enabled", simulator::is_enabled, kWithoutGil);
  module.def("simulator_folder", simulator::folder);

  for (const nb::handle folder : package_attribute("sys", "path")) {
    if (nb::isinstance<nb::str>(folder)) add_wheel_folder(to_text(folder, "sys.path"));
  }
}

}  // namespace
}  // namespace cupola::python

NB_MODULE(_core, module) {
  using namespace cupola::python;
  embed_library();
  bind_installation(module);
  bind_devices(module);
  bind_streams(module);
  bind_memory(module);
  bind_parking(module);
  bind_checkpoint(module);
  bind_arrays(module);
  bind_kernels(module);
  bind_object_code(module);
  bind_caches(module);
  bind_compilers(module);
  bind_launch(module);
  bind_host_launch(module);
  bind_graphs(module);
  bind_device_resources(module);
  bind_textures(module);
  bind_tensor_maps(module);
  bind_graphics(module);
  module.def("bind_system", [](nanobind::handle target) {
    auto into = nanobind::borrow<nanobind::module_>(target);
    bind_system(into);
    add_missing_constructors(into);
    lock_functions(into);
  });
  add_missing_constructors(module);
  add_signatures(module);
  lock_functions(module);
}
