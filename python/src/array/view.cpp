#include <nanobind/stl/vector.h>

#include "array/arrays.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

using dlpack::DeviceType;
using StreamNumber = std::optional<AddressLike>;

/// Reads an array for use on a stream, and orders that stream after the array's producer. Later
/// uses of the view are ordered both ways.
template <class Read>
ViewObject view_for(const StreamNumber& stream, Read read) {
  // 0 is the legacy stream to the driver, but the protocols forbid it.
  const Consumer given = stream ? nb::cast<Consumer>(nb::int_{*stream}) : kNoConsumer;
  if (given < kNoConsumer) throw ValueError("stream_ptr must be a stream's handle, or -1");
  const Consumer consumer = given == 0 ? kLegacyConsumer : given;
  ReadArray array = read(consumer);
  const ArrayView& view = array.object.get();
  if (!stream && view.device().type != DeviceType::CudaHost) {
    raise_buffer_error("stream=None is ambiguous with view(): pass a stream's handle, or -1");
  }
  if (consumer == kNoConsumer || (!array.producer && !array.query)) return std::move(array.object);
  if (!array.is_waited_for) {
    CUstream_st* producer =
        array.producer ? array.producer : array.query.ask(array.query.library, view.device().id);
    without_gil([&] {
      view.take_over_from(producer, Stream::borrow(reinterpret_cast<CUstream_st*>(consumer)));
    });
  }
  array.object.view = array.ordered_view();
  return std::move(array.object);
}

ViewObject from_any_interface(const AnyObject& object, const StreamNumber& stream) {
  return view_for(stream, [&](Consumer consumer) { return read_array(object, consumer); });
}

ViewObject from_dlpack(const AnyObject& object, const StreamNumber& stream) {
  return view_for(stream, [&](Consumer consumer) {
    const ExchangeApi* api = exchange_api_of(object);
    return api ? read_through_exchange_api(*api, object) : read_through_dlpack(object, consumer);
  });
}

ViewObject from_cuda_interface(const AnyObject& object, const StreamNumber& stream) {
  return view_for(stream, [&](Consumer) { return read_cuda_interface(object); });
}

nb::object to_numpy_dtype(nb::handle dtype) {
  if (dtype.is_none()) return nb::none();
  nb::object result = package_attribute("numpy", "dtype")(dtype);
  require_plain_dtype(result, "dtype");
  return result;
}

AnyObject dtype_of_view(const ViewObject& self) {
  if (self.dtype) return to_numpy_dtype(self.dtype);
  if (!self.view || self.view->element() == dlpack::kUntyped) return nb::none();
  return package_attribute("cupola.utils._views", "dtype_named")(to_string(self.view->element()));
}

ViewObject from_buffer(nb::handle_t<Buffer> object, const StridedLayout::Numbers& shape,
                       const std::optional<StridedLayout::Numbers>& strides,
                       std::optional<std::size_t> itemsize, const AnyObject& given_dtype,
                       bool is_readonly) {
  const auto buffer = nb::cast<Buffer>(object);
  const nb::object dtype = to_numpy_dtype(given_dtype);
  if (!itemsize && dtype.is_none()) throw ValueError("Either itemsize or dtype must be specified");
  const std::size_t width =
      dtype.is_none() ? *itemsize : nb::cast<std::size_t>(dtype.attr("itemsize"));
  if (itemsize.value_or(width) != width) {
    throw ValueError("itemsize (" + std::to_string(*itemsize) +
                     ") does not match dtype.itemsize (" + std::to_string(width) + ")");
  }
  const ArrayViewOptions options{dtype.is_none() ? dlpack::kUntyped : element_of(dtype),
                                 is_readonly};
  StridedLayout layout =
      strides ? StridedLayout{shape, *strides, width} : StridedLayout{shape, width};
  return {without_gil([&] { return ArrayView{buffer, std::move(layout), options}; }),
          nb::borrow(object), dtype};
}

nb::typed<nb::object, ViewObject> view_again(nb::handle_t<ViewObject> object,
                                             const std::optional<StridedLayout>& given_layout,
                                             const AnyObject& given_dtype) {
  if (!given_layout && given_dtype.is_none()) return nb::borrow(object);
  const auto& self = nb::cast<const ViewObject&>(object);
  const StridedLayout& layout = given_layout ? *given_layout : self.get().layout();
  const nb::object dtype = given_dtype.is_none() ? self.dtype : to_numpy_dtype(given_dtype);
  if (dtype && nb::hasattr(dtype, "itemsize") &&
      nb::cast<std::size_t>(dtype.attr("itemsize")) != layout.item_size()) {
    throw ValueError("The dtype's itemsize does not match the layout's: repack the layout too");
  }
  const dlpack::DataType element = given_dtype.is_none() ? self.get().element() : element_of(dtype);
  return nb::cast(ViewObject{self.get().view(layout, element), self.exporter, dtype});
}

/// Either side may be any array.
void copy_between(nb::handle to, nb::handle from, nb::handle stream, nb::handle allocator,
                  std::optional<bool> blocking) {
  const StreamArgument on{stream.is_none() ? nb::cast(Stream::legacy_default())
                                           : nb::borrow(stream)};
  const auto view_of = [&](nb::handle array) {
    if (const auto* view = instance_of<ViewObject>(array)) return view->get();
    if (const auto buffer = copy_of<Buffer>(array))
      return without_gil([&] { return ArrayView{*buffer}; });
    return read_array(array, consumer_for(on)).ordered_view();
  };
  const ArrayView destination = view_of(to);
  const ArrayView source = view_of(from);
  const ArrayCopyOptions options{to_resource(allocator), blocking};
  without_gil([&] { destination.copy_from(source, on, options); });
}

void bind_view_makers(nb::class_<ViewObject>& type) {
  type.def(
          "__init__",
          [](ViewObject* self, const AnyObject& object, const StreamNumber& stream) {
            if (PyErr_WarnEx(PyExc_DeprecationWarning,
                             "Constructing a StridedMemoryView directly is deprecated: use one of "
                             "its from_ methods",
                             1) != 0) {
              nb::raise_python_error();
            }
            new (self)
                ViewObject{object.is_none() ? ViewObject{} : from_any_interface(object, stream)};
          },
          "obj"_a = nb::none(), "stream_ptr"_a = nb::none())
      .def_static(
          "from_any_interface", from_any_interface, "obj"_a, "stream_ptr"_a = nb::none(),
          "View an array by the first protocol that it speaks.\n\n"
          "The stream `stream_ptr` is ordered after the array's library, and so are the view's\n"
          "launches and copies, which that library then waits for. -1 orders nothing.")
      .def_static("from_dlpack", from_dlpack, "obj"_a, "stream_ptr"_a = nb::none(),
                  "Like from_any_interface(), but by DLPack alone.")
      .def_static("from_cuda_array_interface", from_cuda_interface, "obj"_a,
                  "stream_ptr"_a = nb::none(),
                  "Like from_any_interface(), but by __cuda_array_interface__ alone.")
      .def_static(
          "from_array_interface",
          [](const AnyObject& object) { return read_host_interface(object).object; }, "obj"_a,
          "View host memory by NumPy's __array_interface__.")
      .def_static("from_buffer", from_buffer, "buffer"_a, "shape"_a, "strides"_a = nb::none(),
                  nb::kw_only(), "itemsize"_a = nb::none(), "dtype"_a = nb::none(),
                  "is_readonly"_a = false, "View a Buffer. Strides count elements.")
      .def("view", view_again, "layout"_a = nb::none(), "dtype"_a = nb::none(),
           "The same memory with another layout or dtype.");
}

void bind_view_facts(nb::class_<ViewObject>& type) {
  const auto layout = [](const ViewObject& self) { return self.get().layout(); };
  type.def_prop_ro(
          "ptr", [](const ViewObject& self) { return self.view ? self.view->address() : 0; },
          "The address of the element whose indices are all 0.")
      .def_prop_ro(
          "shape",
          [](const ViewObject& self) { return to_number_tuple(self.get().layout().shape()); },
          "The extent of each axis.")
      .def_prop_ro(
          "strides",
          [](const ViewObject& self) {
            return self.empty_strides ? NumberTuple{self.empty_strides}
                                      : strides_of(self.get().layout(), 1);
          },
          "The strides in elements. None means C order.")
      .def_prop_ro(
          "size", [](const ViewObject& self) { return self.get().layout().volume(); },
          "The number of elements.")
      .def_prop_ro("layout", layout, "Its shape and strides, from which others can be made.")
      .def_prop_ro("_layout", layout)
      .def_prop_ro("dtype", dtype_of_view, "NumPy's dtype; None if only the itemsize is known.")
      .def_prop_ro(
          "device_id",
          [](const ViewObject& self) {
            const dlpack::Device device = self.get().device();
            return device.type == DeviceType::Cpu ? -1 : device.id;
          },
          "-1 for the CPU's memory.")
      .def_prop_ro(
          "is_device_accessible",
          [](const ViewObject& self) {
            return self.view && self.view->device().type != DeviceType::Cpu;
          },
          "Whether its producer says that kernels can reach it.")
      .def_prop_ro(
          "readonly", [](const ViewObject& self) { return self.view && self.view->is_read_only(); },
          "Whether it must not be written.")
      .def_prop_ro(
          "exporting_obj",
          [](const ViewObject& self) {
            return AnyObject{self.exporter ? self.exporter : nb::none()};
          },
          "The array or the Buffer that it is a view of.")
      .def("__repr__", [](nb::handle self) {
        return package_attribute("cupola.utils._views", "describe")(self);
      });
}

}  // namespace

const ArrayView& ViewObject::get() const {
  if (!view) throw ValueError("the StridedMemoryView was made of nothing");
  return *view;
}

void bind_arrays(nb::module_& module) {
  bind_layout(module);
  nb::class_<ViewObject> type(module, "StridedMemoryView", nb::is_weak_referenceable(),
                              nb::pooled(), "Any library's array, which it keeps alive.");
  bind_view_makers(type);
  bind_view_facts(type);
  type.def(
          "copy_from",
          [](nb::handle_t<ViewObject> self, const AnyObject& other, const StreamLike& stream,
             const AnyObject& allocator, std::optional<bool> blocking) {
            copy_between(self, other, stream, allocator, blocking);
          },
          "other"_a, "stream"_a, "allocator"_a = nb::none(), "blocking"_a = nb::none(),
          "Copy from a view or an array of the same dtype, whose shape broadcasts to this "
          "one's.\n\n"
          "Either may have any strides. `allocator` gives any device memory needed on the way. By\n"
          "default the call waits if either side is host memory.")
      .def(
          "copy_to",
          [](nb::handle_t<ViewObject> self, const AnyObject& other, const StreamLike& stream,
             const AnyObject& allocator, std::optional<bool> blocking) {
            copy_between(other, self, stream, allocator, blocking);
          },
          "other"_a, "stream"_a = nb::none(), "allocator"_a = nb::none(), "blocking"_a = nb::none(),
          "The reverse of copy_from; by default on the legacy default stream.");
  type.attr("__dlpack_c_exchange_api__") = nb::steal(
      PyCapsule_New(const_cast<ExchangeApi*>(&own_exchange_api()), "dlpack_exchange_api", nullptr));
  bind_dlpack_export(module);
  bind_typed_array(module);
}

}  // namespace cupola::python
