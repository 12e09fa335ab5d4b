#include <array>

#include "code/launch_config.hpp"
#include "graph/collection.hpp"
#include "graph/graph.hpp"
#include "launch/host_callback.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(Neighbours, "cupola.graph._edges.AdjacencySetProxy");
using Size = std::optional<std::size_t>;

template <NodeType kType>
using ParamsOf = std::variant_alternative_t<static_cast<std::size_t>(kType), NodeParams>;

/// Without these, nanobind gives a subclass a `tp_traverse` that knows nothing of callbacks.
const nb::type_slots kNodeSlots{kCollectedSlots<NodeObject>};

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

void update_node(const NodeObject& self, NodeParams params) {
  without_gil([&] { self.node.update(std::move(params)); });
}

void update_operand(MemoryOperand& operand, nb::handle memory, nb::handle owner, const char* side) {
  if (!memory.is_none()) {
    operand = to_operand(memory, owner, side);
  } else if (!owner.is_none()) {
    throw ValueError(std::string{side} + "_owner requires " + side);
  }
}

/// A node's kernel or event; None for a kernel that the driver does not identify.
nb::object resource_of(const NodeObject& self) {
  if (self.remembered) return self.remembered;
  const auto params = self.node.params();
  const auto or_none = [](const auto& handle) {
    return handle.is_closed() ? nb::none() : nb::cast(handle, nb::rv_policy::copy);
  };
  if (const auto* call = std::get_if<node::Kernel>(params.get())) return or_none(call->kernel());
  if (const auto* mark = std::get_if<node::EventRecord>(params.get())) return or_none(mark->event);
  if (const auto* mark = std::get_if<node::EventWait>(params.get())) return or_none(mark->event);
  return nb::none();
}

std::optional<int> driver_type_of(const NodeObject& self) {
  return self.node.is_valid() ? std::optional{self.node.driver_type()} : std::nullopt;
}

nb::object value_of(const Parameter& parameter, std::span<const std::byte> bytes) {
  nb::bytes raw{bytes.data(), bytes.size()};
  const bool is_pointer = parameter.kind == Parameter::Kind::Pointer;
  if (!is_pointer && parameter.kind != Parameter::Kind::Scalar) return raw;
  return package_attribute("cupola.graph._arguments", "decode")(
      raw, is_pointer ? "uint64" : to_string(parameter.dtype));
}

AnyObject arguments_of(const KernelCall& call) {
  if (call.kernel().is_closed()) return nb::object{nb::none()};
  nb::list values;
  for (const Parameter& parameter : call.kernel().signature().parameters)
    values.append(value_of(parameter, call.argument(values.size())));
  for (const auto& [index, target] : call.references()) {
    if (const auto* buffer = std::get_if<Buffer>(&target)) {
      if (call.argument(index).size() == sizeof(void*)) values[index] = nb::cast(Buffer{*buffer});
    } else if (const auto* symbol = std::get_if<Symbol>(&target)) {
      const auto input = symbol->as_input();
      values[index] = input ? nb::cast(*input) : nb::cast(*symbol->as_condition());
    }
  }
  return nb::object{nb::tuple{values}};
}

void define_neighbours(nb::class_<NodeObject>& base, const char* name, bool is_forward,
                       const char* doc) {
  const auto proxy = [is_forward](nb::handle_t<NodeObject> self) {
    return Neighbours{
        package_attribute("cupola.graph._edges", "AdjacencySetProxy")(self, is_forward)};
  };
  base.def_prop_rw(
      name, proxy,
      [proxy](nb::handle_t<NodeObject> self, const AnyObject& nodes) {
        proxy(self).attr("_assign")(nodes);
      },
      doc);
}

void bind_base_node(nb::class_<NodeObject>& base) {
  refuse_construction(base, "Use the methods of a GraphDefinition, or of another node.");
  define_neighbours(base, "pred", false, "The nodes that it depends on, as a live set.");
  define_neighbours(base, "succ", true, "The nodes that depend on it, as a live set.");
  base.def(
          "destroy",
          [](NodeObject& self) {
            nb::object resource = resource_of(self);
            without_gil([&] { self.node.destroy(); });
            self.remembered = std::move(resource);
          },
          "Remove the node and its edges. It may be repeated.")
      .def(
          "neighbours",
          [](const NodeObject& self, bool is_forward) {
            std::vector<NodeHandle<>> objects;
            for (GraphNode& node : without_gil([&] {
                   return is_forward ? self.node.successors() : self.node.predecessors();
                 })) {
              objects.emplace_back(node_object(std::move(node)));
            }
            return objects;
          },
          "is_forward"_a, "A list of `succ` if `is_forward`, else of `pred`.")
      .def_prop_ro("type", driver_type_of,
                   "Its CUgraphNodeType as an integer; None once destroyed.")
      .def_prop_ro(
          "graph", [](const NodeObject& self) { return self.node.graph(); },
          "The graph that holds it.")
      .def_prop_ro(
          "is_valid", [](const NodeObject& self) { return self.node.is_valid(); },
          "False once destroyed.")
      .def_prop_ro(
          "handle",
          [](const NodeObject& self) {
            return self.node.is_valid() ? std::optional{std::uintptr_t(self.node.handle())}
                                        : std::nullopt;
          },
          "The CUgraphNode as an integer; None once destroyed.")
      .def_prop_rw(
          "name", [](const NodeObject& self) { return to_str(self.node.name()); },
          [](NodeObject& self, const AnyObject& name) {
            self.node.set_name(to_text(name, "name"));
          },
          "A label for pictures and profiles, and what a saved callback or event is bound by.")
      .def_prop_ro(
          "local_id", [](const NodeObject& self) { return self.node.local_id(); },
          "As in DOT output. It needs a driver for CUDA 13.1.")
      .def_prop_ro(
          "tools_id", [](const NodeObject& self) { return self.node.tools_id(); },
          "As in profilers. It needs a driver for CUDA 13.1.")
      .def("__repr__", repr_with_handle);
}

/// Each kind defines its own, so that one without a Python class does not compile.
template <NodeType>
void bind_kind(nb::module_& module) = delete;

template <>
void bind_kind<NodeType::Empty>(nb::module_& module) {
  const NodeClass<NodeType::Empty> empty(module, "EmptyNode", "Only orders other nodes.");
}

/// It stays a plain GraphNode.
template <>
void bind_kind<NodeType::Opaque>(nb::module_&) {}

template <>
void bind_kind<NodeType::Kernel>(nb::module_& module) {
  using Call = const KernelCall&;
  NodeClass<NodeType::Kernel>(module, "KernelNode", "Launches a kernel.")
      .attribute(
          "grid", [](Call call) { return to_tuple(call.config.grid); },
          "The blocks, or the clusters, in each dimension.")
      .attribute(
          "block", [](Call call) { return to_tuple(call.config.block); },
          "The threads of a block in each dimension.")
      .attribute(
          "shmem_size", [](Call call) { return call.config.shmem_size; },
          "The bytes of dynamic shared memory.")
      .attribute(
          "config", [](Call call) { return call.config; }, "A copy of its LaunchConfig.")
      .attribute("args", arguments_of,
                 "A tuple of its arguments: Buffers, inputs, conditions and numbers, and bytes "
                 "where the type is not known. None if the kernel is not.")
      .def_prop_ro(
          "device_handle", [](const NodeObject& self) { return self.node.device_handle(); },
          kWithoutGil, "The cudaGraphDeviceNode_t of a node that `is_device_updatable`.")
      .def_prop_ro(
          "kernel", [](const NodeObject& self) { return NodeHandle<Kernel>{resource_of(self)}; },
          "The kernel; None if another library's cannot be identified.")
      .def(
          "update",
          [](const NodeObject& self, const std::optional<LaunchConfig>& config,
             const std::optional<Kernel>& kernel, const AnyObject& args) {
            auto call = current_params<KernelCall>(self);
            if (kernel && args.is_none())
              throw ValueError("changing the kernel requires args: () if it takes none");
            if (config) call.config = *config;
            if (!args.is_none())
              call = to_kernel_call(call.config, kernel.value_or(call.kernel()), nb::tuple{args});
            update_node(self, std::move(call));
          },
          nb::kw_only(), "config"_a = nb::none(), "kernel"_a = nb::none(), "args"_a = nb::none(),
          "Change it for later instantiations. What is omitted stays.");
}

template <>
void bind_kind<NodeType::Allocate>(nb::module_& module) {
  using Allocation = const node::Allocate&;
  NodeClass<NodeType::Allocate>(module, "AllocNode",
                                "Allocates memory, at the same address in every launch.")
      .attribute("dptr", &node::Allocate::address, "The address.")
      .attribute("bytesize", &node::Allocate::size, "The size.")
      .attribute(
          "device_id", [](Allocation a) { return a.device ? a.device->id() : -1; }, "Its device.")
      .attribute(
          "memory_type",
          [](Allocation a) {
            return std::array{"device", "host", "managed"}[static_cast<int>(a.memory_type)];
          },
          "'device', 'host' or 'managed'.")
      .attribute(
          "peer_access",
          [](Allocation a) {
            nb::list ids;
            for (const Device peer : a.peer_access) ids.append(peer.id());
            return AnyObject{nb::tuple{ids}};
          },
          "The other devices that may use it.")
      .def_prop_ro(
          "buffer", [](const NodeObject& self) { return self.node.buffer(); },
          "The memory as a Buffer, for the nodes after this one.");
}

template <>
void bind_kind<NodeType::Free>(nb::module_& module) {
  NodeClass<NodeType::Free>(module, "FreeNode", "Frees what an allocate node allocated.")
      .attribute("dptr", &node::Free::address, "The address.");
}

template <>
void bind_kind<NodeType::Memset>(nb::module_& module) {
  NodeClass<NodeType::Memset>(module, "MemsetNode", "Fills memory.")
      .attribute(
          "dptr", [](const node::Memset& fill) { return fill.dst.address; }, "The address.")
      .attribute("value", &node::Memset::value, "The pattern, as an integer.")
      .attribute("element_size", &node::Memset::element_size, "1, 2 or 4 bytes.")
      .attribute("width", &node::Memset::width, "In elements.")
      .attribute("height", &node::Memset::height, "In rows.")
      .attribute("pitch", &node::Memset::pitch, "In bytes, from one row to the next.")
      .def(
          "update",
          [](const NodeObject& self, const MemoryLike& dst, const AnyObject& value, Size width,
             Size height, Size pitch, const AnyObject& dst_owner) {
            auto fill = current_params<node::Memset>(self);
            update_operand(fill.dst, dst, dst_owner, "dst");
            if (!value.is_none()) set_fill_value(fill, value);
            fill.width = width.value_or(fill.width);
            fill.height = height.value_or(fill.height);
            fill.pitch = pitch.value_or(fill.pitch);
            update_node(self, std::move(fill));
          },
          nb::kw_only(), "dst"_a = nb::none(), "value"_a = nb::none(), "width"_a = nb::none(),
          "height"_a = nb::none(), "pitch"_a = nb::none(), "dst_owner"_a = nb::none(),
          "Change it for later instantiations. What is omitted stays.");
}

template <>
void bind_kind<NodeType::Memcpy>(nb::module_& module) {
  NodeClass<NodeType::Memcpy>(module, "MemcpyNode", "Copies memory.")
      .attribute(
          "dst", [](const node::Memcpy& copy) { return copy.dst.address; }, "The address written.")
      .attribute(
          "src", [](const node::Memcpy& copy) { return copy.src.address; }, "The address read.")
      .attribute("size", &node::Memcpy::size, "The bytes of one row.")
      .attribute("height", &node::Memcpy::height, "The rows of one slice.")
      .attribute("depth", &node::Memcpy::depth, "The number of slices.")
      .attribute(
          "dst_pitch",
          [](const Memcpy& copy) {
            return std::pair{copy.dst_pitch.row_bytes, copy.dst_pitch.slice_rows};
          },
          "The destination's bytes per row and rows per slice; 0 means no gap.")
      .attribute(
          "src_pitch",
          [](const Memcpy& copy) {
            return std::pair{copy.src_pitch.row_bytes, copy.src_pitch.slice_rows};
          },
          "The source's bytes per row and rows per slice; 0 means no gap.")
      .def(
          "update",
          [](const NodeObject& self, const MemoryLike& dst, const MemoryLike& src, Size size,
             Size height, Size depth, const std::optional<PitchLike>& dst_pitch,
             const std::optional<PitchLike>& src_pitch, const AnyObject& dst_owner,
             const AnyObject& src_owner) {
            auto copy = current_params<node::Memcpy>(self);
            update_operand(copy.dst, dst, dst_owner, "dst");
            update_operand(copy.src, src, src_owner, "src");
            copy.size = size.value_or(copy.size);
            copy.height = height.value_or(copy.height);
            copy.depth = depth.value_or(copy.depth);
            if (dst_pitch) copy.dst_pitch = to_pitch(*dst_pitch);
            if (src_pitch) copy.src_pitch = to_pitch(*src_pitch);
            update_node(self, std::move(copy));
          },
          nb::kw_only(), "dst"_a = nb::none(), "src"_a = nb::none(), "size"_a = nb::none(),
          "height"_a = nb::none(), "depth"_a = nb::none(), "dst_pitch"_a = nb::none(),
          "src_pitch"_a = nb::none(), "dst_owner"_a = nb::none(), "src_owner"_a = nb::none(),
          "Change it for later instantiations. What is omitted stays.");
}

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

template <>
void bind_kind<NodeType::EventRecord>(nb::module_& module) {
  bind_event_node<NodeType::EventRecord>(module, "EventRecordNode", "Records an event.");
}

template <>
void bind_kind<NodeType::EventWait>(nb::module_& module) {
  bind_event_node<NodeType::EventWait>(module, "EventWaitNode", "Waits for an event.");
}

template <>
void bind_kind<NodeType::Conditional>(nb::module_& module) {
  using Base = NodeOf<NodeType::Conditional>;
  NodeClass<NodeType::Conditional>(module, "ConditionalNode",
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
          "Its graphs, which are edited in place.");

  const auto first = [](const NodeObject& self) { return self.node.then(); };
  nb::class_<BranchingNode<Branching::If>, Base>(module, "IfNode", kNodeSlots,
                                                 "Runs a graph if the condition is not 0.")
      .def_prop_ro("then", first, "The graph that runs if the condition is not 0.");
  nb::class_<BranchingNode<Branching::IfElse>, Base>(module, "IfElseNode", kNodeSlots,
                                                     "Runs one of two graphs.")
      .def_prop_ro("then", first, "The graph for a condition that is not 0.")
      .def_prop_ro(
          "else_", [](const NodeObject& self) { return self.node.otherwise(); },
          "The graph that runs if the condition is 0.");
  nb::class_<BranchingNode<Branching::While>, Base>(module, "WhileNode", kNodeSlots,
                                                    "Runs a graph while the condition is not 0.")
      .def_prop_ro("body", first, "The graph that is repeated.");
  nb::class_<BranchingNode<Branching::Switch>, Base>(  // NOLINT(bugprone-unused-raii): it registers
      module, "SwitchNode", kNodeSlots,
      "Runs the branch that the condition numbers, if there is one.");
}

template <>
void bind_kind<NodeType::ChildGraph>(nb::module_& module) {
  NodeClass<NodeType::ChildGraph>(module, "ChildGraphNode", "Runs its own copy of another graph.")
      .def_prop_ro(
          "child_graph", [](const NodeObject& self) { return self.node.child_graph(); },
          "The node's own copy of the graph, which is edited in place.")
      .def(
          "update",
          [](const NodeObject& self, const GraphDefinition& child) { self.node.update(child); },
          "child"_a, kWithoutGil, "Replace the copy. Views of the old one become invalid.");
}

template <>
void bind_kind<NodeType::Callback>(nb::module_& module) {
  NodeClass<NodeType::Callback>(module, "HostCallbackNode", "Runs a function on the host.")
      .attribute(
          "callback",
          [](const node::Callback& call) { return AnyObject{python_callable_of(call.function)}; },
          "The Python callable; None for a function pointer.")
      .def(
          "update",
          [](const NodeObject& self, const AnyObject& function, const AnyObject& user_data) {
            update_node(self, node::Callback{to_node_callback(function, user_data)});
          },
          "fn"_a, nb::kw_only(), "user_data"_a = nb::none(),
          "Change the function for later instantiations.");
}

}  // namespace

void bind_nodes(nb::module_& module, nb::class_<NodeObject>& base) {
  bind_base_node(base);
#define X(Kind) bind_kind<NodeType::Kind>(module);
  X(Empty)
  CUPOLA_NODE_KINDS(X)
#undef X
}

}  // namespace cupola::python
