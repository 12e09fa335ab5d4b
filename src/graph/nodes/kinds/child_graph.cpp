#include <cstring>

#include "graph/nodes/node_kinds.hpp"

namespace cupola::detail {
namespace {

/// Its graph is not a parameter but a branch, which `add_child` copies.
class ChildGraphKind final : public KindOf<node::ChildGraph> {
 public:
  ChildGraphKind()
      : KindOf("child graph", CU_GRAPH_NODE_TYPE_GRAPH, "#e2e2ee", InBody::Yes, InChild::Yes,
               Updatable::No) {}

  node::ChildGraph blank() const override { return {}; }
  void fields(node::ChildGraph&, Fields&) const override {}
  void prepare(node::ChildGraph&, const ContextState&) const override {
    throw ValueError("a child graph is given as a definition");
  }
  void to_driver(const node::ChildGraph&, NativeParams&) const override {}
  NodeParams from_driver(CUgraphNode, const ContextPointer&) const override { return blank(); }
  std::string caption(const node::ChildGraph&) const override { return {}; }

  std::uint32_t branch_count(const NodeParams&) const override { return 1; }
  std::string branch_title(const NodeParams&, std::size_t) const override { return "child"; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::ChildGraph>() {
  return immortal<ChildGraphKind>();
}

CUgraphNodeParams native_child_params(CUgraph child) {
  CUgraphNodeParams native;
  std::memset(&native, 0, sizeof native);
  native.type = CU_GRAPH_NODE_TYPE_GRAPH;
  native.graph.graph = child;
  return native;
}

}  // namespace cupola::detail
