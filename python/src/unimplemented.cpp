// The methods of cuda.core that Cupola lacks, which say so.

#include "core/binding.hpp"

namespace cupola::python {
namespace {

auto refusal(const char* feature) {
  return [feature](nb::handle, const nb::args&, const nb::kwargs&) {
    throw NotImplementedError(std::string{feature} + " are not implemented in Cupola");
  };
}

void add_method(nb::handle type, const char* name, const char* feature) {
  nb::cpp_function_def(refusal(feature), nb::scope(type), nb::name(name), nb::is_method(),
                       "Not implemented.");
}

template <class Getter>
void add_property(nb::handle type, const char* name, Getter getter, const char* doc) {
  nb::borrow<nb::class_<Context>>(type).def_prop_ro(name, getter, doc);
}

}  // namespace

void bind_unimplemented(nb::module_& module) {
  const nb::object device = module.attr("Device");
  for (const char* name : {"create_opaque_array", "create_mipmapped_array", "create_texture_object",
                           "create_surface_object"}) {
    add_method(device, name, "textures and surfaces");
  }
  add_method(device, "create_context", "green contexts");
  add_method(module.attr("StridedMemoryView"), "as_tensor_map", "tensor maps");
  for (const char* type : {"Device", "Context", "Stream"}) {
    add_property(
        module.attr(type), "resources",
        [](nb::handle self) { refusal("green contexts")(self, {}, {}); }, "Not implemented.");
  }
  add_property(
      module.attr("Context"), "is_green", [](nb::handle) { return false; },
      "False: Cupola makes no green contexts.");
}

}  // namespace cupola::python
