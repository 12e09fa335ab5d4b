#include "graph/kinds/kind.hpp"

namespace cupola::python {

template <>
void bind_kind<NodeType::Empty>(const KindBinder& binder) {
  const NodeClass<NodeType::Empty> empty(binder.module, "EmptyNode", "Only orders other nodes.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "join",
        [](const Self& self, const nb::args& others) {
          std::vector<GraphNode> nodes;
          for (const nb::handle other : others) nodes.push_back(to_node(other));
          return NodeHandle<NodeOf<NodeType::Empty>>{
              node_object(without_gil([&] { return adder_of(self)->join(nodes); }))};
        },
        "nodes"_a, "Add an empty node that also depends on all of `nodes`.");
  });
  binder.definition.def(
      "empty",
      [](const GraphDefinition& self) {
        return add_to<NodeOf<NodeType::Empty>>(self, node::Empty{});
      },
      "Add a node that does nothing.");
}

/// Another library's node that Cupola cannot describe stays a plain GraphNode.
template <>
void bind_kind<NodeType::Opaque>(const KindBinder&) {}

}  // namespace cupola::python
