#include <cstring>

#include "code/options.hpp"
#include "graph/graph.hpp"
#include "launch/arguments.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

template <class Class>
nb::object new_object(GraphNode& node) {
  Class object{NodeObject{std::move(node)}};
  return nb::cast(std::move(object));
}

nb::object new_conditional_object(GraphNode& node) {
  const auto params = node.params();
  const auto& branch = std::get<node::Conditional>(*params);
  switch (branch.type) {
    case ConditionalType::If:
      if (branch.branch_count == 2) return new_object<BranchingNode<Branching::IfElse>>(node);
      return new_object<BranchingNode<Branching::If>>(node);
    case ConditionalType::While: return new_object<BranchingNode<Branching::While>>(node);
    case ConditionalType::Switch: return new_object<BranchingNode<Branching::Switch>>(node);
    default: return new_object<NodeOf<NodeType::Conditional>>(node);
  }
}

nb::object new_node_object(GraphNode& node) {
  if (node.type() == NodeType::Conditional) return new_conditional_object(node);
  // A kind without a class of its own is a plain GraphNode.
#define X(Kind)                                                                       \
  if (node.type() == NodeType::Kind && nb::type<NodeOf<NodeType::Kind>>().is_valid()) \
    return new_object<NodeOf<NodeType::Kind>>(node);
  X(Empty)
  CUPOLA_NODE_KINDS(X)
#undef X
  return new_object<NodeObject>(node);
}

MemoryOperand array_operand(nb::handle array, std::string_view side) {
  const ArrayView view = read_array(array, kNoConsumer).ordered_view();
  if (side == "dst" && view.is_read_only()) throw ValueError("dst is a read-only array");
  return view.as_buffer();
}

}  // namespace

nb::object node_object(GraphNode node) {
  const void* identity = node.identity();
  if (nb::object existing = Canonical::find(identity)) return existing;
  nb::object object = new_node_object(node);
  nb::inst_ptr<NodeObject>(object)->canonical.enrol(identity, object);
  return object;
}

const GraphNode& to_node(nb::handle object) {
  const NodeObject* node = instance_of<NodeObject>(object);
  if (!node) refuse_type("each node", "a GraphNode", object);
  return node->node;
}

KernelCall to_kernel_call(const LaunchConfig& config, const Kernel& kernel,
                          const nb::tuple& arguments) {
  const PythonArguments views{kernel.name(), items_of(arguments)};
  // Only an array has the driver asked about it.
  if (!views.has_arrays()) return {config, kernel, views.view()};
  return without_gil([&] { return KernelCall{config, kernel, views.view()}; });
}

MemoryOperand to_operand(nb::handle memory, nb::handle owner, const char* side) {
  const Buffer* buffer = instance_of<Buffer>(memory);
  MemoryOperand operand = buffer                  ? MemoryOperand{*buffer}
                          : is_array_type(memory) ? array_operand(memory, side)
                                                  : MemoryOperand{to_address(memory, side)};
  // A Buffer's memory is kept, and not just its object, so that closing it is safe.
  const Buffer* owning = instance_of<Buffer>(owner);
  if (owning && owning->is_closed()) throw StateError(std::string{side} + "_owner has been closed");
  operand.owner = owning ? std::make_shared<Buffer>(*owning) : hold(owner);
  return operand;
}

Pitch to_pitch(const PitchLike& pitch) {
  if (const auto* row_bytes = std::get_if<std::size_t>(&pitch)) return {*row_bytes};
  return {std::get<1>(pitch).first, std::get<1>(pitch).second};
}

void set_fill_value(node::Memset& fill, nb::handle value) {
  const auto* input = instance_of<ScalarInput>(value);
  fill.value_input = input ? std::optional{*input} : std::nullopt;
  const std::string pattern = input ? "" : to_fill_pattern(value);
  fill.value = 0;
  fill.element_size = pattern.size();
  std::memcpy(&fill.value, pattern.data(), std::min(pattern.size(), sizeof fill.value));
}

node::Memset to_memset(nb::handle dst, nb::handle value, std::size_t width, std::size_t height,
                       std::size_t pitch, nb::handle dst_owner) {
  node::Memset fill{
      .dst = to_operand(dst, dst_owner, "dst"), .width = width, .height = height, .pitch = pitch};
  set_fill_value(fill, value);
  return fill;
}

Memcpy to_memcpy(nb::handle dst, nb::handle src, std::size_t size, std::size_t height,
                 std::size_t depth, const PitchLike& dst_pitch, const PitchLike& src_pitch,
                 nb::handle dst_owner, nb::handle src_owner) {
  return {to_operand(dst, dst_owner, "dst"),
          to_operand(src, src_owner, "src"),
          size,
          height,
          depth,
          to_pitch(dst_pitch),
          to_pitch(src_pitch)};
}

const GraphCondition& to_condition(nb::handle object) {
  const auto* condition = instance_of<GraphCondition>(object);
  if (!condition) refuse_type("condition", "a GraphCondition", object);
  return *condition;
}

GraphDefinition to_definition(nb::handle object) {
  if (const auto* definition = instance_of<GraphDefinition>(object)) return *definition;
  const auto* builder = instance_of<GraphBuilder>(object);
  if (!builder) refuse_type("the graph", "a GraphDefinition or a GraphBuilder", object);
  try {
    return builder->definition();
  } catch (const StateError& error) {
    if (builder->is_closed()) throw;
    throw ValueError(error.what());
  }
}

DType to_dtype(nb::handle object) {
  if (object.is(nb::handle{reinterpret_cast<PyObject*>(&PyFloat_Type)})) return DType::Float64;
  if (object.is(nb::handle{reinterpret_cast<PyObject*>(&PyLong_Type)})) return DType::Int64;
  // A name, one of NumPy's scalar types, or a dtype of NumPy's or PyTorch's.
  const std::string name = nb::str{nb::getattr(object, "__name__", object)}.c_str();
  const auto dtype = parse_dtype(name.substr(name.rfind('.') + 1));
  if (!dtype)
    throw TypeError("'" + name + "' is not a scalar type such as 'float32' or numpy.int64");
  return *dtype;
}

InstantiateOptions to_instantiate_options(nb::handle options) {
  return read_options<InstantiateOptions>(options, "GraphCompleteOptions",
                                          [](auto& into, auto field) {
                                            field("auto_free_on_launch", into.auto_free_on_launch);
                                            field("upload_stream", into.upload_stream);
                                            field("device_launch", into.device_launch);
                                            field("use_node_priority", into.use_node_priority);
                                          });
}

unsigned to_dot_flags(nb::handle options) {
  if (options.is_none()) return 0;
  if (nb::isinstance<nb::dict>(options)) refuse_type("options", "GraphDebugPrintOptions", options);
  unsigned flags = 0;
  unsigned bit = 1;
  for (const auto& field : option_fields(options, "GraphDebugPrintOptions")) {
    flags |= nb::bool_{field.second} ? bit : 0;
    bit <<= 1;
  }
  return flags;
}

void with_bindings(const nb::kwargs& values, const Stream& stream,
                   const std::function<void(std::span<const Binding>)>& use) {
  std::vector<std::string_view> names;
  std::vector<PyObject*> objects;
  names.reserve(values.size());
  objects.reserve(values.size());
  for (const auto& [name, value] : values) {
    names.push_back(nb::cast<std::string_view>(name));
    objects.push_back(value.ptr());
  }
  const PythonArguments arguments{{}, objects, &stream, names};
  std::vector<Binding> bindings(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) bindings[i] = {names[i], arguments.view().list[i]};
  without_gil([&] { use(bindings); });
}

}  // namespace cupola::python
