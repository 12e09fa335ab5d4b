#pragma once

#include <cupola/texture/opaque_array.hpp>

struct CUgraphicsResource_st;

namespace cupola {

namespace detail {
struct GraphicsState;
}

/// How CUDA will use an OpenGL object.
struct GraphicsOptions {
  bool read_only = false;
  /// It overwrites all of it.
  bool write_discard = false;
  bool surface_load_store = false;
  bool texture_gather = false;
};

/// An OpenGL buffer or image that CUDA may use. Every call, and the drop of the last reference,
/// needs its OpenGL context current on the calling thread.
class GraphicsResource : public Handle<detail::GraphicsState> {
 public:
  static GraphicsResource from_gl_buffer(unsigned buffer, GraphicsOptions options = {});
  /// `target` is such as `GL_TEXTURE_2D`.
  static GraphicsResource from_gl_image(unsigned image, unsigned target,
                                        GraphicsOptions options = {});

  /// These hand it to CUDA, after OpenGL's earlier commands and before `stream`'s later work.
  Buffer map(const Stream& stream) const;
  OpaqueArray map_image(const Stream& stream, unsigned level = 0) const;
  /// Hands it back after the work queued on it, by default on the stream that it was mapped on.
  /// What `map` gave is refused from then on.
  void unmap(const std::optional<Stream>& stream = {}) const;

  bool is_mapped() const;
  /// Null once closed.
  CUgraphicsResource_st* handle() const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
