#include <algorithm>
#include <array>

#include <nanobind/stl/filesystem.h>

#include "graph/collection.hpp"
#include "graph/graph.hpp"

namespace cupola::python {
namespace {

using NodeSet = nb::typed<nb::set, NodeObject>;
using EdgeSet = nb::typed<nb::set, nb::typed<nb::tuple, NodeObject, NodeObject>>;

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

void bind_definition(nb::class_<GraphDefinition>& definition) {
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
      .def_prop_ro("id", &GraphDefinition::id, kWithoutGil,
                   "The driver's id. It needs a driver for CUDA 13.1.")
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
  bind_nodes(module, definition, node);
  bind_executable(module);
  bind_definition(definition);
  bind_graph_storage(module, definition);
  bind_builder(module);
}

}  // namespace cupola::python
