#pragma once

#include "graph/collection.hpp"
#include "graph/graph.hpp"

/// Each file of this folder binds a kind of node: its class, and the methods that add one.
namespace cupola::python {

struct KindBinder {
  /// On a definition the new node depends on nothing; on a node, on that node.
  void define_adders(const auto& define) const {
    define(definition);
    define(node);
  }

  nb::module_& module;
  nb::class_<GraphDefinition>& definition;
  nb::class_<NodeObject>& node;
};

// They are hidden, so that a missing one fails the link.
template <NodeType>
void bind_kind(const KindBinder& binder) = delete;
#define X(Kind) \
  template <>   \
  [[gnu::visibility("hidden")]] void bind_kind<NodeType::Kind>(const KindBinder& binder);
X(Empty)
CUPOLA_NODE_KINDS(X)
#undef X

using Size = std::optional<std::size_t>;

template <NodeType kType>
using ParamsOf = std::variant_alternative_t<static_cast<std::size_t>(kType), NodeParams>;

/// Without these, nanobind gives a subclass a `tp_traverse` that knows nothing of callbacks.
inline const nb::type_slots kNodeSlots{kCollectedSlots<NodeObject>};

/// A Python class for one kind of node, whose attributes read its parameters.
template <NodeType kType>
class NodeClass : public nb::class_<NodeOf<kType>, NodeObject> {
 public:
  NodeClass(nb::module_& module, const char* name, const char* doc)
      : nb::class_<NodeOf<kType>, NodeObject>(module, name, kNodeSlots, doc) {}

  template <class Read>
  NodeClass& attribute(const char* name, Read read, const char* doc) {
    this->def_prop_ro(
        name,
        [read](const NodeOf<kType>& self) {
          return std::invoke(read, std::get<ParamsOf<kType>>(*self.node.params()));
        },
        doc);
    return *this;
  }
};

template <class Params>
Params current_params(const NodeObject& self) {
  if (!self.node.is_valid()) throw StateError(self.node.describe() + " has been destroyed");
  return std::get<Params>(*self.node.params());
}

inline void update_node(const NodeObject& self, NodeParams params) {
  without_gil([&] { self.node.update(std::move(params)); });
}

inline void update_operand(MemoryOperand& operand, nb::handle memory, nb::handle owner,
                           const char* side) {
  if (!memory.is_none()) {
    operand = to_operand(memory, owner, side);
  } else if (!owner.is_none()) {
    throw ValueError(std::string{side} + "_owner requires " + side);
  }
}

inline const GraphDefinition* adder_of(const GraphDefinition& self) { return &self; }
inline const GraphNode* adder_of(const NodeObject& self) { return &self.node; }

template <class Class, class Self>
NodeHandle<Class> add_to(const Self& self, NodeParams params,
                         std::optional<std::string> name = {}) {
  GraphNode made = without_gil([&] { return adder_of(self)->add(std::move(params)); });
  if (name) made.set_name(std::move(*name));
  return node_object(std::move(made));
}

/// A node's kernel or event; None for a kernel that the driver does not identify.
nb::object resource_of(const NodeObject& self);

}  // namespace cupola::python
