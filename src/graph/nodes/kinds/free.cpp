#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

class FreeKind final : public KindOf<node::Free> {
 public:
  FreeKind()
      : KindOf("free", CU_GRAPH_NODE_TYPE_MEM_FREE, "#e6f2c2", InBody::No, InChild::No,
               Updatable::No) {}

  node::Free blank() const override { return {}; }
  void fields(node::Free& params, Fields& visit) const override {
    auto& [address] = params;
    visit.freed(address);
  }
  void prepare(node::Free&, const ContextState&) const override {}
  void to_driver(const node::Free& params, NativeParams& to) const override {
    to.native.free.dptr = params.address;
  }
  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUdeviceptr address = 0;
    driver().cuGraphMemFreeNodeGetParams(node, &address);
    return node::Free{address};
  }
  std::string caption(const node::Free&) const override { return {}; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Free>() {
  return immortal<FreeKind>();
}

}  // namespace cupola::detail
