#include <cupola/texture/texture_object.hpp>

#include "array/arrays.hpp"
#include "code/options.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(FormatLike, "cupola.typing.ArrayFormatType | str | typing.Any");
CUPOLA_LOOSE_TYPE(FormatObject, "cupola.typing.ArrayFormatType");
CUPOLA_LOOSE_TYPE(ArrayOptionsLike,
                  "cupola._texture_options.OpaqueArrayOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(MipmapOptionsLike,
                  "cupola._texture_options.MipmappedArrayOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(SamplingObject, "cupola._texture_options.TextureObjectOptions");
CUPOLA_LOOSE_TYPE(SamplingLike,
                  "cupola._texture_options.TextureObjectOptions | dict[str, typing.Any]");

constexpr const char* kTextureOptions = "cupola._texture_options";

/// A size that may be too small, but is never taken for a huge one.
std::size_t to_extent(nb::handle value, const char* name) {
  if (PyLong_Check(value.ptr()) && value < nb::int_{0})
    throw ValueError(std::string{name} + " must not be negative");
  return to_size(value, name);
}

TexelFormat to_texel(nb::handle format, nb::handle channels) {
  const nb::object checked = package_attribute(kTextureOptions, "checked_texel")(format, channels);
  return {parse_dtype(to_text(checked[0], "format")).value(), nb::cast<unsigned>(checked[1])};
}

FormatObject format_object(TexelFormat format) {
  return package_attribute("cupola.typing", "ArrayFormatType")(to_string(format.type));
}

OpaqueArrayOptions read_array_options(nb::handle options) {
  OpaqueArrayOptions read{{},
                          to_texel(options.attr("format"), options.attr("num_channels")),
                          static_cast<bool>(nb::bool_{options.attr("is_surface_load_store")}),
                          to_extent(options.attr("num_layers"), "num_layers")};
  for (const nb::handle extent : options.attr("shape"))
    read.shape.push_back(to_extent(extent, "shape"));
  return read;
}

void read_address_modes(nb::handle given, std::array<AddressMode, 3>& modes) {
  const bool is_one = PyUnicode_Check(given.ptr());
  if (!is_one && !PySequence_Check(given.ptr()))
    refuse_type("address_mode", "a mode or a tuple of modes", given);
  const std::size_t count = is_one ? 1 : nb::len(given);
  if (count < 1 || count > 3) throw ValueError("address_mode must have 1 to 3 entries");
  for (std::size_t axis = 0; axis < modes.size(); ++axis) {
    modes[axis] = axis >= count ? modes[axis - 1]
                                : static_cast<AddressMode>(read_choice(
                                      is_one ? nb::borrow(given) : given[axis], "address_mode",
                                      {"wrap", "clamp", "mirror", "border"}));
  }
}

/// A dataclass's fields. Making a Python string to look up each would add a fifth to a texture.
class FieldsByName {
 public:
  explicit FieldsByName(nb::handle dataclass) {
    const nb::dict all = dataclass.attr("__dict__");
    fields_.reserve(all.size());
    for (const auto [name, value] : all)
      fields_.emplace_back(nb::cast<std::string_view>(name), nb::borrow(value));
  }

  nb::handle operator[](std::string_view name) const {
    for (const auto& [key, value] : fields_) {
      if (key == name) return value;
    }
    throw TypeError("the options lack " + std::string{name});
  }

 private:
  std::vector<std::pair<std::string_view, nb::object>> fields_;
};

TextureOptions read_sampling(nb::handle given) {
  const FieldsByName fields{given};
  TextureOptions options;
  const auto flag = [&](const char* name) { return static_cast<bool>(nb::bool_{fields[name]}); };
  const auto number = [](nb::handle value) {
    return static_cast<float>(double{nb::float_{value}});
  };
  const auto filter = [&](const char* name) {
    return static_cast<FilterMode>(read_choice(fields[name], name, {"point", "linear"}));
  };
  read_address_modes(fields["address_mode"], options.address_mode);
  options.filter_mode = filter("filter_mode");
  options.read_mode = static_cast<ReadMode>(
      read_choice(fields["read_mode"], "read_mode", {"element_type", "normalized_float"}));
  options.normalized_coords = flag("normalized_coords");
  options.srgb = flag("srgb");
  options.disable_trilinear_optimization = flag("disable_trilinear_optimization");
  options.seamless_cubemap = flag("seamless_cubemap");
  options.max_anisotropy =
      std::min<std::size_t>(to_extent(fields["max_anisotropy"], "max_anisotropy"), UINT_MAX);
  options.mipmap_filter_mode = filter("mipmap_filter_mode");
  options.mipmap_level_bias = number(fields["mipmap_level_bias"]);
  options.min_mipmap_level_clamp = number(fields["min_mipmap_level_clamp"]);
  options.max_mipmap_level_clamp = number(fields["max_mipmap_level_clamp"]);
  if (const nb::handle color = fields["border_color"]; !color.is_none()) {
    if (nb::len(color) != 4) throw ValueError("border_color must have 4 elements");
    for (std::size_t i = 0; i < 4; ++i) options.border_color[i] = number(color[i]);
  }
  return options;
}

/// It holds the Python object, so that closing that one closes it here too.
struct ResourceDescriptor {
  TextureSource native() const {
    if (const auto array = copy_of<OpaqueArray>(source)) return *array;
    if (const auto array = copy_of<MipmappedArray>(source)) return *array;
    const auto buffer = nb::cast<Buffer>(source);
    if (!width) return LinearTexels{buffer, texel.value(), size_bytes};
    return PitchedTexels{buffer, texel.value(), *width, height.value(), pitch_bytes.value()};
  }

  const char* kind;
  AnyObject source;
  std::optional<TexelFormat> texel{};
  std::optional<std::size_t> size_bytes{}, width{}, height{}, pitch_bytes{};
};

using DescriptorObject = nb::typed<nb::object, ResourceDescriptor>;

template <class Native>
struct Described : Native {
  DescriptorObject resource;
  SamplingObject options{};
};

template <class Array>
ResourceDescriptor describe_whole(const char* kind, nb::handle_t<Array> array) {
  nb::cast<Array>(array).options();  // Refuses a closed one.
  return {kind, nb::borrow(array)};
}

ResourceDescriptor describe_linear(nb::handle_t<Buffer> buffer, const FormatLike& format,
                                   const AddressLike& channels, const AddressLike& size) {
  const LinearTexels texels{
      nb::cast<Buffer>(buffer), to_texel(format, channels),
      size.is_none() ? std::nullopt : std::optional{to_extent(size, "size_bytes")}};
  return {"linear", nb::borrow(buffer), texels.format, texels.size_bytes};
}

ResourceDescriptor describe_pitched(nb::handle_t<Buffer> buffer, const FormatLike& format,
                                    const AddressLike& channels, const AddressLike& width,
                                    const AddressLike& height, const AddressLike& pitch) {
  const PitchedTexels texels{nb::cast<Buffer>(buffer), to_texel(format, channels),
                             to_extent(width, "width"), to_extent(height, "height"),
                             to_extent(pitch, "pitch_bytes")};
  return {"pitch2d",    nb::borrow(buffer), texels.format,     {},
          texels.width, texels.height,      texels.pitch_bytes};
}

void bind_descriptor(nb::module_& module) {
  using Self = const ResourceDescriptor&;
  nb::class_<ResourceDescriptor> type(module, "ResourceDescriptor",
                                      "The memory behind a texture or a surface.");
  refuse_construction(type, "Use one of its from_ methods.");
  type.def_static(
          "from_opaque_array",
          [](nb::handle_t<OpaqueArray> array) { return describe_whole("array", array); }, "array"_a,
          "Describe an OpaqueArray, for a texture or a surface.")
      .def_static(
          "from_mipmapped_array",
          [](nb::handle_t<MipmappedArray> array) {
            return describe_whole("mipmapped_array", array);
          },
          "mipmapped_array"_a, "Describe a MipmappedArray, for a texture with levels of detail.")
      .def_static("from_linear", describe_linear, "buffer"_a, nb::kw_only(), "format"_a,
                  "num_channels"_a, "size_bytes"_a = nb::none(),
                  "A Buffer as one run of texels, for tex1Dfetch.")
      .def_static("from_pitch2d", describe_pitched, "buffer"_a, nb::kw_only(), "format"_a,
                  "num_channels"_a, "width"_a, "height"_a, "pitch_bytes"_a,
                  "A Buffer as an image whose rows lie `pitch_bytes` apart.")
      .def_ro("kind", &ResourceDescriptor::kind,
              "'array', 'mipmapped_array', 'linear' or 'pitch2d'.")
      .def_ro("source", &ResourceDescriptor::source, "The array or the Buffer.")
      .def_prop_ro(
          "format",
          [](Self self) {
            return self.texel ? std::optional{format_object(*self.texel)} : std::nullopt;
          },
          "None for an array.")
      .def_prop_ro(
          "num_channels",
          [](Self self) { return self.texel ? std::optional{self.texel->channels} : std::nullopt; },
          "None for an array.")
      .def_ro("size_bytes", &ResourceDescriptor::size_bytes, "None unless it is linear.")
      .def_ro("width", &ResourceDescriptor::width,
              "The width in texels; None unless the memory is pitched.")
      .def_ro("height", &ResourceDescriptor::height,
              "The height in rows; None unless the memory is pitched.")
      .def_ro("pitch_bytes", &ResourceDescriptor::pitch_bytes, "None unless it is pitched.")
      .def("__repr__", [](Self self) {
        return nb::str("ResourceDescriptor(kind={!r}, source={!r})").format(self.kind, self.source);
      });
}

template <class T, class... Bases>
void define_texture_lifetime(nb::class_<T, Bases...>& type) {
  refuse_construction(type, "Use the create_ methods of Device.");
  define_handle(type);
  type.def("__enter__", [](nb::handle_t<T> self) { return self; })
      .def("__exit__", [](T& self, const nb::args&) { self.close(); })
      .def_prop_ro(
          "device", [](const T& self) { return device_object(self.device()); },
          "The device that it is on.")
      .def("__repr__", repr_with_handle);
}

template <class Array>
nb::class_<Array> bind_texel_array(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Array> type(module, name, nb::is_weak_referenceable(), doc);
  define_texture_lifetime(type);
  type.def_prop_ro(
          "shape",
          [](const Array& self) {
            const auto& shape = self.options().shape;
            return to_number_tuple(StridedLayout::Numbers(shape.begin(), shape.end()));
          },
          "The width, then any height and depth, in texels.")
      .def_prop_ro(
          "format", [](const Array& self) { return format_object(self.options().format); },
          "The type of each channel.")
      .def_prop_ro(
          "num_channels", [](const Array& self) { return self.options().format.channels; },
          "1, 2 or 4.")
      .def_prop_ro(
          "num_layers", [](const Array& self) { return self.options().num_layers; },
          "0 unless it is layered.")
      .def_prop_ro(
          "is_surface_load_store",
          [](const Array& self) { return self.options().is_surface_load_store; },
          "Whether a surface can be made of it.");
  return type;
}

template <bool kIsInward>
void copy_texels(const OpaqueArray& self, nb::handle other, nb::handle stream) {
  const StreamArgument on{stream};
  const auto copy = [&](const auto& memory) {
    const WithoutGil released;
    if constexpr (kIsInward) {
      self.copy_from(memory, on);
    } else {
      self.copy_to(memory, on);
    }
  };
  if (const auto buffer = copy_of<Buffer>(other)) return copy(*buffer);
  const char* name = kIsInward ? "src" : "dst";
  if (!PyObject_CheckBuffer(other.ptr())) refuse_type(name, "a Buffer or bytes-like", other);
  require_plain_values(other, name);
  copy(BytesView{other, !kIsInward}.bytes());
}

void bind_texel_arrays(nb::module_& module) {
  bind_texel_array<OpaqueArray>(
      module, "OpaqueArray",
      "Device memory that kernels reach only through a texture or a surface.")
      .def(
          "copy_from",
          [](const OpaqueArray& self, const AnyObject& source, const StreamLike& stream) {
            copy_texels<true>(self, source, stream);
          },
          "src"_a, nb::kw_only(), "stream"_a,
          "Fill it from a Buffer or a bytes-like object, which has the texels in C order.")
      .def(
          "copy_to",
          [](const OpaqueArray& self, const AnyObject& destination, const StreamLike& stream) {
            copy_texels<false>(self, destination, stream);
            return destination;
          },
          "dst"_a, nb::kw_only(), "stream"_a,
          "The reverse, which returns `dst`. Only a copy to a Buffer is left queued.")
      .def_prop_ro(
          "element_bytes", [](const OpaqueArray& self) { return self.options().format.bytes(); },
          "The size of one texel in bytes.")
      .def_prop_ro("size_bytes", &OpaqueArray::size_bytes, "The size of all the texels in bytes.");
  bind_texel_array<MipmappedArray>(module, "MipmappedArray",
                                   "Opaque arrays, each half the size of the one before.")
      .def(
          "get_level",
          [](const MipmappedArray& self, std::int64_t level) {
            if (level < 0 || level > UINT_MAX)
              throw ValueError("there is no level " + std::to_string(level));
            return self.level(level);
          },
          "level"_a, kWithoutGil, "One of them, which keeps the whole alive.")
      .def_prop_ro("num_levels", &MipmappedArray::num_levels, "How many there are.");
}

template <class Native>
auto bind_described(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Described<Native>, KernelResource> type(module, name, nb::is_weak_referenceable(),
                                                     doc);
  define_texture_lifetime(type);
  return type.def_ro("resource", &Described<Native>::resource, "What it was made of.");
}

Described<TextureObject> create_texture(Device self, nb::handle_t<ResourceDescriptor> resource,
                                        const SamplingLike& given) {
  const TextureSource source = nb::cast<const ResourceDescriptor&>(resource).native();
  const nb::object options = to_dataclass(given, kTextureOptions, "TextureObjectOptions");
  const TextureOptions sampling = read_sampling(options);
  return {without_gil([&] { return TextureObject{self, source, sampling}; }),
          nb::borrow<DescriptorObject>(resource), options};
}

Described<SurfaceObject> create_surface(Device self, nb::handle_t<ResourceDescriptor> resource) {
  const auto array = copy_of<OpaqueArray>(nb::cast<const ResourceDescriptor&>(resource).source);
  if (!array)
    throw ValueError(
        "a surface can be made only of an OpaqueArray, or of one level of a MipmappedArray");
  return {without_gil([&] { return SurfaceObject{self, *array}; }),
          nb::borrow<DescriptorObject>(resource)};
}

}  // namespace

void bind_textures(nb::module_& module) {
  const nb::class_<KernelResource> base(module, "KernelResource",
                                        "A kernel argument that stands for memory.");
  bind_texel_arrays(module);
  bind_descriptor(module);
  bind_described<TextureObject>(module, "TextureObject", "The argument for a cudaTextureObject_t.")
      .def_ro("options", &Described<TextureObject>::options, "What it was made with.");
  bind_described<SurfaceObject>(module, "SurfaceObject", "The argument for a cudaSurfaceObject_t.");

  nb::borrow<nb::class_<Device>>(nb::type<Device>())
      .def(
          "create_opaque_array",
          [](Device self, const ArrayOptionsLike& given) {
            const auto options =
                read_array_options(to_dataclass(given, kTextureOptions, "OpaqueArrayOptions"));
            return without_gil([&] { return OpaqueArray{self, options}; });
          },
          "options"_a, "Memory for a texture or a surface.")
      .def(
          "create_mipmapped_array",
          [](Device self, const MipmapOptionsLike& given) {
            const nb::object all = to_dataclass(given, kTextureOptions, "MipmappedArrayOptions");
            const auto options = read_array_options(all);
            const unsigned levels =
                std::min<std::size_t>(to_extent(all.attr("num_levels"), "num_levels"), UINT_MAX);
            return without_gil([&] { return MipmappedArray{self, options, levels}; });
          },
          "options"_a, "Memory for a texture with levels of detail.")
      .def("create_texture_object", create_texture, nb::kw_only(), "resource"_a,
           "options"_a = nb::none(),
           "What kernels sample. It keeps its memory alive, and lives while work uses it.")
      .def("create_surface_object", create_surface, nb::kw_only(), "resource"_a,
           "What kernels read and write an OpaqueArray through.");
}

}  // namespace cupola::python
