// cupola.Array: a typed array in device memory.

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(ShapeLike, "int | collections.abc.Sequence[int]");

/// NumPy knows names such as "bfloat16" only once ml_dtypes has been imported.
nb::object plain_dtype(nb::handle dtype) {
  const bool is_listed = PyUnicode_Check(dtype.ptr()) && parse_dtype(to_text(dtype, "dtype"));
  nb::object result = is_listed ? package_attribute("cupola.utils._views", "dtype_named")(dtype)
                                : package_attribute("numpy", "dtype")(dtype);
  require_plain_dtype(result, "dtype");
  return result;
}

ArrayObject allocate_array(nb::handle shape, const nb::object& dtype,
                           const std::optional<StreamLike>& given) {
  const Stream stream = given ? Stream{StreamArgument{*given}} : Stream::legacy_default();
  StridedLayout layout{to_numbers(PyIndex_Check(shape.ptr()) ? nb::make_tuple(shape) : shape),
                       nb::cast<std::size_t>(dtype.attr("itemsize"))};
  const dlpack::DataType element = element_of(dtype);
  const Stream placed = without_gil([&] { return stream.on(stream.device()); });
  return {{without_gil([&] { return ArrayView::allocate(std::move(layout), element, placed); }),
           {},
           dtype},
          placed};
}

/// NumPy's buffer protocol lacks some types, such as bfloat16, so their bytes are taken.
nb::object bytes_of(const nb::object& array) {
  return array.attr("reshape")(-1).attr("view")("u1");
}

ArrayObject from_host(const AnyObject& values, const AnyObject& dtype,
                      const std::optional<StreamLike>& stream) {
  nb::object host = package_attribute("numpy", "asarray")(
      values, dtype.is_none() ? nb::object{dtype} : plain_dtype(dtype));
  host = host.attr("astype")(host.attr("dtype").attr("newbyteorder")("="), "order"_a = "C",
                             "copy"_a = false);
  ArrayObject array = allocate_array(host.attr("shape"), plain_dtype(host.attr("dtype")), stream);
  const BytesView source{bytes_of(host)};
  without_gil([&] {
    array.get().as_buffer().copy_from(source.bytes(), array.stream);
    array.stream.sync();
  });
  return array;
}

AnyObject to_host(const ArrayObject& self) {
  const nb::object host =
      package_attribute("numpy", "empty")(to_number_tuple(self.get().layout().shape()), self.dtype);
  const BytesView destination{bytes_of(host), true};
  without_gil([&] { self.get().as_buffer().copy_to(destination.bytes(), self.stream); });
  return host;
}

}  // namespace

void bind_typed_array(nb::module_& module) {
  nb::class_<ArrayObject, ViewObject>(module, "Array", nb::is_weak_referenceable(),
                                      "A typed array in device memory. It is a kernel argument, "
                                      "and other libraries take it by DLPack.\n\n"
                                      "Work that uses it is ordered against its stream, so "
                                      "to_host() sees the results of any other.")
      .def(
          "__init__",
          [](ArrayObject* self, const ShapeLike& shape, const AnyObject& dtype,
             const std::optional<StreamLike>& stream) {
            const ArrayObject& array =
                *new (self) ArrayObject{allocate_array(shape, plain_dtype(dtype), stream)};
            without_gil([&] { array.get().as_buffer().fill(std::uint8_t{0}, array.stream); });
          },
          "shape"_a, "dtype"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Make an array of zeros on the device of `stream`, or else on the current device.")
      .def_static("from_host", from_host, "values"_a, "dtype"_a = nb::none(), nb::kw_only(),
                  "stream"_a = nb::none(),
                  "A copy of a NumPy array, or of anything that NumPy can make one of.")
      .def("to_host", to_host,
           "A copy as a NumPy array, once the work that uses this one has ended.")
      .def_ro("stream", &ArrayObject::stream, "The stream that it was made on.")
      .def_prop_ro(
          "ndim", [](const ArrayObject& self) { return self.get().layout().ndim(); },
          "The number of axes.")
      .def_prop_ro(
          "nbytes", [](const ArrayObject& self) { return self.get().ref().size; },
          "Its size in bytes.")
      .def_prop_ro(
          "buffer", [](const ArrayObject& self) { return self.get().as_buffer(); }, kWithoutGil,
          "The Buffer that holds the array's elements.")
      .def(
          "__array__",
          [](const ArrayObject&, const nb::args&, const nb::kwargs&) -> AnyObject {
            throw TypeError("an Array is in device memory: call to_host() for a NumPy copy");
          },
          "Refused, since NumPy would otherwise wrap the object itself.")
      .def("__repr__", [](const ArrayObject& self) {
        return nb::str("Array(shape={}, dtype={})")
            .format(to_number_tuple(self.get().layout().shape()), self.dtype);
      });
}

}  // namespace cupola::python
