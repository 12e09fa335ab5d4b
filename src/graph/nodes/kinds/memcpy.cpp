#include "graph/nodes/node_kinds.hpp"
#include "memory/operations.hpp"

namespace cupola::detail {
namespace {

class MemcpyKind final : public KindOf<node::Memcpy> {
 public:
  MemcpyKind()
      : KindOf("memcpy", CU_GRAPH_NODE_TYPE_MEMCPY, "#fbdcb9", InBody::Yes, InChild::Yes,
               Updatable::Yes) {}

  Memcpy blank() const override { return {0, 0}; }

  void fields(Memcpy& copy, Fields& visit) const override {
    auto& [dst, src, size, height, depth, dst_pitch, src_pitch] = copy;
    visit.numbers(size, height, depth, dst_pitch.row_bytes, dst_pitch.slice_rows,
                  src_pitch.row_bytes, src_pitch.slice_rows);
    visit.memory(dst);
    visit.memory(src);
  }

  void prepare(Memcpy& copy, const ContextState&) const override { detail::prepare(copy); }

  void to_driver(const Memcpy& copy, NativeParams& to) const override {
    to.native.memcpy.copyCtx = to.context.handle;
    to.native.memcpy.copyParams = native_copy(copy, address_in_node(copy.dst, to.context),
                                              address_in_node(copy.src, to.context));
  }

  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUDA_MEMCPY3D native{};
    driver().cuGraphMemcpyNodeGetParams(node, &native);
    if (native.srcMemoryType == CU_MEMORYTYPE_ARRAY || native.dstMemoryType == CU_MEMORYTYPE_ARRAY)
      return node::Opaque{driver_type};
    const auto base = [](CUmemorytype type, const void* host, std::uintptr_t device) {
      return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<std::uintptr_t>(host) : device;
    };
    Memcpy copy{base(native.dstMemoryType, native.dstHost, native.dstDevice) + native.dstXInBytes +
                    (native.dstZ * native.dstHeight + native.dstY) * native.dstPitch,
                base(native.srcMemoryType, native.srcHost, native.srcDevice) + native.srcXInBytes +
                    (native.srcZ * native.srcHeight + native.srcY) * native.srcPitch,
                native.WidthInBytes, std::max<std::size_t>(native.Height, 1),
                std::max<std::size_t>(native.Depth, 1)};
    if (!copy.is_linear()) {  // A captured linear copy has pitches too, which say nothing.
      copy.dst_pitch = {native.dstPitch, copy.depth > 1 ? native.dstHeight : 0};
      copy.src_pitch = {native.srcPitch, copy.depth > 1 ? native.srcHeight : 0};
    }
    return copy;
  }

  std::string caption(const Memcpy& copy) const override {
    return fmt::format("{} bytes", copy.size * copy.height * copy.depth);
  }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Memcpy>() {
  return immortal<MemcpyKind>();
}

void keep_declared_memory_types(CUgraphNode node, CUgraphNodeParams& native) {
  if (native.type != CU_GRAPH_NODE_TYPE_MEMCPY) return;
  CUDA_MEMCPY3D declared{};
  driver().cuGraphMemcpyNodeGetParams(node, &declared);
  const auto keep = [](CUmemorytype before, CUmemorytype& type, auto& host, CUdeviceptr& device) {
    if (before != CU_MEMORYTYPE_UNIFIED) return;
    if (type == CU_MEMORYTYPE_HOST)
      device = reinterpret_cast<CUdeviceptr>(std::exchange(host, nullptr));
    type = CU_MEMORYTYPE_UNIFIED;
  };
  CUDA_MEMCPY3D& copy = native.memcpy.copyParams;
  keep(declared.srcMemoryType, copy.srcMemoryType, copy.srcHost, copy.srcDevice);
  keep(declared.dstMemoryType, copy.dstMemoryType, copy.dstHost, copy.dstDevice);
}

}  // namespace cupola::detail
