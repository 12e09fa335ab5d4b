#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

class OpaqueKind final : public KindOf<node::Opaque> {
 public:
  // The driver judges where another library's node may be.
  OpaqueKind()
      : KindOf("opaque", CUgraphNodeType{}, "#dddddd", InBody::Yes, InChild::Yes, Updatable::No) {}

  node::Opaque blank() const override { return {}; }
  void fields(node::Opaque&, Fields& visit) const override { visit.unknown(); }
  void prepare(node::Opaque&, const ContextState&) const override {
    throw ValueError("an opaque node cannot be made or updated");
  }
  void to_driver(const node::Opaque&, NativeParams&) const override {}
  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUgraphNodeType type{};
    driver().cuGraphNodeGetType(node, &type);
    return node::Opaque{type};
  }
  std::string caption(const node::Opaque&) const override { return {}; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Opaque>() {
  return immortal<OpaqueKind>();
}

}  // namespace cupola::detail
