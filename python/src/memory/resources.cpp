#include <vector>

#include <cupola/memory/legacy_pinned_memory_resource.hpp>

#include "memory/memory.hpp"

namespace cupola::python {
namespace {

/// A resource written in Python.
class PythonResource final : public MemoryResource {
 public:
  explicit PythonResource(nb::handle object) : object_(hold(object)) {}

  nb::object object() const { return held_object(object_); }

  Buffer allocate(std::size_t size, const Stream& stream) override {
    const WithGil gil;
    if (!gil) throw StateError("the interpreter is exiting");
    const nb::object result = call("allocate", nb::make_tuple(size), stream);
    const BindingsLock lock;
    if (const Buffer* buffer = instance_of<Buffer>(result)) return *buffer;
    refuse_type("the result of allocate", "a Buffer", result);
  }

  std::uintptr_t allocate_address(std::size_t, const Stream&) override {
    throw NotImplementedError("a resource written in Python allocates whole buffers");
  }

  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override {
    if (const WithGil gil; gil) {
      const nb::error_scope keep_current_error;
      call("deallocate", nb::make_tuple(address, size), stream);
    }
  }

  bool is_device_accessible() const override { return property("is_device_accessible") != 0; }
  bool is_host_accessible() const override { return property("is_host_accessible") != 0; }
  bool is_managed() const override { return property("is_managed") != 0; }
  int device_id() const override { return property("device_id"); }

 private:
  /// No reference is dropped inside `run_python`, where an exit would do it without the GIL.
  nb::object call(const char* name, const nb::tuple& arguments, const Stream& stream) const {
    const nb::object method = object().attr(name);
    nb::dict keywords;
    keywords["stream"] = stream;
    PyObject* result =
        run_python([&] { return PyObject_Call(method.ptr(), arguments.ptr(), keywords.ptr()); });
    if (!result) nb::raise_python_error();
    return nb::steal(result);
  }

  int property(const char* name) const {
    const WithGil gil;
    if (!gil) throw StateError("the interpreter is exiting");
    return nb::cast<int>(nb::int_{object().attr(name)});
  }

  Owner object_;
};

std::vector<nb::object (*)(const std::shared_ptr<MemoryResource>&)> resource_wrappers;

Stream stream_or_default(nb::handle stream) {
  return stream.is_none() ? Stream::legacy_default() : Stream{StreamArgument{stream}};
}

void bind_any_resource(nb::module_& module) {
  nb::class_<AnyResource>(module, "NativeMemoryResource", nb::is_weak_referenceable(),
                          "What Cupola's own memory resources have in common.")
      .def(
          "allocate",
          [](const AnyResource& self, const AddressLike& size, const StreamLike& stream) {
            return allocate_from(self, size, StreamArgument{stream});
          },
          "size"_a, nb::kw_only(), "stream"_a, "A new Buffer, ready for work on `stream`.")
      .def(
          "deallocate",
          [](const AnyResource& self, const AddressLike& pointer, std::size_t size,
             const StreamLike& stream) {
            deallocate_to(self, pointer, size, StreamArgument{stream});
          },
          "ptr"_a, "size"_a, nb::kw_only(), "stream"_a, "Free memory that no Buffer owns.")
      .def(
          "close",
          [](AnyResource& self) {
            self.canonical.withdraw();
            without_gil([native = std::move(self.native)]() mutable { native.reset(); });
          },
          "Drop this reference. Buffers keep the resource alive.")
      .def_prop_ro(
          "is_closed", [](const AnyResource& self) { return !self.native; },
          "Whether close() has been called.")
      .def_prop_ro(
          "is_device_accessible",
          [](const AnyResource& self) { return self.get()->is_device_accessible(); },
          "Whether kernels can reach its memory.")
      .def_prop_ro(
          "is_host_accessible",
          [](const AnyResource& self) { return self.get()->is_host_accessible(); },
          "Whether the host can reach its memory.")
      .def_prop_ro(
          "is_managed", [](const AnyResource& self) { return self.get()->is_managed(); },
          "Whether its memory migrates by itself.")
      .def_prop_ro(
          "device_id", [](const AnyResource& self) { return self.get()->device_id(); },
          "The device that its memory is on, or -1.");
}

}  // namespace

const std::shared_ptr<MemoryResource>& AnyResource::get() const {
  if (!native) throw StateError("MemoryResource has been closed");
  return native;
}

Buffer allocate_from(const AnyResource& self, nb::handle size, const Stream& stream) {
  const std::size_t bytes = to_size(size, "size");
  return without_gil([&, resource = self.get()] { return resource->allocate(bytes, stream); });
}

void deallocate_to(const AnyResource& self, nb::handle pointer, std::size_t size,
                   const Stream& stream) {
  const std::uintptr_t address = to_address(pointer, "ptr");
  without_gil([&, resource = self.get()] { resource->deallocate(address, size, stream); });
}

void register_resource_wrapper(nb::object (*wrap)(const std::shared_ptr<MemoryResource>&)) {
  // Later wrappers are of more derived classes, and must be tried first.
  resource_wrappers.insert(resource_wrappers.begin(), wrap);
}

std::shared_ptr<MemoryResource> to_resource(nb::handle object) {
  if (object.is_none()) return nullptr;
  // A Python subclass of a native class may override anything, so it is asked in Python.
  if (const AnyResource* own = instance_of<AnyResource>(object);
      own && nb::str{object.type().attr("__module__")}.equal(nb::str{"cupola._core"})) {
    return own->get();
  }
  if (!nb::isinstance(object, package_attribute("cupola._memory", "MemoryResource"))) {
    refuse_type("the memory resource", "a MemoryResource", object);
  }
  return std::make_shared<PythonResource>(object);
}

ResourceLike resource_object(const std::shared_ptr<MemoryResource>& resource) {
  if (const auto* written_in_python = dynamic_cast<PythonResource*>(resource.get())) {
    return written_in_python->object();
  }
  if (nb::object existing = Canonical::find(resource.get())) return existing;
  for (const auto wrap : resource_wrappers) {
    if (nb::object object = wrap(resource)) {
      nb::inst_ptr<AnyResource>(object)->canonical.enrol(resource.get(), object);
      return object;
    }
  }
  return nb::object{nb::none()};
}

void bind_resources(nb::module_& module) {
  bind_any_resource(module);

  using Pinned = ResourceObject<LegacyPinnedMemoryResource>;
  bind_resource<LegacyPinnedMemoryResource>(module, "LegacyPinnedMemoryResource",
                                            "Page-locked host memory that every device can reach.")
      .def("__init__", [](nb::pointer_and_handle<Pinned> self) { construct_resource(self); })
      .def(
          "allocate",
          [](const Pinned& self, const AddressLike& size, const StreamLike& stream) {
            return allocate_from(self, size, stream_or_default(stream));
          },
          "size"_a, nb::kw_only(), "stream"_a = nb::none(), "A new Buffer, usable at once.")
      .def(
          "deallocate",
          [](const Pinned& self, const AddressLike& pointer, std::size_t size,
             const StreamLike& stream) {
            deallocate_to(self, pointer, size, stream_or_default(stream));
          },
          "ptr"_a, "size"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Free memory that no Buffer owns. It waits for the device.");
}

}  // namespace cupola::python
