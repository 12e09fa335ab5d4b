// Graphs outside the process, and in front of people: files, pictures and profiles.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "graph/graph.hpp"
#include "launch/host_callback.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

using Path = std::filesystem::path;

LoadOptions to_load_options(nb::handle device, nb::handle callbacks, nb::handle events) {
  LoadOptions options{to_device(device)};
  if (!callbacks.is_none()) {
    for (const nb::handle entry : callbacks.attr("items")()) {
      const nb::object value = entry[1];
      const bool has_data = nb::isinstance<nb::tuple>(value);
      options.callbacks[to_text(entry[0], "a callback's name")] =
          has_data ? to_node_callback(value[0], value[1]) : to_node_callback(value, nb::none());
    }
  }
  if (!events.is_none()) {
    for (const nb::handle entry : events.attr("items")()) {
      const auto* event = instance_of<Event>(entry[1]);
      if (!event) refuse_type("each event", "an Event", entry[1]);
      options.events.emplace(to_text(entry[0], "an event's name"), *event);
    }
  }
  return options;
}

/// For Jupyter, which falls back on the text if there is no Graphviz.
std::optional<std::string> svg_or_nothing(const std::string& dot) {
  try {
    return render_dot(dot, "svg");
  } catch (const UnavailableError&) {
    return std::nullopt;
  }
}

void bind_profile(nb::module_& module) {
  nb::class_<NodeTiming>(module, "NodeTiming", "One node's time, in milliseconds.")
      .def_prop_ro(
          "label", [](const NodeTiming& self) { return to_str(self.label); },
          "What the node is, such as 'kernel saxpy'.")
      .def_ro("depth", &NodeTiming::depth, "How many child graphs it lies within.")
      .def_prop_ro(
          "start", [](const NodeTiming& self) { return self.start.count(); },
          "The milliseconds from the launch's start to the node's.")
      .def_prop_ro(
          "duration", [](const NodeTiming& self) { return self.duration.count(); },
          "The node's median duration, in milliseconds.")
      .def_ro("is_critical", &NodeTiming::is_critical, "Whether it lies on the longest chain.");

  nb::class_<GraphProfile>(module, "GraphProfile",
                           "Where a graph's time goes. str() gives a table.")
      .def_ro("nodes", &GraphProfile::nodes,
              "The timing of each node, after those that it depends on.")
      .def_prop_ro(
          "total", [](const GraphProfile& self) { return self.total.count(); },
          "The milliseconds of a launch that is not being measured node by node.")
      .def_prop_ro(
          "overhead",
          [](const GraphProfile& self) { return (self.measured_total - self.total).count(); },
          "The milliseconds that measuring added.")
      .def("save", &GraphProfile::save, "path"_a, kWithoutGil,
           "Write a trace for Perfetto (.json), the table (.txt), or a shaded .svg, .png or .dot.")
      .def(
          "_repr_svg_", [](const GraphProfile& self) { return svg_or_nothing(self.dot); },
          kWithoutGil)
      .def("__str__", &GraphProfile::table);
}

void bind_export(nb::module_& module) {
  using Graphs = std::map<std::string, GraphDefinition>;
  module.def(
      "load_graphs",
      [](const Path& path, const DeviceLike& device) {
        const LoadOptions options{to_device(device)};
        return without_gil([&] { return load_graphs(path, options); });
      },
      "path"_a, nb::kw_only(), "device"_a = nb::none(),
      "All of an exported file's graphs, by name. They share its memory.");
  module.def(
      "export_graphs",
      [](const Graphs& graphs, const Path& path, const AnyObject& saved, const AnyObject& scratch,
         const AnyObject& ignored, std::vector<ObjectCode> code) {
        const ExportOptions options{to_ranges(saved), to_ranges(scratch), to_ranges(ignored),
                                    std::move(code)};
        without_gil([&] { export_graphs(graphs, path, options); });
      },
      "graphs"_a, "path"_a, nb::kw_only(), "saved"_a = nb::tuple(), "scratch"_a = nb::tuple(),
      "ignored"_a = nb::tuple(), "code"_a = nb::tuple(),
      "Write graphs that hold other libraries' kernels to one file, with their code and memory.\n\n"
      "`saved` and `scratch` list Buffers or (address, size) pairs of a FixedMemoryResource; only "
      "the first have their contents stored. `ignored` is for addresses that no kernel follows, "
      "and "
      "`code` for what record_code() could not see.");
  module.def("record_code", &record_code, "on"_a = true, kWithoutGil,
             "Keep a copy of the code that the process loads from now on, for an export.\n\n"
             "It takes CUPTI's one subscription, so turn it off for torch.profiler.");
  module.def("addresses_in", &addresses_in, "definition"_a, kWithoutGil,
             "Every value among a graph's operands and arguments that could be an address.");
}

}  // namespace

void bind_graph_storage(nb::module_& module, nb::class_<GraphDefinition>& definition) {
  bind_profile(module);
  definition
      .def(
          "save",
          [](const GraphDefinition& self, const Path& path, bool contents) {
            self.save(path, {contents});
          },
          "path"_a, nb::kw_only(), "contents"_a = true, kWithoutGil,
          "Write it to a file, with its code and with what its buffers and variables hold.\n\n"
          "With `contents=False` the buffers load as zeros, and the variables as they were "
          "compiled.")
      .def(
          "serialize",
          [](const GraphDefinition& self, bool contents, bool self_contained) {
            nb::bytes bytes;
            const auto allocate = [&](std::size_t size) {
              const WithGil gil;
              bytes = nb::bytes{static_cast<const void*>(nullptr), size};
              return const_cast<char*>(bytes.c_str());
            };
            without_gil([&] { self.serialize({contents, self_contained}, allocate); });
            return bytes;
          },
          nb::kw_only(), "contents"_a = true, "self_contained"_a = false,
          "The bytes that save() writes. If `self_contained`, callbacks and events are refused.")
      .def("__reduce_ex__",
           [](nb::handle self, int) {
             return package_attribute("cupola.graph._pickling", "reduce")(self);
           })
      .def("to_dot", &GraphDefinition::to_dot, kWithoutGil,
           "Draw the graph in Graphviz's DOT language.")
      .def(
          "draw",
          [](const GraphDefinition& self, const Path& path) { save_picture(self.to_dot(), path); },
          "path"_a, kWithoutGil, "Write its picture as a .svg, .png, .pdf or .dot file.")
      .def(
          "_repr_svg_", [](const GraphDefinition& self) { return svg_or_nothing(self.to_dot()); },
          kWithoutGil)
      .def(
          "profile",
          [](const GraphDefinition& self, const StreamLike& stream, int repeat,
             const nb::kwargs& inputs) {
            const StreamArgument on{stream};
            GraphProfile profile;
            with_bindings(inputs, on,
                          [&](auto bindings) { profile = self.profile(on, {bindings, repeat}); });
            return profile;
          },
          "stream"_a, "repeat"_a = 5, "inputs"_a,
          "Time each node, a conditional as a whole. The graph runs 2 * (repeat + 1) times.");

  module.def(
      "load_graph",
      [](const AnyObject& source, const DeviceLike& device, const AnyObject& callbacks,
         const AnyObject& events, const std::string& name) {
        LoadOptions options = to_load_options(device, callbacks, events);
        options.name = name;
        if (PyObject_CheckBuffer(source.ptr())) {
          const BytesView view{source};
          return without_gil([&] { return deserialize_graph(view.text(), options); });
        }
        Path path;
        if (!nb::try_cast(source, path)) refuse_type("source", "a path or bytes", source);
        return without_gil([&] { return load_graph(path, options); });
      },
      "source"_a, nb::kw_only(), "device"_a = nb::none(), "callbacks"_a = nb::none(),
      "events"_a = nb::none(), "name"_a = "",
      "A definition from a saved file, or from serialize()'s bytes. Trust the source: it is "
      "code.\n\n"
      "`callbacks` and `events` map the names of such nodes to what they should use; a ctypes "
      "function may be paired with its user_data. `name` picks one of an exported file's graphs.");
  bind_export(module);
}

}  // namespace cupola::python
