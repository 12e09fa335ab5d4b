#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>
#include <cupola/code/object_code.hpp>

#include "core/binding.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(CodeLike, "bytes | bytearray | str | os.PathLike[str]");
CUPOLA_LOOSE_TYPE(NameLike, "str | bytes");

// Below this, giving up the GIL costs more than the copy and the checksum.
constexpr std::size_t kLargeCode = 1 << 16;

ObjectCode wrap_code(CodeType type, nb::handle code, const std::string& name, nb::handle mapping) {
  ObjectCodeOptions options{.name = name};
  if (!mapping.is_none()) {
    if (!nb::hasattr(mapping, "items")) refuse_type("symbol_mapping", "a dict", mapping);
    for (const nb::handle entry : mapping.attr("items")()) {
      options.symbol_mapping.emplace(to_text(entry[0], "a name expression"),
                                     to_text(entry[1], "a symbol"));
    }
  }
  if (PyObject_CheckBuffer(code.ptr())) {
    return ObjectCode::from_bytes(type, std::string{BytesView{code}.text()}, std::move(options));
  }
  std::filesystem::path path;
  if (!nb::try_cast(code, path)) refuse_type("module", "bytes, bytearray or a path", code);
  return without_gil(
      [&] { return ObjectCode::from_file(type, std::move(path), std::move(options)); });
}

nb::bytes serialize_code(const ObjectCode& code) {
  const bool is_quick = code.code().size() < kLargeCode;
  return to_bytes(is_quick ? code.serialize() : without_gil([&] { return code.serialize(); }));
}

ObjectCode deserialize_code(nb::handle data) {
  const BytesView view{data};
  if (view.text().size() < kLargeCode) return ObjectCode::deserialize(view.text());
  return without_gil([&] { return ObjectCode::deserialize(view.text()); });
}

/// Pickles name this function, so it keeps its name for good. A plain C function pickles by
/// reference under every protocol and under cloudpickle.
PyMethodDef rebuild_definition[] = {{"_rebuild_object_code",
                                     [](PyObject*, PyObject* data) -> PyObject* {
                                       try {
                                         return nb::cast(deserialize_code(data)).release().ptr();
                                       } catch (...) {
                                         set_python_error();
                                         return nullptr;
                                       }
                                     },
                                     METH_O, nullptr},
                                    {}};

void bind_storage(nb::module_& module, nb::class_<ObjectCode>& code) {
  if (PyModule_AddFunctions(module.ptr(), rebuild_definition) != 0) nb::raise_python_error();
  const nb::handle rebuild = nb::object{module.attr(rebuild_definition[0].ml_name)}.release();
  code.def("serialize", serialize_code,
           "The code, name, symbol mapping and signatures, versioned and checksummed.")
      .def_static(
          "deserialize", [](const AnyObject& data) { return deserialize_code(data); }, "data"_a,
          "The reverse of serialize(). Using the result runs it: trust its source.")
      .def("save", &ObjectCode::save, "path"_a, kWithoutGil,
           "Write serialize()'s bytes to a file. A failure leaves an existing file as it was.")
      .def_static("load", ObjectCode::load, "path"_a, kWithoutGil, "Read what save() wrote.")
      .def("__reduce_ex__", [rebuild](const ObjectCode& self, int) {
        return nb::make_tuple(rebuild, nb::make_tuple(serialize_code(self)));
      });
}

nb::typed<nb::dict, nb::str, nb::str> signatures_of(const ObjectCode& code) {
  nb::typed<nb::dict, nb::str, nb::str> all;
  for (const Signature& signature : *without_gil([&] { return &code.signatures(); })) {
    all[to_str(signature.symbol)] = to_str(signature.describe());
  }
  return all;
}

nb::typed<nb::dict, nb::str, AnyObject> resources_of(const ObjectCode& code) {
  const nb::object record = package_attribute("cupola._records", "KernelResources");
  nb::typed<nb::dict, nb::str, AnyObject> all;
  for (const KernelResources& kernel : without_gil([&] { return code.resources(); })) {
    all[to_str(kernel.symbol)] = record(kernel.registers, kernel.stack_bytes,
                                        kernel.spill_instructions, kernel.shared_bytes);
  }
  return all;
}

void bind_factories(nb::class_<ObjectCode>& code) {
  for (const auto& [name, type] : {std::pair{"from_cubin", CodeType::Cubin},
                                   {"from_ptx", CodeType::Ptx},
                                   {"from_fatbin", CodeType::Fatbin},
                                   {"from_ltoir", CodeType::LtoIr},
                                   {"from_object", CodeType::Object},
                                   {"from_library", CodeType::Library}}) {
    code.def_static(
        name,
        [kind = type](const CodeLike& module, const std::string& label, const AnyObject& mapping) {
          return wrap_code(kind, module, label, mapping);
        },
        "module"_a, nb::kw_only(), "name"_a = "", "symbol_mapping"_a = nb::none(),
        "Wrap bytes, or read a file; a str is always a path.");
  }
  code.def_static(
      "open", ObjectCode::open, "path"_a, kWithoutGil,
      "Read a cubin, a fatbin, PTX or what save() wrote, telling them apart by their contents.");
}

}  // namespace

void bind_object_code(nb::module_& module) {
  nb::class_<ObjectCode> code(module, "ObjectCode", nb::is_weak_referenceable(),
                              "Compiled code. It can be pickled, with no driver on either side.");
  refuse_construction(code, "Use Program.compile, Linker.link or one of the from_* factories.");
  define_equality(code, [](const ObjectCode& self) { return self.identity(); });
  bind_factories(code);
  bind_storage(module, code);
  code.def(
          "get_kernel",
          [](const ObjectCode& self, const NameLike& name, std::optional<std::string> signature) {
            const std::string text = to_text(name, "name");
            return without_gil(
                [&] { return signature ? self.kernel(text, *signature) : self.kernel(text); });
          },
          "name"_a, "signature"_a = nb::none(),
          "A kernel, by name expression, by symbol, or by its C++ name if only one has that.\n\n"
          "`signature` declares types that the code does not give, as in 'float, float*, int'.")
      .def_prop_ro("signatures", signatures_of,
                   "Each kernel's name and types, by symbol. It needs no GPU.")
      .def("get_resources", resources_of,
           "Each kernel's registers, spills and shared memory, by symbol. It needs no GPU.")
      .def_prop_ro(
          "log", [](const ObjectCode& self) { return to_str(self.log()); },
          "The compiler's warnings and remarks. They are not serialized.")
      .def("get_kernels", &ObjectCode::kernels, kWithoutGil, "All its kernels.")
      .def(
          "get_global",
          [](const ObjectCode& self, const NameLike& name, const DeviceLike& device) {
            const std::string text = to_text(name, "name");
            const Device on = to_device(device);
            return without_gil([&] { return self.global(text, on); });
          },
          "name"_a, "device"_a = nb::none(),
          "A Buffer over a __device__ or __constant__ variable, to copy to and from.")
      .def_prop_ro(
          "code",
          [](const ObjectCode& self) {
            if (self.path().empty()) return AnyObject{to_bytes(self.code())};
            return AnyObject{nb::str{nb::cast(self.path())}};
          },
          "Its bytes, or the path that it was made from.")
      .def_prop_ro(
          "name", [](const ObjectCode& self) { return to_str(self.name()); }, "The code's name.")
      .def_prop_ro(
          "code_type", [](const ObjectCode& self) { return to_string(self.type()); },
          "'cubin', 'ptx', 'ltoir', 'fatbin', 'object' or 'library'.")
      .def_prop_ro("arch", &ObjectCode::arch,
                   "Its target, as in 'sm_90', or '' if it does not say.")
      .def_prop_ro(
          "symbol_mapping",
          [](const ObjectCode& self) {
            nb::typed<nb::dict, nb::str, nb::bytes> mapping;
            for (const auto& [expression, symbol] : self.symbol_mapping()) {
              mapping[to_str(expression)] = to_bytes(symbol);
            }
            return mapping;
          },
          "A copy of the map from name expressions to symbols.")
      .def_prop_ro(
          "handle", [](const ObjectCode& self) { return std::uintptr_t(self.handle()); },
          kWithoutGil, "The CUlibrary as an integer. Reading it loads the code.")
      .def(
          "get_module",
          [](const ObjectCode& self) { return std::uintptr_t(self.module_on(Device::current())); },
          kWithoutGil, "Its CUmodule on the current device, as an integer.")
      .def("__repr__", repr_with_handle);
}

}  // namespace cupola::python
