#include <algorithm>
#include <numeric>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

using Layout = StridedLayout;
using Axes = Layout::Numbers;

/// From "C", "F" or a permutation; or "K", which keeps the order of `model`.
Axes to_stride_order(nb::handle order, std::size_t ndim, const Layout* model = nullptr) {
  Axes axes(ndim);
  std::iota(axes.begin(), axes.end(), 0);
  if (order.equal(nb::str{"F"})) {
    std::ranges::reverse(axes);
  } else if (model && order.equal(nb::str{"K"})) {
    axes = model->stride_order();
  } else if (!order.equal(nb::str{"C"}) && !nb::try_cast(order, axes)) {
    throw ValueError("The stride_order must be 'C', 'F', or a permutation tuple");
  }
  return axes;
}

Layout dense_like(const Layout& model, const AnyObject& order) {
  return Layout::dense(model.shape(), model.item_size(),
                       to_stride_order(order, model.ndim(), &model));
}

Layout slice_layout(const Layout& self, const AnyObject& given) {
  std::vector<Layout::Slice> slices;
  for (const nb::handle item :
       nb::isinstance<nb::tuple>(given) ? nb::tuple{given} : nb::make_tuple(given)) {
    if (PyIndex_Check(item.ptr())) {
      slices.push_back({.start = nb::cast<std::int64_t>(nb::int_{item}), .drops_axis = true});
      continue;
    }
    if (!PySlice_Check(item.ptr())) refuse_type("each index", "an integer or a slice", item);
    const std::int64_t extent = slices.size() < self.ndim() ? self.shape()[slices.size()] : 0;
    const auto [start, stop, step, count] = nb::borrow<nb::slice>(item).compute(extent);
    slices.push_back({start, static_cast<std::int64_t>(count), step});
  }
  return self.sliced(slices);
}

void bind_layout_facts(nb::class_<Layout>& type) {
  type.def_prop_ro(
          "shape", [](const Layout& self) { return to_number_tuple(self.shape()); },
          "The extent of each axis.")
      .def_prop_ro(
          "strides", [](const Layout& self) { return strides_of(self, 1); },
          "The strides in elements; None if they were left to follow from C order.")
      .def_prop_ro(
          "strides_in_bytes", [](const Layout& self) { return strides_of(self, self.item_size()); },
          "The strides in bytes; None if they were left to follow from C order.")
      .def_prop_ro("itemsize", &Layout::item_size, "The bytes of one element.")
      .def_prop_ro("ndim", &Layout::ndim, "The number of axes.")
      .def_prop_ro("volume", &Layout::volume, "The number of elements.")
      .def_prop_ro(
          "stride_order", [](const Layout& self) { return to_number_tuple(self.stride_order()); },
          "The axes, from the widest stride to the narrowest.")
      .def_prop_ro("slice_offset", &Layout::offset, "Where the first element lies, in elements.")
      .def_prop_ro(
          "slice_offset_in_bytes",
          [](const Layout& self) { return self.offset() * std::int64_t(self.item_size()); },
          "Where the first element lies, in bytes.")
      .def_prop_ro("offset_bounds", &Layout::offset_bounds,
                   "The lowest and the highest offset of any element; (0, -1) if there is none.")
      .def_prop_ro(
          "min_offset", [](const Layout& self) { return self.offset_bounds().first; },
          "The lowest offset of any element.")
      .def_prop_ro(
          "max_offset", [](const Layout& self) { return self.offset_bounds().second; },
          "The highest offset of any element.")
      .def_prop_ro("is_contiguous_c", &Layout::is_c_contiguous,
                   "Whether it has no gaps, in C order.")
      .def_prop_ro("is_contiguous_f", &Layout::is_f_contiguous,
                   "Whether it has no gaps, in Fortran's order.")
      .def_prop_ro("is_contiguous_any", &Layout::is_contiguous,
                   "Whether it has no gaps, in some order of its axes.")
      .def_prop_ro("is_dense", &Layout::is_dense, "Whether it is contiguous from offset 0.")
      .def_prop_ro("is_unique", &Layout::is_unique, "True only if no two elements share a place.")
      .def("required_size_in_bytes", &Layout::required_size, "What an allocation for it needs.")
      .def("flattened_axis_mask", &Layout::mergeable_axes,
           "A bit for each axis that can be merged into the one before it.")
      .def("max_compatible_itemsize", &Layout::widest_item_size, "max_itemsize"_a = 16,
           "data_ptr"_a = 0, "axis"_a = -1, "The widest itemsize that repacked() takes.");
}

void bind_layout_changes(nb::class_<Layout>& type) {
  type.def("to_dense", dense_like, "stride_order"_a = "K", "A layout of this shape, with no gaps.")
      .def("permuted", &Layout::permuted, "axis_order"_a,
           "This layout with its axes in another order.")
      .def("reshaped", &Layout::reshaped, "shape"_a,
           "With another shape, of which one extent may be -1, if that needs no copy.")
      .def("sliced", slice_layout, "slices"_a, "A part, chosen by integers and slices.")
      .def("__getitem__", slice_layout)
      .def("broadcast_to", &Layout::broadcast_to, "shape"_a, "Repeated, by NumPy's rules.")
      .def("squeezed", &Layout::squeezed, "This layout without its axes of one element.")
      .def(
          "unsqueezed",
          [](const Layout& self, const AnyObject& axis) {
            return self.unsqueezed(
                to_numbers(PyIndex_Check(axis.ptr()) ? nb::make_tuple(axis) : nb::tuple{axis}));
          },
          "axis"_a, "With new axes of one element, at these places.")
      .def(
          "flattened",
          [](const Layout& self, int first, int last, std::optional<Layout::AxisMask> mask) {
            return mask ? self.flattened(*mask) : self.flattened_between(first, last);
          },
          "start_axis"_a = 0, "end_axis"_a = -1, "mask"_a = nb::none(),
          "With neighbouring axes merged wherever their strides allow it.")
      .def("repacked", &Layout::repacked, "itemsize"_a, "data_ptr"_a = 0, "axis"_a = -1,
           "keep_dim"_a = true, "With the elements along an axis of stride 1 split or joined.");
}

}  // namespace

StridedLayout::Numbers to_numbers(nb::handle sequence) {
  Axes numbers;
  for (const nb::handle item : sequence) {
    numbers.push_back(PyLong_AsLongLong(item.ptr()));
    if (numbers.back() == -1 && PyErr_Occurred()) nb::raise_python_error();
  }
  return numbers;
}

NumberTuple to_number_tuple(std::span<const std::int64_t> numbers, std::int64_t factor) {
  auto tuple = nb::steal(PyTuple_New(std::ssize(numbers)));
  for (Py_ssize_t i = 0; i < std::ssize(numbers); ++i) {
    NB_TUPLE_SET_ITEM(tuple.ptr(), i, nb::int_{numbers[i] * factor}.release().ptr());
  }
  return tuple;
}

std::optional<NumberTuple> strides_of(const StridedLayout& layout, std::size_t factor) {
  if (!layout.has_given_strides()) return std::nullopt;
  return to_number_tuple(layout.strides(), static_cast<std::int64_t>(factor));
}

void bind_layout(nb::module_& module) {
  nb::class_<Layout> type(module, "StridedLayout",
                          "Where the elements of an array lie. No operation touches memory.");
  type.def(
          "__init__",
          [](Layout* self, const Axes& shape, const std::optional<Axes>& strides,
             std::int64_t itemsize, bool are_in_bytes) {
            const auto width = static_cast<std::size_t>(itemsize);
            new (self) Layout{!strides       ? Layout{shape, width}
                              : are_in_bytes ? Layout::from_byte_strides(shape, *strides, width)
                                             : Layout{shape, *strides, width}};
          },
          "shape"_a, "strides"_a.none(), "itemsize"_a, "divide_strides"_a = false)
      .def_static(
          "dense",
          [](const Axes& shape, std::size_t itemsize, const AnyObject& order) {
            return Layout::dense(shape, itemsize, to_stride_order(order, shape.size()));
          },
          "shape"_a, "itemsize"_a, "stride_order"_a = "C",
          "With no gaps, in order 'C', 'F' or that of a permutation.")
      .def_static("dense_like", dense_like, "other"_a, "stride_order"_a = "K",
                  "The other's shape with no gaps; 'K' keeps its order too.")
      .def("__repr__", [](const Layout& self) {
        return nb::str("StridedLayout(shape={}, strides={}, itemsize={}{})")
            .format(to_number_tuple(self.shape()), strides_of(self, 1), self.item_size(),
                    self.offset() == 0 ? "" : ", _slice_offset=" + std::to_string(self.offset()));
      });
  define_equality(type, [](const Layout& self) { return nb::hash(to_number_tuple(self.shape())); });
  bind_layout_facts(type);
  bind_layout_changes(type);
}

}  // namespace cupola::python
