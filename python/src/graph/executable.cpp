#include "graph/collection.hpp"
#include "graph/graph.hpp"
#include "launch/arguments.hpp"
#include "launch/host_callback.hpp"

namespace cupola::python {
namespace {

/// What `graph[node]` gives. Its updates take every parameter, and leave the definition alone.
struct NodeView {
  /// Runs `call` without the GIL, on a reference that another thread cannot close.
  template <class Call>
  auto use(Call call) const {
    return without_gil([&, graph = *nb::inst_ptr<Graph>(owner)] { return call(graph); });
  }
  void update(NodeParams params) const {
    use([&](const Graph& graph) { graph.update(node, std::move(params)); });
  }
  void set_enabled(bool is_enabled) const {
    use([&](const Graph& graph) { graph.set_enabled(node, is_enabled); });
  }

  /// The Python object of the `Graph`, so that closing that closes the views.
  nb::object owner;
  GraphNode node;
};

/// The collector calls this before it clears a cycle, whose callbacks a launch may have yet to run.
void spare_if_launched(PyObject* self) {
  if (!has_node_callbacks() || !nb::inst_ready(self)) return;
  const nb::error_scope keep_current_error;
  try {
    const Graph graph = *nb::inst_ptr<Graph>(self);
    bool has_callbacks = false;
    visit_callbacks(graph, [&](const HostCallback&, std::size_t) { has_callbacks = true; });
    if (has_callbacks) without_gil([&] { hold_during_launches(graph); });
  } catch (const Error&) {
    // Where CUDA cannot be asked, the launches cannot be ruled out.
    static_cast<void>(new Graph{*nb::inst_ptr<Graph>(self)});
  }
}

const PyType_Slot kGraphSlots[] = {
    kCollectedSlots<Graph>[0], {Py_tp_finalize, reinterpret_cast<void*>(spare_if_launched)}, {}};

template <NodeType kType>
struct ViewOf : NodeView {};

NodeHandle<NodeView> view_of(nb::pointer_and_handle<Graph> self, const AnyObject& object) {
  if (self.p->is_closed()) throw StateError("Graph has been closed");
  NodeView view{nb::borrow(self.h), to_node(object)};
#define CASE(Kind) \
  case NodeType::Kind: return nb::cast(ViewOf<NodeType::Kind>{std::move(view)});
  switch (view.node.type()) {
    CASE(Kernel)
    CASE(Memset)
    CASE(Memcpy)
    CASE(ChildGraph)
    CASE(EventRecord)
    CASE(EventWait)
    CASE(Callback)
    default: throw TypeError(view.node.describe() + " cannot be updated in an executable graph");
  }
#undef CASE
}

template <NodeType kType>
auto bind_view(nb::module_& module, const char* name) {
  nb::class_<ViewOf<kType>, NodeView> view(module, name, "One node of an executable graph.");
  if (kType == NodeType::Kernel || kType == NodeType::Memset || kType == NodeType::Memcpy) {
    view.def(
            "enable", [](const NodeView& self) { self.set_enabled(true); }, "Undo disable().")
        .def(
            "disable", [](const NodeView& self) { self.set_enabled(false); },
            "Have it do nothing in later launches.")
        .def_prop_ro(
            "is_enabled",
            [](const NodeView& self) {
              return self.use([&](const Graph& graph) { return graph.is_enabled(self.node); });
            },
            "Whether it does its work.");
  }
  return view;
}

void bind_views(nb::module_& module) {
  constexpr const char* kUpdateDoc = "Replace all its parameters, for later launches.";
  nb::class_<NodeView> base(module, "ExecutableGraphNode",
                            nb::type_slots(kCollectedSlots<NodeView>),
                            "One node of an executable graph.");
  refuse_construction(base, "Use graph[node].");

  bind_view<NodeType::Kernel>(module, "ExecutableKernelNode")
      .def(
          "update",
          [](const NodeView& self, const LaunchConfig& config, const Kernel& kernel,
             const AnyObject& args) {
            const nb::tuple objects{args};
            const PythonArguments arguments{kernel.name(), items_of(objects)};
            self.use([&](const Graph& graph) {
              graph.update(self.node, config, kernel, arguments.view());
            });
          },
          nb::kw_only(), "config"_a, "kernel"_a, "args"_a, kUpdateDoc);
  bind_view<NodeType::Memset>(module, "ExecutableMemsetNode")
      .def(
          "update",
          [](const NodeView& self, const MemoryLike& dst, const AnyObject& value, std::size_t width,
             std::size_t height, std::size_t pitch) {
            self.update(to_memset(dst, value, width, height, pitch, nb::none()));
          },
          nb::kw_only(), "dst"_a, "value"_a, "width"_a, "height"_a = 1, "pitch"_a = 0, kUpdateDoc);
  bind_view<NodeType::Memcpy>(module, "ExecutableMemcpyNode")
      .def(
          "update",
          [](const NodeView& self, const MemoryLike& dst, const MemoryLike& src, std::size_t size,
             std::size_t height, std::size_t depth, const PitchLike& dst_pitch,
             const PitchLike& src_pitch) {
            self.update(to_memcpy(dst, src, size, height, depth, dst_pitch, src_pitch));
          },
          nb::kw_only(), "dst"_a, "src"_a, "size"_a, "height"_a = 1, "depth"_a = 1,
          "dst_pitch"_a = 0, "src_pitch"_a = 0, kUpdateDoc);
  bind_view<NodeType::ChildGraph>(module, "ExecutableChildGraphNode")
      .def(
          "update",
          [](const NodeView& self, const GraphDefinition& child) {
            self.use([&](const Graph& graph) { graph.update(self.node, child); });
          },
          "child"_a, kUpdateDoc);
  bind_view<NodeType::EventRecord>(module, "ExecutableEventRecordNode")
      .def(
          "update",
          [](const NodeView& self, const Event& event) { self.update(node::EventRecord{event}); },
          "event"_a, kUpdateDoc);
  bind_view<NodeType::EventWait>(module, "ExecutableEventWaitNode")
      .def(
          "update",
          [](const NodeView& self, const Event& event) { self.update(node::EventWait{event}); },
          "event"_a, kUpdateDoc);
  bind_view<NodeType::Callback>(module, "ExecutableHostCallbackNode")
      .def(
          "update",
          [](const NodeView& self, const AnyObject& function, const AnyObject& user_data) {
            self.update(node::Callback{to_node_callback(function, user_data)});
          },
          "fn"_a, nb::kw_only(), "user_data"_a = nb::none(), kUpdateDoc);
}

}  // namespace

void bind_executable(nb::module_& module) {
  bind_views(module);
  nb::class_<Graph> graph(module, "Graph", nb::is_weak_referenceable(), nb::type_slots(kGraphSlots),
                          "A graph that is ready to run. It keeps what it uses alive.");
  refuse_construction(graph, "Use GraphDefinition.instantiate or GraphBuilder.complete.");
  define_handle(graph);
  graph
      .def(
          "launch",
          [](const Graph& self, const StreamLike& stream, const nb::kwargs& inputs) {
            const StreamArgument on{stream};
            with_bindings(inputs, on, [&](auto bindings) { self.launch(on, bindings); });
          },
          "stream"_a, "inputs"_a, "Bind inputs by name, and queue the graph. Bindings persist.")
      .def(
          "upload",
          [](const Graph& self, const StreamLike& stream) {
            const StreamArgument on{stream};
            without_gil([&] { self.upload(on); });
          },
          "stream"_a, "Do the first launch's set-up ahead of it.")
      .def(
          "update",
          [](const Graph& self, const AnyObject& source) {
            const GraphDefinition definition = to_definition(source);
            without_gil([&] { self.update(definition); });
          },
          "source"_a,
          "Take every parameter from a definition, or an ended builder, of the same shape.")
      .def("__getitem__", view_of,
           "A view through which one node of its definition can be changed.")
      .def_prop_ro("id", &Graph::id, "The driver's id. It needs a driver for CUDA 13.1.");
}

}  // namespace cupola::python
