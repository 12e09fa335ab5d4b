#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <cupola/system.hpp>
#include <cupola/system/driver.hpp>
#include <cupola/system/health.hpp>

#include "system/asking.hpp"

namespace cupola::python {
namespace {

using Gpu = system::Device;
using FieldKeys = std::vector<std::pair<unsigned, unsigned>>;

std::vector<system::FieldKey> to_field_keys(const FieldKeys& pairs) {
  std::vector<system::FieldKey> keys;
  keys.reserve(pairs.size());
  for (const auto& [field, scope] : pairs) keys.push_back({field, scope});
  return keys;
}

nb::typed<nb::dict, nb::str, int> numbers_by_name(std::span<const system::Enumerator> members) {
  nb::dict numbers;
  for (const auto& [name, value] : members) numbers[name.c_str()] = value;
  return numbers;
}

void bind_system_device(nb::module_& module) {
  nb::class_<Gpu> device(module, "DeviceBase", nb::is_weak_referenceable(),
                         "The queries of a system.Device that need no conversion.");
  define_equality(device, [](Gpu self) { return self.handle(); });
  device.def(nb::init<const Gpu&>(), "other"_a);

  const auto property = [&](const char* name, auto query, const char* description) {
    device.def_prop_ro(name, asking(query, name), description);
  };
#define X(name, type, unit, cost, fields, style, description, ...) \
  property(#name, &Gpu::name, description);
#include <cupola/system/queries.def>
#undef X
  property("memory_info", &Gpu::memory_info, "The device's memory, in bytes.");
  property("bar1_memory_info", &Gpu::bar1_memory_info, "Its BAR1 window, in bytes.");
  property("utilization", &Gpu::utilization, "How busy it has been of late.");
  property("attributes", &Gpu::attributes, "A MIG device's share of its GPU.");
  property("repair_status", &Gpu::repair_status, "Repairs that wait for a reset.");
  property("retired_pages", &Gpu::retired_pages, "The memory pages that it has taken out of use.");
  property("cuda_compute_capability", &Gpu::cuda_compute_capability, "As (major, minor).");
  property("is_auto_boosted_clocks_enabled", &Gpu::auto_boost, "As (now, by default).");
  property("supported_pstates", &Gpu::supported_pstates, "The performance states that it has.");

  device
      .def_prop_rw(
          "is_persistence_mode_enabled",
          asking(&Gpu::is_persistence_mode_enabled, "is_persistence_mode_enabled"),
          [](Gpu self, bool enabled) {
            const WithoutGil released;
            self.set_persistence_mode(enabled);
          },
          "Whether the driver stays loaded with no client. Setting it needs root.")
      .def_prop_ro(
          "uuid_without_prefix", [](Gpu self) { return self.parsed_uuid().str(); }, kWithoutGil,
          "The UUID as CUDA's Device gives it.")
      .def("health", &Gpu::health, kWithoutGil,
           "Return the verdict on the GPU, with reasons. A sick or lost GPU does not raise.")
      .def("get_nvlink_status", &Gpu::nvlink_status, kWithoutGil,
           "Return the state, the traffic and the errors of each NVLink port.")
      .def_static("get_device_count", Gpu::count, kWithoutGil, "How many GPUs NVML sees.")
      .def(
          "to_cuda_device",
          [](Gpu self) { return device_object(without_gil([&] { return to_cuda_device(self); })); },
          "The CUDA device with the same UUID. This starts CUDA.")
      .def("set_cpu_affinity", &Gpu::set_cpu_affinity, kWithoutGil,
           "Bind the calling thread to the CPUs nearest to the device.")
      .def("clear_cpu_affinity", &Gpu::clear_cpu_affinity, kWithoutGil,
           "Let the calling thread run on any CPU.");
}

/// The rest of `system::Device`, as functions that the package's accessor classes call.
void bind_system_functions(nb::module_& module) {
#define QUERY(name) module.def(#name, asking(&Gpu::name, #name))
  QUERY(addressing_mode);
  QUERY(arch);
  QUERY(clock_event_reasons);
  QUERY(clock_mhz);
  QUERY(clock_offsets);
  QUERY(clock_range_mhz);
  QUERY(common_ancestor);
  QUERY(compute_processes);
  QUERY(cooler);
  QUERY(cpu_affinity);
  QUERY(dynamic_pstates);
  QUERY(fan_speed_range);
  QUERY(graphics_processes);
  QUERY(inforom_version);
  QUERY(is_nvlink_active);
  QUERY(last_bbx_flush);
  QUERY(max_clock_mhz);
  QUERY(max_customer_boost_mhz);
  QUERY(max_mig_devices);
  QUERY(memory_affinity);
  QUERY(mps_processes);
  QUERY(nearest_gpus);
  QUERY(nvlink_version);
  QUERY(p2p_status);
  QUERY(performance_state);
  QUERY(policy_of_fan);
  QUERY(rpm_of_fan);
  QUERY(speed_of_fan);
  QUERY(supported_clock_event_reasons);
  QUERY(supported_event_types);
  QUERY(target_speed_of_fan);
  QUERY(temperature_threshold);
  QUERY(thermal_sensors);
#undef QUERY
#define CALL(name) module.def(#name, &Gpu::name, kWithoutGil)
  module.def("all_devices", &Gpu::all, kWithoutGil);
  CALL(from_pci_bus_id);
  CALL(from_uuid);
  CALL(is_mig_device);
  CALL(mig_device);
  CALL(mig_devices);
  CALL(mig_parent);
  CALL(pci_info);
  CALL(set_default_fan_speed);
  CALL(set_fan_speed);
  CALL(set_mig_mode);
  CALL(validate_inforom);
#undef CALL
  module.def("from_index", [](int index) { return Gpu{index}; }, kWithoutGil);
  module.def(
      "near_cpu", [](unsigned cpu) { return supported(Gpu::near_cpu(cpu), "near_cpu"); },
      kWithoutGil);
  module.def(
      "field_values",
      [](Gpu self, const FieldKeys& keys) { return self.field_values(to_field_keys(keys)); },
      kWithoutGil);
  module.def(
      "clear_field_values",
      [](Gpu self, const FieldKeys& keys) { self.clear_field_values(to_field_keys(keys)); },
      kWithoutGil);
}

void bind_system_driver(nb::module_& module) {
  module.def("user_mode_driver_version", system::user_mode_driver_version, kWithoutGil);
  module.def("kernel_mode_driver_version", system::kernel_mode_driver_version, kWithoutGil);
  module.def("nvml_version", system::nvml_version, kWithoutGil);
  module.def("driver_branch", system::driver_branch, kWithoutGil);
  module.def("process_name", [](unsigned pid) -> std::optional<nb::str> {
    const auto name = without_gil([pid] { return system::process_name(pid); });
    return name ? std::optional(to_str(*name)) : std::nullopt;
  });
  module.def("enumerators",
             [](std::string_view name) { return numbers_by_name(system::enumerators(name)); });
  module.def("field_ids", [] { return numbers_by_name(system::standard_field_ids()); });
  module.def("installed_field_id", system::installed_field_id, kWithoutGil);
  module.attr("UNKNOWN_PSTATE") = system::kUnknownPstate;
}

}  // namespace

void refuse_unsupported(const char* query) {
  throw system::NotSupportedError(
      std::string{query} + " is not supported by this device (NVML_ERROR_NOT_SUPPORTED)",
      {ErrorDomain::Nvml, static_cast<int>(system::Status::NotSupported)});
}

void bind_system(nb::module_& module) {
  bind_system_records(module);
  bind_system_health(module);
  bind_system_device(module);
  bind_system_functions(module);
  bind_system_driver(module);
  bind_system_events(module);
}

}  // namespace cupola::python
