#include "device/stream_state.hpp"
#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

class EventWaitKind final : public KindOf<node::EventWait> {
 public:
  EventWaitKind()
      : KindOf("event wait", CU_GRAPH_NODE_TYPE_WAIT_EVENT, "#f2d5ec", InBody::No, InChild::Yes,
               Updatable::Yes) {}

  node::EventWait blank() const override { return {closed<Event, EventState>()}; }
  void fields(node::EventWait& params, Fields& visit) const override {
    auto& [event] = params;
    visit.event(event);
  }
  void prepare(node::EventWait& params, const ContextState&) const override {
    state_of(params.event);
  }
  void to_driver(const node::EventWait& params, NativeParams& to) const override {
    to.native.eventWait.event = state_of(params.event).handle;
  }
  NodeParams from_driver(CUgraphNode node, const ContextPointer& context) const override {
    CUevent event = nullptr;
    driver().cuGraphEventWaitNodeGetEvent(node, &event);
    return node::EventWait{Event::borrow(event, Access::wrap<Context>(context))};
  }
  std::string caption(const node::EventWait&) const override { return {}; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::EventWait>() {
  return immortal<EventWaitKind>();
}

}  // namespace cupola::detail
