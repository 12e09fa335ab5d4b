#include <cupola/texture/graphics_resource.hpp>

#include "code/options.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(GraphicsFlags, "str | collections.abc.Sequence[str]");

std::optional<Stream> optional_stream(nb::handle stream) {
  return stream.is_none() ? std::nullopt : std::optional<Stream>{StreamArgument{stream}};
}

/// What a resource shares with the buffers that it has given out. Guarded by the GIL.
struct Registration {
  void unmap_if_mapped(nb::handle stream) const {
    if (resource.is_mapped()) unmap(stream);
  }
  void unmap(nb::handle stream) const {
    without_gil([own = resource, on = optional_stream(stream)] { own.unmap(on); });
  }

  GraphicsResource resource;
  std::uint64_t mappings = 0;
};

struct GraphicsObject {
  std::shared_ptr<Registration> shared;
  /// What `with` gives, if it was mapped as it was made.
  nb::object first_mapping{};
};

struct MappedBuffer : Buffer {
  std::shared_ptr<Registration> registration;
  std::uint64_t number;
};

void close_mapping(MappedBuffer& self, const StreamLike& stream) {
  if (self.number == self.registration->mappings) self.registration->unmap_if_mapped(stream);
  self.close();
}

GraphicsOptions read_graphics_flags(nb::handle flags) {
  GraphicsOptions options;
  if (flags.is_none()) return options;
  bool none = false;
  const std::array fields{&none, &options.read_only, &options.write_discard,
                          &options.surface_load_store, &options.texture_gather};
  for (const nb::handle flag :
       PyUnicode_Check(flags.ptr()) ? nb::make_tuple(flags) : nb::tuple{flags})
    *fields.at(read_choice(
        flag, "flag",
        {"none", "read_only", "write_discard", "surface_load_store", "texture_gather"})) = true;
  return options;
}

MappedBuffer map_graphics(const GraphicsObject& self, const StreamLike& stream) {
  const StreamArgument on{stream};
  return {without_gil([&, own = self.shared->resource] { return own.map(on); }), self.shared,
          ++self.shared->mappings};
}

void close_graphics(const GraphicsObject& self, const StreamLike& stream) {
  self.shared->unmap_if_mapped(stream);
  self.shared->resource.close();
}

}  // namespace

void bind_graphics(nb::module_& module) {
  using Self = const GraphicsObject&;
  nb::class_<MappedBuffer, Buffer> buffer(module, "MappedBuffer",
                                          "An OpenGL buffer's memory while it is mapped.");
  refuse_construction(buffer, "Use GraphicsResource.map.");
  buffer.def("close", close_mapping, "stream"_a = nb::none(), "Unmap it.")
      .def("__exit__", [](MappedBuffer& self, const nb::args&) {
        close_mapping(self, nb::object{nb::none()});
      });

  const auto handle = [](Self self) { return std::uintptr_t(self.shared->resource.handle()); };
  nb::class_<GraphicsObject> type(
      module, "GraphicsResource", nb::is_weak_referenceable(),
      "An OpenGL buffer or image that CUDA may use. Its OpenGL context must be current.");
  refuse_construction(type, "Use from_gl_buffer or from_gl_image.");
  type.def_static(
          "from_gl_buffer",
          [](unsigned name, const GraphicsFlags& flags, const StreamLike& stream) {
            GraphicsObject made{std::make_shared<Registration>(
                Registration{GraphicsResource::from_gl_buffer(name, read_graphics_flags(flags))})};
            if (!stream.is_none()) made.first_mapping = nb::cast(map_graphics(made, stream));
            return made;
          },
          "gl_buffer"_a, nb::kw_only(), "flags"_a = nb::none(), "stream"_a = nb::none(),
          "Register a buffer. With a `stream` it is mapped too, and `with` gives its memory.")
      .def_static(
          "from_gl_image",
          [](unsigned name, unsigned target, const GraphicsFlags& flags) {
            return GraphicsObject{std::make_shared<Registration>(Registration{
                GraphicsResource::from_gl_image(name, target, read_graphics_flags(flags))})};
          },
          "image"_a, "target"_a, nb::kw_only(), "flags"_a = nb::none(),
          "Register a texture or a renderbuffer.")
      .def("map", map_graphics, nb::kw_only(), "stream"_a,
           "Hand a buffer to CUDA, until the result is closed or unmap() is called.")
      .def(
          "map_image",
          [](Self self, const StreamLike& stream, unsigned level) {
            const StreamArgument on{stream};
            return without_gil(
                [&, own = self.shared->resource] { return own.map_image(on, level); });
          },
          nb::kw_only(), "stream"_a, "level"_a = 0,
          "Hand an image to CUDA, until unmap() is called.")
      .def(
          "unmap", [](Self self, const StreamLike& stream) { self.shared->unmap(stream); },
          nb::kw_only(), "stream"_a = nb::none(),
          "Hand it back, after the work that is queued on it.")
      .def("close", close_graphics, "stream"_a = nb::none(),
           "Unmap it if need be, and unregister it.")
      .def("__enter__",
           [](nb::pointer_and_handle<GraphicsObject> self) {
             return AnyObject{self.p->first_mapping ? self.p->first_mapping : nb::borrow(self.h)};
           })
      .def("__exit__",
           [](Self self, const nb::args&) { close_graphics(self, nb::object{nb::none()}); })
      .def_prop_ro(
          "is_mapped", [](Self self) { return self.shared->resource.is_mapped(); },
          "Whether CUDA has it now.")
      .def_prop_ro(
          "is_closed", [](Self self) { return self.shared->resource.is_closed(); },
          "Whether close() has been called.")
      .def_prop_ro("handle", handle, "The CUgraphicsResource as an integer; 0 once closed.")
      .def_prop_ro("resource_handle", handle, "Another name for `handle`.")
      .def("__repr__", repr_with_handle);
}

}  // namespace cupola::python
