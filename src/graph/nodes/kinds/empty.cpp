#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

class EmptyKind final : public KindOf<node::Empty> {
 public:
  EmptyKind()
      : KindOf("empty", CU_GRAPH_NODE_TYPE_EMPTY, "#f0f0f0", InBody::Yes, InChild::Yes,
               Updatable::No) {}

  node::Empty blank() const override { return {}; }
  void fields(node::Empty&, Fields&) const override {}
  void prepare(node::Empty&, const ContextState&) const override {}
  void to_driver(const node::Empty&, NativeParams&) const override {}
  NodeParams from_driver(CUgraphNode, const ContextPointer&) const override { return blank(); }
  std::string caption(const node::Empty&) const override { return {}; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Empty>() {
  return immortal<EmptyKind>();
}

}  // namespace cupola::detail
