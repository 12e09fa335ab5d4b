#include <nanobind/stl/pair.h>

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

using Pair = std::pair<int, int>;
CUPOLA_LOOSE_TYPE(VersionLike, "tuple[int, int]");

ArrayView exported_view(const Buffer& buffer) {
  return without_gil([&] { return ArrayView{buffer}; });
}

ArrayView exported_view(const ViewObject& object) { return object.get(); }

Pair device_pair(const ArrayView& view) {
  return {static_cast<int>(view.device().type), view.device().id};
}

template <class Managed>
nb::object to_capsule(Managed* tensor) {
  static constexpr const char* kName =
      std::is_same_v<Managed, dlpack::ManagedTensor> ? "dltensor" : "dltensor_versioned";
  // A consumer renames the capsule, and from then on owns the tensor.
  PyObject* capsule = PyCapsule_New(tensor, kName, [](PyObject* self) {
    if (!PyCapsule_IsValid(self, kName)) return;
    const nb::error_scope keep_current_error;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, kName));
    unused->deleter(unused);
  });
  if (capsule) return nb::steal(capsule);
  tensor->deleter(tensor);
  nb::raise_python_error();
}

template <class Exporter>
AnyObject export_dlpack(const Exporter& self, std::optional<Consumer> stream,
                        const VersionLike& max_version, const AnyObject& dl_device,
                        std::optional<bool> copy) {
  const ArrayView view = exported_view(self);
  if (copy.value_or(false)) raise_buffer_error("copy=True is not supported: copy it afterwards");
  if (!dl_device.is_none() && !dl_device.equal(nb::cast(device_pair(view)))) {
    raise_buffer_error("dl_device must be the device that the memory is on");
  }
  Pair version{};
  if (!max_version.is_none() && !nb::try_cast(max_version, version))
    raise_buffer_error("max_version must be a pair of integers");
  const Consumer consumer = stream.value_or(kLegacyConsumer);
  if (consumer < kNoConsumer) throw ValueError("stream must be a stream's handle, -1 or None");
  hand_over(view, consumer);
  try {
    return version.first >= 1 ? to_capsule(view.to_dlpack())
                              : to_capsule(view.to_unversioned_dlpack());
  } catch (const ValueError& error) {
    raise_buffer_error(error.what());
  }
}

template <class Exporter>
void define_export(nb::handle type) {
  nb::borrow<nb::class_<Exporter>>(type)
      .def("__dlpack__", export_dlpack<Exporter>, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
           "Share the memory, with no copy. It lives as long as the consumer's array.")
      .def(
          "__dlpack_device__",
          [](const Exporter& self) { return device_pair(exported_view(self)); },
          "DLPack's kind of device, and the device's number.");
}

}  // namespace

void hand_over(const ArrayView& view, Consumer consumer) {
  if (consumer == kNoConsumer) return;
  if (view.device().type == dlpack::DeviceType::CudaHost) {
    without_gil([&] { view.hand_over_to_host(); });
  } else if (has_streams(view.device().type)) {
    const Stream stream = borrow_consumer(consumer);
    without_gil([&] { view.hand_over_to(stream); });
  }
}

void bind_dlpack_export(nb::module_& module) {
  define_export<Buffer>(module.attr("Buffer"));
  define_export<ViewObject>(module.attr("StridedMemoryView"));
}

}  // namespace cupola::python
