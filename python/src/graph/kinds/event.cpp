#include "graph/kinds/kind.hpp"

namespace cupola::python {
namespace {

template <NodeType kType>
void bind_event_node(nb::module_& module, const char* name, const char* doc) {
  NodeClass<kType>(module, name, doc)
      .def_prop_ro(
          "event", [](const NodeObject& self) { return NodeHandle<Event>{resource_of(self)}; },
          "The event that it records or waits for.")
      .def(
          "update",
          [](const NodeObject& self, const Event& event) {
            update_node(self, ParamsOf<kType>{event});
          },
          "event"_a, "Change the event for later instantiations.");
}

}  // namespace

template <>
void bind_kind<NodeType::EventRecord>(const KindBinder& binder) {
  bind_event_node<NodeType::EventRecord>(binder.module, "EventRecordNode", "Records an event.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "record",
        [](const Self& self, const Event& event, std::optional<std::string> name) {
          return add_to<NodeOf<NodeType::EventRecord>>(self, node::EventRecord{event},
                                                       std::move(name));
        },
        "event"_a, nb::kw_only(), "name"_a = nb::none(), "Add a node that records an event.");
  });
}

template <>
void bind_kind<NodeType::EventWait>(const KindBinder& binder) {
  bind_event_node<NodeType::EventWait>(binder.module, "EventWaitNode", "Waits for an event.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "wait",
        [](const Self& self, const Event& event, std::optional<std::string> name) {
          return add_to<NodeOf<NodeType::EventWait>>(self, node::EventWait{event}, std::move(name));
        },
        "event"_a, nb::kw_only(), "name"_a = nb::none(), "Add a node that waits for an event.");
  });
}

}  // namespace cupola::python
