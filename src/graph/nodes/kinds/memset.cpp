#include "graph/nodes/kind.hpp"
#include "memory/operations.hpp"

namespace cupola::detail {
namespace {

class MemsetKind final : public KindOf<node::Memset> {
 public:
  MemsetKind()
      : KindOf("memset", CU_GRAPH_NODE_TYPE_MEMSET, "#fdf0c2", InBody::Yes, InChild::Yes,
               Updatable::Yes) {}

  Memset blank() const override { return {0}; }

  void fields(Memset& fill, Fields& visit) const override {
    auto& [dst, value, element_size, width, height, pitch, value_input] = fill;
    visit.numbers(value, element_size, width, height, pitch);
    visit.memory(dst);
    visit.scalar(value_input, value);
  }

  void prepare(Memset& fill, const ContextState&) const override { detail::prepare(fill); }

  void to_driver(const Memset& fill, NativeParams& to) const override {
    to.native.memset = {address_in_node(fill.dst, to.context),
                        fill.pitch,
                        fill.value,
                        fill.element_size,
                        fill.width,
                        fill.height,
                        to.context.handle};
  }

  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUDA_MEMSET_NODE_PARAMS fill{};
    driver().cuGraphMemsetNodeGetParams(node, &fill);
    return Memset{fill.dst, fill.value, fill.elementSize, fill.width, fill.height, fill.pitch};
  }

  std::string caption(const Memset& fill) const override {
    return fmt::format("{} bytes", fill.element_size * fill.width * fill.height);
  }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Memset>() {
  return immortal<MemsetKind>();
}

}  // namespace cupola::detail
