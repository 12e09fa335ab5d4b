#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <cupola/system/monitor.hpp>
#include <cupola/system/smi.hpp>

#include "system/record.hpp"

namespace cupola::python {
namespace {

using system::describe_xid, system::Finding, system::Health, system::XidInfo;
using system::MetricsServer, system::Monitor, system::MonitorOptions;
using system::smi_table, system::SmiQuery;

CUPOLA_LOOSE_TYPE(VerdictMember, "cupola.system.typing.Verdict");

template <class T>
VerdictMember verdict_of(const T& self) {
  return package_attribute("cupola.system.typing", "Verdict")(name_of(self.verdict));
}

std::chrono::milliseconds to_milliseconds(double seconds, const char* what) {
  constexpr double kDay = 86'400;
  if (!(seconds >= 0 && seconds <= kDay)) {
    throw ValueError(std::string{what} + " must be from 0 to 86400 seconds");
  }
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>{seconds});
}

void bind_verdicts(nb::module_& module) {
  Record<Finding>{module, "Finding", "One thing that is wrong with a GPU."}
      .member("check", &Finding::check, "A name that stays the same, as in 'nvlink_down'.")
      .computed("verdict", verdict_of<Finding>, "How bad it is.")
      .member("reason", &Finding::reason, "What was seen.")
      .member("action", &Finding::action, "What to do about it.");
  Record<Health>{module, "Health", "The verdict on a GPU, and its reasons."}
      .member("index", &Health::index, "NVML's index of the GPU, if it is known.")
      .member("uuid", &Health::uuid, "The GPU's UUID, if it is known.")
      .computed("verdict", verdict_of<Health>, "The verdict of the worst finding.")
      .member("findings", &Health::findings, "What is wrong, the worst first.");
  Record<XidInfo>{module, "XidInfo", "What an Xid error says of a GPU."}
      .computed("verdict", verdict_of<XidInfo>, "'healthy' if the fault is a program's own.")
      .member("meaning", &XidInfo::meaning, "What happened.")
      .member("action", &XidInfo::action, "What to do about it.");
  module.def("describe_xid", describe_xid, "xid"_a,
             "Explain an Xid, the driver's number for a kind of GPU error.");
}

/// Closing waits for threads, so it lets go of the GIL, on a copy that no other thread can see.
template <class T>
void define_closing(nb::class_<T>& type, const char* description) {
  const auto close = [](T& self) {
    T last = self;
    self.close();
    const WithoutGil released;
    last.close();
  };
  type.def("close", close, description)
      .def("__enter__", [](nb::handle_t<T> self) { return self; })
      .def("__exit__", [close](T& self, const nb::args&) { close(self); });
}

void bind_monitor(nb::module_& module) {
  nb::class_<Monitor> monitor(
      module, "Monitor",
      "Watches GPUs: it counts their Xid errors from now on, and reads the rest when asked.\n\n"
      "`gpm` adds the activity of the multiprocessors, tensor cores and memory to the metrics, and "
      "`dcgm_names` adds dcgm-exporter's default counters. A GPU that takes more than `timeout` "
      "seconds to answer is down, and holds up no other. Calls within `max_age` seconds share a "
      "reading.");
  monitor
      .def(
          "__init__",
          [](Monitor* self, const std::optional<std::vector<int>>& indices, bool gpm,
             bool dcgm_names, double timeout, double max_age) {
            new (self) Monitor{{indices, gpm, dcgm_names, to_milliseconds(timeout, "timeout"),
                                to_milliseconds(max_age, "max_age")}};
          },
          nb::kw_only(), "indices"_a = nb::none(), "gpm"_a = false, "dcgm_names"_a = false,
          "timeout"_a = MonitorOptions{}.timeout / std::chrono::duration<double>{1},
          "max_age"_a = MonitorOptions{}.max_age / std::chrono::duration<double>{1}, kWithoutGil)
      .def(
          "health",
          [](const Monitor& self) { return without_gil([copy = self] { return copy.health(); }); },
          "Return each GPU's verdict, counting the Xid errors that this monitor has seen.")
      .def(
          "metrics",
          [](const Monitor& self) { return without_gil([copy = self] { return copy.metrics(); }); },
          "Return the metrics in Prometheus's text format.");
  define_closing(monitor, "Stop watching, once no MetricsServer uses this monitor.");

  nb::class_<MetricsServer> server(
      module, "MetricsServer",
      "Serves a monitor's metrics over HTTP, in the background, until it is closed.\n\n"
      "`address` is 'PORT', 'HOST' or 'HOST:PORT'. The host is 127.0.0.1 and the port 9400 unless "
      "given; port 0 takes a free one.");
  server
      .def(
          "__init__",
          [](MetricsServer* self, const Monitor& source, const std::string& address) {
            without_gil([&, copy = source] { new (self) MetricsServer{copy, address}; });
          },
          "monitor"_a, "address"_a = "")
      .def_prop_ro("url", &MetricsServer::url,
                   "The address to scrape, as in 'http://127.0.0.1:9400/metrics'.");
  define_closing(server, "Stop serving, and free the port.");
}

using SmiRows = nb::typed<nb::list, nb::typed<nb::dict, nb::str, nb::str>>;

SmiRows query_like_smi(std::string_view fields, std::string_view table, bool units,
                       const std::optional<std::vector<int>>& indices) {
  const SmiQuery query{fields, smi_table(table), units};
  const std::vector<std::string>& names = query.names();
  nb::list rows;
  for (const auto& cells : without_gil([&] { return query.read(indices); }).rows) {
    nb::dict row;
    for (std::size_t i = 0; i < cells.size(); ++i) row[to_str(names[i])] = to_str(cells[i]);
    rows.append(row);
  }
  return rows;
}

}  // namespace

void bind_system_health(nb::module_& module) {
  bind_verdicts(module);
  bind_monitor(module);
  module.def("query", query_like_smi, "fields"_a, nb::kw_only(), "table"_a = "gpu",
             "units"_a = true, "indices"_a = nb::none(),
             "Return what nvidia-smi --query-TABLE=FIELDS would print, as a dict for each row.\n\n"
             "`table` is 'gpu', 'compute-apps', 'remapped-rows' or 'retired-pages'. For numbers "
             "rather than text, use snapshot().");
}

}  // namespace cupola::python
