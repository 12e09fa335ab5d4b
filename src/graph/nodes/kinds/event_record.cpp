#include "device/stream_state.hpp"
#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

class EventRecordKind final : public KindOf<node::EventRecord> {
 public:
  EventRecordKind()
      : KindOf("event record", CU_GRAPH_NODE_TYPE_EVENT_RECORD, "#e6d5f2", InBody::No, InChild::Yes,
               Updatable::Yes) {}

  node::EventRecord blank() const override { return {closed<Event, EventState>()}; }
  void fields(node::EventRecord& params, Fields& visit) const override {
    auto& [event] = params;
    visit.event(event);
  }
  void prepare(node::EventRecord& params, const ContextState&) const override {
    state_of(params.event);
  }
  void to_driver(const node::EventRecord& params, NativeParams& to) const override {
    to.native.eventRecord.event = state_of(params.event).handle;
  }
  NodeParams from_driver(CUgraphNode node, const ContextPointer& context) const override {
    CUevent event = nullptr;
    driver().cuGraphEventRecordNodeGetEvent(node, &event);
    return node::EventRecord{Event::borrow(event, Access::wrap<Context>(context))};
  }
  std::string caption(const node::EventRecord&) const override { return {}; }
};

}  // namespace

template <>
const NodeKind& kind_of<node::EventRecord>() {
  return immortal<EventRecordKind>();
}

}  // namespace cupola::detail
