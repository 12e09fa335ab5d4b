#include <cupola/texture/tensor_map.hpp>

#include "array/arrays.hpp"
#include "code/options.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(Extents, "collections.abc.Sequence[int]");
CUPOLA_LOOSE_TYPE(MapOptionsLike,
                  "cupola._texture_options.TensorMapDescriptorOptions | dict[str, typing.Any]");

constexpr const char* kMapOptions = "cupola._texture_options";

ArrayView array_of_map(nb::handle array) {
  if (const auto* view = instance_of<ViewObject>(array)) return view->get();
  return read_array(array, kNoConsumer).ordered_view();
}

/// An enum of the package's, which are told apart by name so that no module is looked up.
template <class Enum>
void read_map_enum(nb::handle value, const char* name, std::string_view type, Enum& field) {
  if (value.is_none()) return;
  if (type_name_of(value) != type) refuse_type(name, "a " + std::string{type}, value);
  field = static_cast<Enum>(nb::cast<int>(nb::int_{value}));
}

/// The keywords that every kind of map takes.
struct MapKeywords {
  bool are_all_none() const {
    return steps.is_none() && data_type.is_none() && interleave.is_none() && swizzle.is_none() &&
           promotion.is_none() && fill.is_none();
  }

  TensorMapOptions read() const {
    TensorMapOptions options;
    if (!steps.is_none()) {
      const auto numbers = to_numbers(steps);
      if (numbers.empty()) throw ValueError("element_strides must have an entry for each axis");
      options.element_strides.assign(numbers.begin(), numbers.end());
    }
    if (!data_type.is_none()) {
      read_map_enum(package_attribute(kMapOptions, "tensor_data_type")(data_type), "data_type",
                    "TensorMapDataType", options.data_type.emplace());
    }
    read_map_enum(interleave, "interleave", "TensorMapInterleave", options.interleave);
    read_map_enum(swizzle, "swizzle", "TensorMapSwizzle", options.swizzle);
    read_map_enum(promotion, "l2_promotion", "TensorMapL2Promotion", options.l2_promotion);
    read_map_enum(fill, "oob_fill", "TensorMapOOBFill", options.oob_fill);
    return options;
  }

  nb::handle steps, data_type, interleave, swizzle, promotion, fill;
};

TensorMap map_tiles(nb::handle array, nb::handle box, const MapKeywords& keywords) {
  if (box.is_none()) throw TypeError("box_dim is required unless options are given");
  const ArrayView view = array_of_map(array);
  const auto extents = to_numbers(box);
  const TensorMapOptions options = keywords.read();
  return without_gil([&] { return TensorMap::tiled(view, extents, options); });
}

TensorMap make_tiled(const AnyObject& array, const Extents& box, const MapOptionsLike& given,
                     const Extents& steps, const AnyObject& data_type, const AnyObject& interleave,
                     const AnyObject& swizzle, const AnyObject& promotion, const AnyObject& fill) {
  const MapKeywords keywords{steps, data_type, interleave, swizzle, promotion, fill};
  if (given.is_none()) return map_tiles(array, box, keywords);
  if (!box.is_none() || !keywords.are_all_none())
    throw TypeError("give either options, or box_dim and the other keywords");
  const nb::dict all =
      to_dataclass(given, kMapOptions, "TensorMapDescriptorOptions").attr("__dict__");
  return map_tiles(array, all["box_dim"],
                   {all["element_strides"], all["data_type"], all["interleave"], all["swizzle"],
                    all["l2_promotion"], all["oob_fill"]});
}

TensorMap make_im2col(const AnyObject& array, const Extents& lower, const Extents& upper,
                      std::int64_t channels, std::int64_t pixels, const Extents& steps,
                      const AnyObject& data_type, const AnyObject& interleave,
                      const AnyObject& swizzle, const AnyObject& promotion, const AnyObject& fill) {
  const ArrayView view = array_of_map(array);
  const auto low = to_numbers(lower);
  const auto high = to_numbers(upper);
  const Im2colBox box{{low.begin(), low.end()}, {high.begin(), high.end()}, channels, pixels};
  const TensorMapOptions options =
      MapKeywords{steps, data_type, interleave, swizzle, promotion, fill}.read();
  return without_gil([&] { return TensorMap::im2col(view, box, options); });
}

TensorMap make_im2col_wide(const AnyObject& array, std::int64_t lower, std::int64_t upper,
                           std::int64_t channels, std::int64_t pixels, const AnyObject& mode,
                           const Extents& steps, const AnyObject& data_type,
                           const AnyObject& interleave, const AnyObject& swizzle,
                           const AnyObject& promotion, const AnyObject& fill) {
  const ArrayView view = array_of_map(array);
  TensorMapOptions options =
      MapKeywords{steps, data_type, interleave, swizzle, promotion, fill}.read();
  if (swizzle.is_none()) options.swizzle = TensorMapSwizzle::Bytes128;
  bool is_w128 = false;
  read_map_enum(mode, "mode", "TensorMapIm2ColWideMode", is_w128);
  return without_gil([&] {
    return TensorMap::im2col_wide(view, {{lower}, {upper}, channels, pixels}, is_w128, options);
  });
}

}  // namespace

void bind_tensor_maps(nb::module_& module) {
#define CUPOLA_MAP_KEYWORDS                                                                  \
  "element_strides"_a = nb::none(), "data_type"_a = nb::none(), "interleave"_a = nb::none(), \
  "swizzle"_a = nb::none(), "l2_promotion"_a = nb::none(), "oob_fill"_a = nb::none()
  nb::class_<TensorMap, KernelResource> type(
      module, "TensorMapDescriptor", nb::is_weak_referenceable(),
      "The argument for a `const __grid_constant__ CUtensorMap`. It keeps its array alive.");
  refuse_construction(type, "Use TensorMapDescriptor.tiled or StridedMemoryView.as_tensor_map.");
  type.def_static(
          "tiled", make_tiled, "view"_a, "box_dim"_a = nb::none(), nb::kw_only(),
          "options"_a = nb::none(), CUPOLA_MAP_KEYWORDS,
          "Map any library's array, to be copied in boxes. Lists are in the order of its shape.")
      .def_static(
          "im2col", make_im2col, "view"_a, "pixel_box_lower_corner"_a, "pixel_box_upper_corner"_a,
          "channels_per_pixel"_a, "pixels_per_column"_a, nb::kw_only(), CUPOLA_MAP_KEYWORDS,
          "Map a batch of images whose channels come last, to be gathered for a convolution.")
      .def_static("im2col_wide", make_im2col_wide, "view"_a, "pixel_box_lower_corner_width"_a,
                  "pixel_box_upper_corner_width"_a, "channels_per_pixel"_a, "pixels_per_column"_a,
                  nb::kw_only(), "mode"_a = nb::none(), CUPOLA_MAP_KEYWORDS,
                  "Like im2col(), along the width alone. For compute capability 10.0 and later.")
      .def(
          "replace_address",
          [](TensorMap& self, const AnyObject& array) {
            const ArrayView view = array_of_map(array);
            self = without_gil([&, old = self] { return old.with_address(view); });
          },
          "tensor"_a,
          "Point it at another array of the same layout. Earlier launches keep the old one.")
      .def_prop_ro(
          "device", [](const TensorMap& self) { return device_object(self.device()); },
          "Where its array is.")
      .def("__repr__", [](const TensorMap& self) {
        return nb::str("<TensorMapDescriptor device={}>").format(self.device().id());
      });
  nb::borrow<nb::class_<ViewObject>>(nb::type<ViewObject>())
      .def("as_tensor_map", make_tiled, "box_dim"_a = nb::none(), nb::kw_only(),
           "options"_a = nb::none(), CUPOLA_MAP_KEYWORDS,
           "TensorMapDescriptor.tiled of this view.");
#undef CUPOLA_MAP_KEYWORDS
}

}  // namespace cupola::python
