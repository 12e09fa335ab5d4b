#include "graph/kinds/kind.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(Neighbours, "cupola.graph._edges.AdjacencySetProxy");
std::optional<int> driver_type_of(const NodeObject& self) {
  return self.node.is_valid() ? std::optional{self.node.driver_type()} : std::nullopt;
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
          "local_id", [](const NodeObject& self) { return self.node.local_id(); }, kWithoutGil,
          "As in DOT output. It needs a driver for CUDA 13.1.")
      .def_prop_ro(
          "tools_id", [](const NodeObject& self) { return self.node.tools_id(); }, kWithoutGil,
          "As in profilers. It needs a driver for CUDA 13.1.")
      .def("__repr__", repr_with_handle);
}

}  // namespace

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

void bind_nodes(nb::module_& module, nb::class_<GraphDefinition>& definition,
                nb::class_<NodeObject>& base) {
  bind_base_node(base);
#define X(Kind) bind_kind<NodeType::Kind>({module, definition, base});
  X(Empty)
  CUPOLA_NODE_KINDS(X)
#undef X
}

}  // namespace cupola::python
