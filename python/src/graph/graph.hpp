#pragma once

#include <functional>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <cupola/graph.hpp>

#include "core/binding.hpp"

namespace cupola::python {

CUPOLA_LOOSE_TYPE(MemoryLike, "Buffer | typing.SupportsInt");
CUPOLA_LOOSE_TYPE(CompleteOptionsLike,
                  "cupola._options.GraphCompleteOptions | dict[str, typing.Any]");

/// The Python object of a node. There is at most one at a time, so it compares by identity.
struct NodeObject {
  GraphNode node;
  Canonical canonical{};
  /// What a destroyed node's `kernel` or `event` was.
  nb::object remembered{};
};

template <NodeType kType>
struct NodeOf : NodeObject {};

enum class Branching { If, IfElse, While, Switch };
template <Branching kKind>
struct BranchingNode : NodeOf<NodeType::Conditional> {};

/// The node's object, which the stubs show as a `Class`.
template <class Class = NodeObject>
class NodeHandle : public nb::object {
 public:
  static constexpr auto Name = nb::detail::make_caster<Class>::Name;
  static bool check_(nb::handle) { return true; }
  using nb::object::object;
  NodeHandle(nb::object object) : nb::object(std::move(object)) {}
};
nb::object node_object(GraphNode node);
const GraphNode& to_node(nb::handle object);

// From Python's arguments to a node's parameters. Omitted ones are None.
KernelCall to_kernel_call(const LaunchConfig& config, const Kernel& kernel,
                          const nb::tuple& arguments);
MemoryOperand to_operand(nb::handle memory, nb::handle owner, const char* side);
void set_fill_value(node::Memset& fill, nb::handle value);
node::Memset to_memset(nb::handle dst, nb::handle value, std::size_t width, std::size_t height,
                       std::size_t pitch, nb::handle dst_owner);
/// The bytes from one row to the next, or those and the rows from one slice to the next.
using PitchLike = std::variant<std::size_t, std::pair<std::size_t, std::size_t>>;
Pitch to_pitch(const PitchLike& pitch);
Memcpy to_memcpy(nb::handle dst, nb::handle src, std::size_t size, std::size_t height,
                 std::size_t depth, const PitchLike& dst_pitch, const PitchLike& src_pitch,
                 nb::handle dst_owner = nb::none(), nb::handle src_owner = nb::none());
const GraphCondition& to_condition(nb::handle object);
/// From a definition, or from a builder that has ended.
GraphDefinition to_definition(nb::handle object);
DType to_dtype(nb::handle object);
InstantiateOptions to_instantiate_options(nb::handle options);
unsigned to_dot_flags(nb::handle options);

/// Calls `use` with the inputs that `values` binds.
void with_bindings(const nb::kwargs& values, const Stream& stream,
                   const std::function<void(std::span<const Binding>)>& use);

void bind_nodes(nb::module_& module, nb::class_<GraphDefinition>& definition,
                nb::class_<NodeObject>& base);
void bind_definition(nb::class_<GraphDefinition>& definition);
void bind_graph_storage(nb::module_& module, nb::class_<GraphDefinition>& definition);
void bind_executable(nb::module_& module);
void bind_builder(nb::module_& module);

/// What definitions and builders both offer.
template <class Source>
void define_symbol_factories(nb::class_<Source>& type) {
  type.def("create_condition", &Source::create_condition, "default_value"_a = nb::none(),
           kWithoutGil,
           "A condition for one conditional node. A default is applied at every launch.");
  type.def("input_buffer", &Source::input_buffer, "name"_a, "nbytes"_a, kWithoutGil,
           "A Buffer that stands for the one that Graph.launch binds to `name`.");
  type.def(
      "input_scalar",
      [](const Source& self, const std::string& name, const AnyObject& dtype) {
        const DType chosen = to_dtype(dtype);
        return without_gil([&] { return self.input_scalar(name, chosen); });
      },
      "name"_a, "dtype"_a, "A stand-in for the number that Graph.launch binds to `name`.");
}

}  // namespace cupola::python
