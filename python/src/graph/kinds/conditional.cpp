#include <array>

#include "graph/kinds/kind.hpp"

namespace cupola::python {
namespace {

template <Branching kKind, class Self>
auto add_conditional(ConditionalType type, unsigned count) {
  return [=](const Self& self, const AnyObject& condition) {
    return add_to<BranchingNode<kKind>>(self,
                                        node::Conditional{type, to_condition(condition), count});
  };
}

}  // namespace

template <>
void bind_kind<NodeType::Conditional>(const KindBinder& binder) {
  using Base = NodeOf<NodeType::Conditional>;
  NodeClass<NodeType::Conditional>(binder.module, "ConditionalNode",
                                   "Runs graphs according to a condition.")
      .attribute("condition", &node::Conditional::condition, "None for another library's node.")
      .attribute(
          "cond_type",
          [](const node::Conditional& branch) -> std::optional<std::string_view> {
            if (branch.type == ConditionalType::Unknown) return std::nullopt;
            return std::array{"if", "while", "switch"}[static_cast<int>(branch.type)];
          },
          "'if', 'while' or 'switch'; None for another library's node.")
      .def_prop_ro(
          "branches",
          [](const NodeObject& self) {
            return nb::typed<nb::tuple, GraphDefinition, nb::ellipsis>{
                nb::tuple{nb::cast(self.node.branches())}};
          },
          "The graph of each of the node's branches, which is edited in place.");

  const auto first = [](const NodeObject& self) { return self.node.then(); };
  nb::class_<BranchingNode<Branching::If>, Base>(binder.module, "IfNode", kNodeSlots,
                                                 "Runs a graph if the condition is not 0.")
      .def_prop_ro("then", first, "The graph that runs if the condition is not 0.");
  nb::class_<BranchingNode<Branching::IfElse>, Base>(binder.module, "IfElseNode", kNodeSlots,
                                                     "Runs one of two graphs.")
      .def_prop_ro("then", first, "The graph for a condition that is not 0.")
      .def_prop_ro(
          "else_", [](const NodeObject& self) { return self.node.otherwise(); },
          "The graph that runs if the condition is 0.");
  nb::class_<BranchingNode<Branching::While>, Base>(binder.module, "WhileNode", kNodeSlots,
                                                    "Runs a graph while the condition is not 0.")
      .def_prop_ro("body", first, "The graph that is repeated.");
  nb::class_<BranchingNode<Branching::Switch>, Base>(  // NOLINT(bugprone-unused-raii): it registers
      binder.module, "SwitchNode", kNodeSlots,
      "Runs the branch that the condition numbers, if there is one.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def("if_then", add_conditional<Branching::If, Self>(ConditionalType::If, 1), "condition"_a,
             "Add a node whose `then` runs if the condition is not 0.")
        .def("if_else", add_conditional<Branching::IfElse, Self>(ConditionalType::If, 2),
             "condition"_a, "Add a node that runs `then` or `else_`.")
        .def("while_loop", add_conditional<Branching::While, Self>(ConditionalType::While, 1),
             "condition"_a, "Add a node whose `body` runs while the condition is not 0.")
        .def(
            "switch",
            [](const Self& self, const AnyObject& condition, unsigned count) {
              return add_conditional<Branching::Switch, Self>(ConditionalType::Switch, count)(
                  self, condition);
            },
            "condition"_a, "count"_a,
            "Add a node that runs the branch that the condition numbers.");
  });
}

}  // namespace cupola::python
