#include "graph/kinds/kind.hpp"

namespace cupola::python {

template <>
void bind_kind<NodeType::ChildGraph>(const KindBinder& binder) {
  NodeClass<NodeType::ChildGraph>(binder.module, "ChildGraphNode",
                                  "Runs its own copy of another graph.")
      .def_prop_ro(
          "child_graph", [](const NodeObject& self) { return self.node.child_graph(); },
          "The node's own copy of the graph, which is edited in place.")
      .def(
          "update",
          [](const NodeObject& self, const GraphDefinition& child) { self.node.update(child); },
          "child"_a, kWithoutGil, "Replace the copy. Views of the old one become invalid.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "embed",
        [](const Self& self, const GraphDefinition& child) {
          return NodeHandle<NodeOf<NodeType::ChildGraph>>{
              node_object(without_gil([&] { return adder_of(self)->embed(child); }))};
        },
        "child"_a, "Add a copy of a graph that has no allocate, free or conditional node.");
  });
}

}  // namespace cupola::python
