#include <algorithm>
#include <array>

#include <nanobind/stl/filesystem.h>

#include "graph/collection.hpp"
#include "graph/graph.hpp"
#include "launch/arguments.hpp"
#include "launch/host_callback.hpp"

namespace cupola::python {
namespace {

using NodeSet = nb::typed<nb::set, NodeObject>;
using EdgeSet = nb::typed<nb::set, nb::typed<nb::tuple, NodeObject, NodeObject>>;

const GraphDefinition* adder_of(const GraphDefinition& self) { return &self; }
const GraphNode* adder_of(const NodeObject& self) { return &self.node; }

template <class Class, class Self>
NodeHandle<Class> add_to(const Self& self, NodeParams params,
                         std::optional<std::string> name = {}) {
  GraphNode made = without_gil([&] { return adder_of(self)->add(std::move(params)); });
  if (name) made.set_name(std::move(*name));
  return node_object(std::move(made));
}

node::Allocate to_allocation(std::size_t size, nb::handle device, std::string_view memory_type,
                             nb::handle peers) {
  node::Allocate allocation{size};
  if (!device.is_none()) allocation.device = to_device(device);
  if (memory_type == "host" || memory_type == "managed") {
    allocation.memory_type =
        memory_type == "host" ? GraphMemoryType::Host : GraphMemoryType::Managed;
  } else if (memory_type != "device") {
    throw ValueError("Invalid memory_type: it must be 'device', 'host' or 'managed'");
  }
  if (!peers.is_none()) {
    for (const nb::handle peer : peers) allocation.peer_access.push_back(to_device(peer));
  }
  return allocation;
}

template <Branching kKind, class Self>
auto add_conditional(ConditionalType type, unsigned count) {
  return [=](const Self& self, const AnyObject& condition) {
    return add_to<BranchingNode<kKind>>(self,
                                        node::Conditional{type, to_condition(condition), count});
  };
}

/// Written by hand, as `launch` is: graphs of many thousands of nodes are made of these.
template <class Self>
PyObject* add_launch(PyObject* self, PyObject* const* objects, Py_ssize_t count,
                     PyObject* keywords) {
  const BindingsLock lock;
  try {
    if (count < 2 || (keywords && NB_TUPLE_GET_SIZE(keywords) > 0)) {
      const nb::object by_name =
          package_attribute("cupola._launch", "add_with_keywords")(nb::handle{self});
      return PyObject_Vectorcall(by_name.ptr(), objects, count, keywords);
    }
    const auto* config = instance_of<LaunchConfig>(objects[0]);
    if (!config) refuse_type("config", "a LaunchConfig", objects[0]);
    const auto* kernel = instance_of<Kernel>(objects[1]);
    if (!kernel) refuse_type("kernel", "a Kernel", objects[1]);
    if (!nb::inst_ready(self)) throw TypeError("the object has not been initialized");
    const auto* adder = adder_of(*nb::inst_ptr<Self>(self));
    const PythonArguments arguments{kernel->name(), {objects + 2, objects + count}};
    return node_object(
               without_gil([&] { return adder->launch(*config, *kernel, arguments.view()); }))
        .release()
        .ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

/// On a definition the new node depends on nothing; on a node, on that node.
template <class Self>
void define_adders(nb::class_<Self>& type) {
  using enum NodeType;
  using Name = std::optional<std::string>;
  static PyMethodDef launch_definition{
      "launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(add_launch<Self>)),
      METH_FASTCALL | METH_KEYWORDS,
      "launch($self, config, kernel, *args)\n--\n\n"
      "Add a kernel node. Its arguments are checked as in a launch."};
  type.attr("launch") =
      nb::steal(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &launch_definition));
  type.def(
          "join",
          [](const Self& self, const nb::args& others) {
            std::vector<GraphNode> nodes;
            for (const nb::handle other : others) nodes.push_back(to_node(other));
            return NodeHandle<NodeOf<Empty>>{
                node_object(without_gil([&] { return adder_of(self)->join(nodes); }))};
          },
          "nodes"_a, "Add an empty node that also depends on all of `nodes`.")
      .def(
          "allocate",
          [](const Self& self, std::size_t size, const DeviceLike& device,
             std::string_view memory_type, const AnyObject& peers) {
            return add_to<NodeOf<Allocate>>(self, to_allocation(size, device, memory_type, peers));
          },
          "size"_a, nb::kw_only(), "device"_a = nb::none(), "memory_type"_a = "device",
          "peer_access"_a = nb::none(), "Add a node that allocates. Its address is known at once.")
      .def(
          "deallocate",
          [](const Self& self, const AddressLike& address) {
            return add_to<NodeOf<Free>>(self, node::Free{to_address(address, "dptr")});
          },
          "dptr"_a, "Add a node that frees what an allocate node allocated.")
      .def(
          "memset",
          [](const Self& self, const MemoryLike& dst, const AnyObject& value, std::size_t width,
             std::size_t height, std::size_t pitch, const AnyObject& owner) {
            return add_to<NodeOf<NodeType::Memset>>(
                self, to_memset(dst, value, width, height, pitch, owner));
          },
          "dst"_a, "value"_a, "width"_a, "height"_a = 1, "pitch"_a = 0, nb::kw_only(),
          "dst_owner"_a = nb::none(),
          "Add a node that fills `width` elements with an int from 0 to 255, or 1, 2 or 4 bytes.")
      .def(
          "memcpy",
          [](const Self& self, const MemoryLike& dst, const MemoryLike& src, std::size_t size,
             std::size_t height, std::size_t depth, const PitchLike& dst_pitch,
             const PitchLike& src_pitch, const AnyObject& dst_owner, const AnyObject& src_owner) {
            return add_to<NodeOf<NodeType::Memcpy>>(
                self, to_memcpy(dst, src, size, height, depth, dst_pitch, src_pitch, dst_owner,
                                src_owner));
          },
          "dst"_a, "src"_a, "size"_a, nb::kw_only(), "height"_a = 1, "depth"_a = 1,
          "dst_pitch"_a = 0, "src_pitch"_a = 0, "dst_owner"_a = nb::none(),
          "src_owner"_a = nb::none(),
          "Add a node that copies, as cupola.memcpy does. A Buffer is kept alive; with an address, "
          "so is its owner.")
      .def(
          "embed",
          [](const Self& self, const GraphDefinition& child) {
            return NodeHandle<NodeOf<ChildGraph>>{
                node_object(without_gil([&] { return adder_of(self)->embed(child); }))};
          },
          "child"_a, "Add a copy of a graph that has no allocate, free or conditional node.")
      .def(
          "record",
          [](const Self& self, const Event& event, Name name) {
            return add_to<NodeOf<EventRecord>>(self, node::EventRecord{event}, std::move(name));
          },
          "event"_a, nb::kw_only(), "name"_a = nb::none(), "Add a node that records an event.")
      .def(
          "wait",
          [](const Self& self, const Event& event, Name name) {
            return add_to<NodeOf<EventWait>>(self, node::EventWait{event}, std::move(name));
          },
          "event"_a, nb::kw_only(), "name"_a = nb::none(), "Add a node that waits for an event.")
      .def(
          "callback",
          [](const Self& self, const AnyObject& function, const AnyObject& user_data, Name name) {
            return add_to<NodeOf<Callback>>(
                self, node::Callback{to_node_callback(function, user_data)}, std::move(name));
          },
          "fn"_a.none(), nb::kw_only(), "user_data"_a = nb::none(), "name"_a = nb::none(),
          "Add a node that runs `fn` in every launch, under the rules of host_launch.")
      .def("if_then", add_conditional<Branching::If, Self>(ConditionalType::If, 1), "condition"_a,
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
          "condition"_a, "count"_a, "Add a node that runs the branch that the condition numbers.");
}

constexpr std::array<std::string_view, 4> kEdgeKinds{"completion", "programmatic",
                                                     "programmatic_at_start", "launch_completion"};

EdgeKind to_edge_kind(nb::handle name) {
  const auto found = std::ranges::find(kEdgeKinds, to_text(name, "an edge's kind"));
  if (found == kEdgeKinds.end()) {
    throw ValueError(
        "an edge's kind is 'completion', 'programmatic', 'programmatic_at_start' or "
        "'launch_completion'");
  }
  return static_cast<EdgeKind>(found - kEdgeKinds.begin());
}

void change_edges(const GraphDefinition& self, const AnyObject& pairs, bool is_adding) {
  std::vector<GraphEdge> edges;
  for (const nb::handle pair : pairs)
    edges.push_back({to_node(pair[0]), to_node(pair[1]),
                     nb::len(pair) > 2 ? to_edge_kind(pair[2]) : EdgeKind::Completion});
  without_gil([&] { is_adding ? self.add_edges(edges) : self.remove_edges(edges); });
}

auto declaring(decltype(&GraphDefinition::input_array) method) {
  return [method](const GraphDefinition& self, const std::string& name,
                  const std::vector<std::size_t>& shape, const AnyObject& dtype) {
    const DType chosen = to_dtype(dtype);
    return without_gil([&] { return (self.*method)(name, shape, chosen); });
  };
}

}  // namespace

void bind_definition(nb::class_<GraphDefinition>& definition, nb::class_<NodeObject>& node) {
  define_adders(node);
  define_adders(definition);
  define_symbol_factories(definition);
  define_equality(definition, [](const GraphDefinition& self) { return self.identity(); });
  definition
      .def(
          "__init__",
          [](GraphDefinition* self, const DeviceLike& device) {
            const std::optional<Device> chosen =
                device.is_none() ? std::nullopt : std::optional{to_device(device)};
            new (self) GraphDefinition{
                without_gil([&] { return chosen ? GraphDefinition{*chosen} : GraphDefinition{}; })};
          },
          "device"_a = nb::none())
      .def(
          "empty",
          [](const GraphDefinition& self) {
            return add_to<NodeOf<NodeType::Empty>>(self, node::Empty{});
          },
          "Add a node that does nothing.")
      .def(
          "nodes",
          [](const GraphDefinition& self) {
            NodeSet all;
            for (GraphNode& each : without_gil([&] { return self.nodes(); }))
              all.add(node_object(std::move(each)));
            return all;
          },
          "A new set of the nodes at this level.")
      .def(
          "edges",
          [](const GraphDefinition& self) {
            EdgeSet all;
            for (const auto& [from, to, kind] : without_gil([&] { return self.edges(); })) {
              all.add(nb::make_tuple(node_object(from), node_object(to)));
            }
            return all;
          },
          "A new set of (from, to) pairs.")
      .def(
          "add_edges",
          [](const GraphDefinition& self, const AnyObject& edges) {
            change_edges(self, edges, true);
          },
          "edges"_a,
          "Add the (from, to) or (from, to, kind) that are not there yet, in one driver call.")
      .def(
          "edge_kind",
          [](const GraphDefinition& self, const NodeObject& from, const NodeObject& to) {
            const auto kind = without_gil([&] { return self.edge_kind(from.node, to.node); });
            return kind ? std::optional{kEdgeKinds.at(static_cast<std::size_t>(*kind))}
                        : std::nullopt;
          },
          "source"_a, "target"_a,
          "'completion', 'programmatic', 'programmatic_at_start', 'launch_completion', or None if "
          "there is no such edge.")
      .def_static(
          "from_handle",
          [](const AddressLike& handle, const AnyObject& owner) {
            return GraphDefinition::borrow(
                reinterpret_cast<CUgraph_st*>(to_address(handle, "handle")), hold(owner));
          },
          "handle"_a, "owner"_a = nb::none(),
          "A view of another library's CUgraph, which that library destroys. It keeps `owner` "
          "alive.")
      .def(
          "remove_edges",
          [](const GraphDefinition& self, const AnyObject& edges) {
            change_edges(self, edges, false);
          },
          "edges"_a, "Remove the (from, to) pairs that are there, in one driver call.")
      .def(
          "instantiate",
          [](const GraphDefinition& self, const CompleteOptionsLike& options) {
            const InstantiateOptions chosen = to_instantiate_options(options);
            return without_gil([&] { return self.instantiate(chosen); });
          },
          "options"_a = nb::none(), "A snapshot that can be launched, and outlives the definition.")
      .def("clone", &GraphDefinition::clone, kWithoutGil,
           "A copy, if it has no allocate, free or conditional node.")
      .def(
          "debug_dot_print",
          [](const GraphDefinition& self, const std::filesystem::path& path,
             const AnyObject& options) {
            const unsigned flags = to_dot_flags(options);
            without_gil([&] { self.debug_dot_print(path, flags); });
          },
          "path"_a, "options"_a = nb::none(), "Write the driver's own DOT output.")
      .def_prop_ro(
          "inputs",
          [](const GraphDefinition& self) {
            nb::typed<nb::dict, nb::str, AnyObject> all;
            for (const GraphInput& input : without_gil([&] { return self.inputs(); })) {
              const nb::object dtype = nb::cast(to_string(input.dtype));
              all[input.name.c_str()] =
                  input.shape       ? nb::make_tuple(nb::tuple{nb::cast(*input.shape)}, dtype)
                  : input.is_buffer ? nb::cast(input.size)
                                    : dtype;
            }
            return all;
          },
          "By name, each buffer's size, each scalar's type, and each array's shape and type.")
      .def("input_array", declaring(&GraphDefinition::input_array), "name"_a, "shape"_a, "dtype"_a,
           "As input_buffer, for an array that must have exactly this shape and type.")
      .def("output_array", declaring(&GraphDefinition::output_array), "name"_a, "shape"_a,
           "dtype"_a, "As input_array, for one that the graph only writes.")
      .def_prop_ro(
          "handle", [](const GraphDefinition& self) { return std::uintptr_t(self.handle()); },
          kWithoutGil, "The CUgraph as an integer; 0 if not valid.")
      .def_prop_ro("is_valid", &GraphDefinition::is_valid,
                   "False for a view whose node has been destroyed.")
      .def_prop_ro("id", &GraphDefinition::id, "The driver's id. It needs a driver for CUDA 13.1.")
      .def("__repr__", repr_with_handle);
}

void bind_graphs(nb::module_& module) {
  module.def(
      "memcpy",
      [](const StreamLike& stream, const MemoryLike& dst, const MemoryLike& src, std::size_t size,
         std::size_t height, std::size_t depth, const PitchLike& dst_pitch,
         const PitchLike& src_pitch) {
        const StreamArgument on{stream};
        Memcpy copy = to_memcpy(dst, src, size, height, depth, dst_pitch, src_pitch);
        without_gil([&] { enqueue(on, std::move(copy)); });
      },
      "stream"_a, "dst"_a, "src"_a, "size"_a, nb::kw_only(), "height"_a = 1, "depth"_a = 1,
      "dst_pitch"_a = 0, "src_pitch"_a = 0,
      "Queue a copy of `depth` slices of `height` rows of `size` bytes.\n\n"
      "A pitch is the bytes from one row to the next, or (those, the rows from one slice to the "
      "next); 0 means no gap. With ordinary host memory it returns once the copy is done.");

  const nb::class_<Symbol> symbol(module, "Symbol", nb::is_weak_referenceable(),
                                  "A graph's condition or scalar input.");
  nb::class_<GraphCondition, Symbol> condition(
      module, "GraphCondition",
      "What a conditional node tests; to a kernel, a cudaGraphConditionalHandle.");
  condition.def_prop_ro("handle", &GraphCondition::handle, "The driver's 64-bit handle.");
  condition.def("__repr__", repr_with_handle);
  define_equality(condition, [](const GraphCondition& self) { return self.handle(); });
  nb::class_<ScalarInput, Symbol>(module, "ScalarInput",
                                  "A number that Graph.launch binds by name.")
      .def_prop_ro("name", &ScalarInput::name,
                   "The keyword under which Graph.launch takes its value.")
      .def_prop_ro(
          "dtype", [](const ScalarInput& self) { return to_string(self.dtype()); },
          "The name of its type, such as 'float32'.");

  nb::class_<GraphDefinition> definition(
      module, "GraphDefinition", nb::is_weak_referenceable(),
      nb::type_slots(kCollectedSlots<GraphDefinition>),
      "An editable graph of work. Its nodes belong to `device`, or to whichever is current.");
  nb::class_<NodeObject> node(module, "GraphNode", nb::is_weak_referenceable(),
                              nb::type_slots(kCollectedSlots<NodeObject>),
                              "One step of a graph. It keeps all of that graph alive.");
  bind_nodes(module, node);
  bind_executable(module);
  bind_definition(definition, node);
  bind_graph_storage(module, definition);
  bind_builder(module);
}

}  // namespace cupola::python
