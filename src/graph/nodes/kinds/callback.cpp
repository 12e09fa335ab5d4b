#include "graph/nodes/kind.hpp"
#include "launch/callback_runner.hpp"

namespace cupola::detail {
namespace {

class CallbackKind final : public KindOf<node::Callback> {
 public:
  CallbackKind()
      : KindOf("callback", CU_GRAPH_NODE_TYPE_HOST, "#f8d0d0", InBody::No, InChild::Yes,
               Updatable::Yes) {}

  node::Callback blank() const override { return {}; }
  void fields(node::Callback& params, Fields& visit) const override {
    auto& [function] = params;
    visit.callback(function);
  }
  void prepare(node::Callback& params, const ContextState&) const override {
    if (!params.function) throw ValueError("a callback node needs something to call");
  }
  void to_driver(const node::Callback& params, NativeParams& to) const override {
    to.native.host = {run_kept_callback, const_cast<HostCallback*>(&params.function)};
  }
  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUDA_HOST_NODE_PARAMS host{};
    driver().cuGraphHostNodeGetParams(node, &host);
    return node::Callback{HostFunction{host.fn, host.userData}};
  }
  std::string caption(const node::Callback&) const override { return {}; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Callback>() {
  return immortal<CallbackKind>();
}

}  // namespace cupola::detail
