#include <cupola/texture/graphics_resource.hpp>

#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"
#include "texture/array_state.hpp"

namespace cupola {
namespace detail {

struct GraphicsState final : Releasable {
  static constexpr const char* kKind = "GraphicsResource";

  struct Mapping {
    Stream stream;
    Buffer memory;
    /// The buffer's owner, and its `is_parked`.
    std::shared_ptr<Absence> has_ended;
  };

  bool free() override {
    if (!handle || has_been_reset(*context)) return true;
    if (mapping) unmap(Stream{mapping->stream});
    ContextScope{*context}.cuda.cuGraphicsUnregisterResource(handle);
    return true;
  }
  std::string describe() const override { return "an OpenGL resource"; }

  void unmap(const Stream& stream) {
    const StreamScope on{stream};
    on.refuse_capture("unmap an OpenGL resource");
    if (stream != mapping->stream) stream.wait(mapping->stream);
    hand_over(mapping->memory, stream);
    on.cuda.cuGraphicsUnmapResources(1, &handle, on.handle);
    mapping->has_ended->store(true);
    mapping.reset();
  }

  /// `locate` gives the address and the size of what has been mapped.
  template <class Locate>
  Buffer map(const Stream& given, Locate locate) {
    const std::lock_guard lock{mutex};
    if (mapping) throw StateError("the GraphicsResource is already mapped");
    const Stream stream = stream_on(given, context->device);
    const StreamScope on{stream};
    on.refuse_capture("map an OpenGL resource");
    on.cuda.cuGraphicsMapResources(1, &handle, on.handle);
    try {
      const auto [address, size] = locate(on.cuda);
      const auto has_ended =
          std::make_shared<Absence>("is of an OpenGL resource that has been unmapped");
      const Buffer memory = Buffer::borrow(address, size, has_ended);
      state_of(memory).is_parked = has_ended.get();
      memory.use_after(stream.record());
      return mapping.emplace(Mapping{stream, memory, has_ended}).memory;
    } catch (...) {
      static_cast<void>(on.cuda.cuGraphicsUnmapResources.attempt(1, &handle, on.handle));
      throw;
    }
  }

  CUgraphicsResource handle = nullptr;
  ContextPointer context = ambient_context();
  std::mutex mutex;
  std::optional<Mapping> mapping;
};

}  // namespace detail

using detail::state_of;

namespace {

template <class Function, class... Object>
GraphicsResource register_with(Function detail::Driver::* function, GraphicsOptions options,
                               Object... object) {
  const unsigned flags =
      (options.read_only ? CU_GRAPHICS_REGISTER_FLAGS_READ_ONLY : 0) |
      (options.write_discard ? CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD : 0) |
      (options.surface_load_store ? CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST : 0) |
      (options.texture_gather ? CU_GRAPHICS_REGISTER_FLAGS_TEXTURE_GATHER : 0);
  auto state = detail::make_state<detail::GraphicsState>();
  const detail::ContextScope scope{*state->context};
  const Function& call = scope.cuda.*function;
  CUgraphicsResource handle = nullptr;
  call.check(call.attempt(&handle, object..., flags), {},
             "The object must be of the thread's OpenGL context, and that must be on this GPU");
  state->handle = handle;
  return detail::Access::wrap<GraphicsResource>(std::move(state));
}

}  // namespace

GraphicsResource GraphicsResource::from_gl_buffer(unsigned buffer, GraphicsOptions options) {
  return register_with(&detail::Driver::cuGraphicsGLRegisterBuffer, options, buffer);
}

GraphicsResource GraphicsResource::from_gl_image(unsigned image, unsigned target,
                                                 GraphicsOptions options) {
  return register_with(&detail::Driver::cuGraphicsGLRegisterImage, options, image, target);
}

Buffer GraphicsResource::map(const Stream& stream) const {
  return state_of(*this).map(stream, [this](const detail::Driver& cuda) {
    std::pair<CUdeviceptr, std::size_t> place;
    const auto& locate = cuda.cuGraphicsResourceGetMappedPointer;
    locate.check(locate.attempt(&place.first, &place.second, handle()), {},
                 "An image needs map_image");
    return place;
  });
}

OpaqueArray GraphicsResource::map_image(const Stream& stream, unsigned level) const {
  CUarray array = nullptr;
  const Buffer stand_in = state_of(*this).map(stream, [&](const detail::Driver& cuda) {
    cuda.cuGraphicsSubResourceGetMappedArray(&array, handle(), 0, level);
    return std::pair{0, 0};
  });
  return detail::wrap_array(array, state_->context->device, stand_in);
}

void GraphicsResource::unmap(const std::optional<Stream>& stream) const {
  detail::GraphicsState& state = state_of(*this);
  const std::lock_guard lock{state.mutex};
  if (!state.mapping) throw StateError("the GraphicsResource is not mapped");
  state.unmap(detail::stream_on(stream.value_or(state.mapping->stream), state.context->device));
}

bool GraphicsResource::is_mapped() const {
  if (!state_) return false;
  const std::lock_guard lock{state_->mutex};
  return state_->mapping.has_value();
}

CUgraphicsResource_st* GraphicsResource::handle() const noexcept {
  return state_ ? state_->handle : nullptr;
}

}  // namespace cupola
