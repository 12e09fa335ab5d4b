#include <nanobind/stl/filesystem.h>

#include "graph/collection.hpp"
#include "graph/graph.hpp"
#include "launch/host_callback.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

using Builders = nb::typed<nb::tuple, GraphBuilder, nb::ellipsis>;
using SelfBuilder = nb::pointer_and_handle<GraphBuilder>;

CaptureMode to_capture_mode(std::string_view mode) {
  if (mode == "global") return CaptureMode::Global;
  if (mode == "thread_local") return CaptureMode::ThreadLocal;
  if (mode == "relaxed") return CaptureMode::Relaxed;
  throw ValueError("Unsupported build mode '" + std::string{mode} +
                   "': choose from global, thread_local, relaxed");
}

/// PyTorch does not see this capture, and would hand the graph's temporaries to other tensors.
void protect_pytorchs_temporaries(const GraphBuilder& builder) {
  if (!PyDict_GetItemString(PyImport_GetModuleDict(), "torch")) return;
  const nb::object owners = package_attribute("cupola.graph._pytorch", "private_pools")(
      builder.stream().device().id(), std::uintptr_t(builder.stream().handle()));
  if (owners.is_none()) return;
  without_gil([&, pools = hold(owners[0]), use = hold(owners[1])] { builder.keep(pools, use); });
}

NodeHandle<GraphBuilder> join_builders(const nb::args& objects) {
  std::vector<GraphBuilder> builders;
  for (const nb::handle object : objects) {
    const auto* builder = instance_of<GraphBuilder>(object);
    if (!builder) refuse_type("each builder", "a GraphBuilder", object);
    builders.push_back(*builder);
  }
  const void* root = without_gil([&] { return GraphBuilder::join(builders).identity(); });
  std::size_t index = 0;
  while (builders[index].identity() != root) ++index;
  return nb::object{objects[index]};
}

template <class Method>
auto with_condition(Method method) {
  return [method](const GraphBuilder& self, const AnyObject& object) {
    const GraphCondition& condition = to_condition(object);
    return without_gil([&] { return (self.*method)(condition); });
  };
}

void bind_builder_nodes(nb::class_<GraphBuilder>& builder) {
  builder
      .def("if_then", with_condition(&GraphBuilder::if_then), "condition"_a,
           "Add an if node, and return the builder of its body.")
      .def("while_loop", with_condition(&GraphBuilder::while_loop), "condition"_a,
           "Add a while node, and return the builder of its body.")
      .def(
          "if_else",
          [](const GraphBuilder& self, const AnyObject& condition) {
            return Builders{
                nb::tuple{nb::cast(with_condition(&GraphBuilder::if_else)(self, condition))}};
          },
          "condition"_a, "Add an if-else node, and return the builders of its two bodies.")
      .def(
          "switch",
          [](const GraphBuilder& self, const AnyObject& object, unsigned count) {
            const GraphCondition& condition = to_condition(object);
            return Builders{
                nb::tuple{nb::cast(without_gil([&] { return self.switch_on(condition, count); }))}};
          },
          "condition"_a, "count"_a, "Add a switch node, and return the builders of its branches.")
      .def(
          "embed",
          [](const GraphBuilder& self, const AnyObject& child) {
            const GraphDefinition definition = to_definition(child);
            without_gil([&] { self.embed(definition); });
          },
          "child"_a, "Add a copy of a definition, or of an ended builder's graph.")
      .def(
          "callback",
          [](const GraphBuilder& self, const AnyObject& function, const AnyObject& user_data,
             const std::optional<std::string>& name) {
            HostCallback callback = to_node_callback(function, user_data);
            without_gil([&] { self.callback(std::move(callback), name.value_or("")); });
          },
          "fn"_a.none(), nb::kw_only(), "user_data"_a = nb::none(), "name"_a = nb::none(),
          "Add a node that runs `fn` in every launch, under the rules of host_launch.");
}

struct GraphMemoryAttributes {
  std::shared_ptr<GraphMemoryResource> resource;
};

void bind_graph_memory(nb::module_& module) {
  using enum GraphMemoryResource::Attribute;
  using Attributes = const GraphMemoryAttributes&;
  nb::class_<GraphMemoryAttributes> attributes(module, "GraphMemoryResourceAttributes",
                                               "In bytes, for all the device's graphs together.");
  const auto getter = [](auto which) {
    return [which](Attributes self) { return self.resource->attribute(which); };
  };
  const auto setter = [](auto which) {
    return [which](Attributes self, std::uint64_t value) {
      self.resource->set_attribute(which, value);
    };
  };
  attributes.def_prop_ro("used_mem_current", getter(UsedCurrent), kWithoutGil, "In use now.")
      .def_prop_ro("reserved_mem_current", getter(ReservedCurrent), kWithoutGil, "Set aside now.")
      .def_prop_rw("used_mem_high", getter(UsedHigh), setter(UsedHigh), kWithoutGil,
                   "The most in use; 0 resets it.")
      .def_prop_rw("reserved_mem_high", getter(ReservedHigh), setter(ReservedHigh), kWithoutGil,
                   "The most set aside; 0 resets it.");

  using Resource = ResourceObject<GraphMemoryResource>;
  bind_resource<GraphMemoryResource>(module, "GraphMemoryResource",
                                     "Memory that a captured graph allocates each time it runs.")
      .def(
          "__init__",
          [](nb::pointer_and_handle<Resource> self, const DeviceLike& device) {
            construct_resource(self, to_device(device));
          },
          "device_id"_a)
      .def(
          "trim",
          [](const Resource& self) {
            without_gil([own = self.as<GraphMemoryResource>()] { own->trim(); });
          },
          "Give back what no graph is using.")
      .def_prop_ro(
          "attributes",
          [](const Resource& self) {
            return GraphMemoryAttributes{std::static_pointer_cast<GraphMemoryResource>(self.get())};
          },
          "How much is used and reserved.");
}

template <class Source>
void define_builder_factory(const char* doc) {
  nb::cpp_function_def([](const Source& self) { return GraphBuilder{self}; },
                       nb::scope(nb::type<Source>()), nb::name("create_graph_builder"),
                       nb::is_method(), kWithoutGil, doc);
}

}  // namespace

void bind_builder(nb::module_& module) {
  nb::class_<GraphBuilder> builder(module, "GraphBuilder", nb::is_weak_referenceable(),
                                   nb::type_slots(kCollectedSlots<GraphBuilder>),
                                   "Makes a graph from work that is queued on it as on a stream.");
  refuse_construction(builder, "Use Device.create_graph_builder or Stream.create_graph_builder.");
  define_builder_factory<Device>("A graph builder with a stream of its own.");
  define_builder_factory<Stream>("A graph builder that captures this stream.");
  define_symbol_factories(builder);
  bind_builder_nodes(builder);
  bind_graph_memory(module);

  const auto stream_of = [](const GraphBuilder& self) { return Stream{self.stream()}; };
  builder
      .def(
          "begin_building",
          [](SelfBuilder self, std::string_view mode) {
            const CaptureMode chosen = to_capture_mode(mode);
            const GraphBuilder own = *self.p;
            without_gil([&] { own.begin_building(chosen); });
            protect_pytorchs_temporaries(own);
            return NodeHandle<GraphBuilder>{nb::borrow(self.h)};
          },
          "mode"_a = "relaxed", "Start capturing, and return the builder.")
      .def(
          "end_building",
          [](SelfBuilder self) {
            without_gil([own = *self.p] { own.end_building(); });
            return NodeHandle<GraphBuilder>{nb::borrow(self.h)};
          },
          "Stop capturing, and return the builder. A failed capture raises here, and its graph is "
          "gone.")
      .def(
          "complete",
          [](const GraphBuilder& self, const CompleteOptionsLike& options) {
            const InstantiateOptions chosen = to_instantiate_options(options);
            return without_gil([&] { return self.complete(chosen); });
          },
          "options"_a = nb::none(), "Instantiate the graph.")
      .def(
          "debug_dot_print",
          [](const GraphBuilder& self, const std::filesystem::path& path,
             const AnyObject& options) {
            nb::cast(self.definition()).attr("debug_dot_print")(path, options);
          },
          "path"_a, "options"_a = nb::none(), "Write the driver's own DOT output.")
      .def(
          "split",
          [](SelfBuilder self, int count) {
            const nb::object builders =
                nb::cast(without_gil([count, own = *self.p] { return own.split(count); }));
            builders[0] = self.h;
            return Builders{nb::tuple{builders}};
          },
          "count"_a,
          "This builder and `count - 1` forks, whose work runs beside its own until joined.")
      .def_static(
          "join", join_builders, "graph_builders"_a,
          "Return the one builder that is not a fork, or else the first, and close the others.")
      .def(
          "close",
          [](GraphBuilder& self) {
            GraphBuilder own = std::move(self);
            without_gil([&] { own.close(); });
          },
          "End any capture, and drop the graph.")
      .def("__cuda_stream__",
           [](const GraphBuilder& self) {
             return nb::make_tuple(0, std::uintptr_t(self.stream().handle()));
           })
      .def_prop_ro("stream", stream_of, "The stream that it captures.")
      .def_prop_ro("is_closed", &GraphBuilder::is_closed, "Whether it has been closed, or joined.")
      .def_prop_ro("is_building", &GraphBuilder::is_building, kWithoutGil,
                   "Whether it is capturing.")
      .def_prop_ro("is_join_required", &GraphBuilder::is_join_required, "Whether it is a fork.")
      .def_prop_ro("graph_definition", &GraphBuilder::definition,
                   "A view of the graph: once ended, or for a body also before it is begun.");
}

}  // namespace cupola::python
