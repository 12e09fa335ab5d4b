#include <algorithm>

#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <cupola/system/snapshot.hpp>

#include "system/record.hpp"

namespace cupola::python {
namespace {

#define MEMBER(name, ...) member(#name, &Type::name __VA_OPT__(, ) __VA_ARGS__)

void bind_public_records(nb::module_& module) {
  {
    using Type = system::MemoryInfo;
    Record<Type>{module, "MemoryInfo", "In bytes; free + used + reserved == total."}
        .MEMBER(total, "All that the GPU has.")
        .MEMBER(reserved, "What the driver and the firmware keep.")
        .MEMBER(used, "What processes have allocated.")
        .MEMBER(free, "What is left to allocate.");
  }
  {
    using Type = system::Bar1MemoryInfo;
    Record<Type>{module, "BAR1MemoryInfo", "The window for mapping device memory, in bytes."}
        .MEMBER(total, "The bytes of the whole BAR1 window.")
        .MEMBER(used, "The bytes of the window that are mapped.")
        .MEMBER(free, "The bytes of the window that are not mapped.");
  }
  {
    using Type = system::Utilization;
    Record<Type>{module, "Utilization", "The percentage of recent time in which each was busy."}
        .MEMBER(gpu, "The percentage of the time in which a kernel ran.")
        .MEMBER(memory, "The percentage of the time in which device memory was read or written.");
  }
  {
    using Type = system::DeviceAttributes;
    Record<Type>{module, "DeviceAttributes", "A MIG device's share of its GPU."}
        .MEMBER(multiprocessor_count, "The multiprocessors that it may use.")
        .MEMBER(shared_copy_engine_count, "The copy engines that it shares.")
        .MEMBER(shared_decoder_count, "The video decoders that it shares.")
        .MEMBER(shared_encoder_count, "The video encoders that it shares.")
        .MEMBER(shared_jpeg_count, "The JPEG engines that it shares.")
        .MEMBER(shared_ofa_count, "The optical-flow engines that it shares.")
        .MEMBER(gpu_instance_slice_count, "The slices of its GPU instance.")
        .MEMBER(compute_instance_slice_count, "The slices of its compute instance.")
        .MEMBER(memory_size_mb, "Its memory, in MiB.");
  }
  {
    using Type = system::ClockOffsets;
    Record<Type>{module, "ClockOffsets", "A clock's offset in one P-state, and its limits."}
        .MEMBER(clock_offset_mhz, "The offset in force.")
        .MEMBER(min_offset_mhz, "The lowest offset allowed.")
        .MEMBER(max_offset_mhz, "The highest offset allowed.");
  }
  {
    using Type = system::RepairStatus;
    Record<Type>{module, "RepairStatus", "Repairs that wait for the next reset."}
        .MEMBER(channel_repair_pending, "Whether one is of a memory channel.")
        .MEMBER(tpc_repair_pending, "Whether one is of a texture processing cluster.");
  }
  {
    using Type = system::GpuDynamicPstatesUtilization;
    Record<Type>{module, "GpuDynamicPstatesUtilization", "The load on one part of the GPU."}
        .MEMBER(is_present, "Whether the GPU has this part.")
        .MEMBER(percentage, "How much of the last second it was busy.")
        .MEMBER(inc_threshold, "The load above which the GPU may speed up.")
        .MEMBER(dec_threshold, "The load below which it may slow down.");
  }
  {
    using Type = system::NvlinkStatus;
    Record<Type>{module, "NvlinkStatus", "One NVLink port. A counter that is not known is None."}
        .MEMBER(link, "The port's number.")
        .MEMBER(is_up, "Whether the link works. One that sleeps to save power does.")
        .MEMBER(sent_bytes, "Data sent since the driver was loaded.")
        .MEMBER(received_bytes, "Data received since the driver was loaded.")
        .MEMBER(replays, "Packets that were sent again.")
        .MEMBER(crc_errors, "Packets that arrived damaged.")
        .MEMBER(recoveries, "Times that the link was retrained.")
        .MEMBER(failed_recoveries, "Times that retraining failed.");
  }
  {
    using Type = system::RetiredPage;
    Record<Type>{module, "RetiredPage", "A page of device memory that has been taken out of use."}
        .MEMBER(address, "Its physical address.")
        .MEMBER(timestamp, "When it was retired, in seconds since 1970.")
        .MEMBER(had_uncorrected_error, "If not, it had several corrected errors.");
  }
  {
    using Type = system::FieldValue;
    Record<Type>{module, "FieldValue", "One of NVML's numbered fields."}
        .MEMBER(field_id, "A FieldId's number.")
        .MEMBER(scope_id, "Which link or other part it is about.")
        .member("timestamp", &Type::timestamp, "When it was read, in microseconds since 1970.")
        .member("latency_usec", &Type::latency, "How long the driver took to read it.")
        .computed(
            "value", [](const Type& self) { return supported(self.value(), "the field"); },
            "The number. Raises the field's own failure, if it has one.");
  }
}

/// Those that the package wraps.
void bind_inner_records(nb::module_& module) {
  {
    using Type = system::PciInfo;
    Record<Type>{module, "PciRecord", ""}
        .MEMBER(bus_id)
        .MEMBER(domain)
        .MEMBER(bus)
        .MEMBER(device)
        .MEMBER(subsystem_id)
        .MEMBER(base_class)
        .MEMBER(sub_class)
        .computed("vendor_id", &Type::vendor_id)
        .computed("device_id", &Type::device_id);
  }
  {
    using Type = system::ProcessInfo;
    Record<Type>{module, "ProcessRecord", ""}
        .MEMBER(pid)
        .MEMBER(used_gpu_memory)
        .MEMBER(gpu_instance_id)
        .MEMBER(compute_instance_id);
  }
  {
    using Type = system::CoolerInfo;
    Record<Type>{module, "CoolerRecord", ""}
        .MEMBER(signal_type)
        .computed("target", [](const Type& self) { return self.target.bits; });
  }
  {
    using Type = system::ThermalSensor;
    Record<Type>{module, "SensorRecord", ""}
        .MEMBER(controller)
        .MEMBER(default_min_temp)
        .MEMBER(default_max_temp)
        .MEMBER(current_temp)
        .MEMBER(target);
  }
}

system::Query find_query(std::string_view name) {
  const auto all = system::queries();
  const auto found = std::ranges::find(all, name, &system::QueryInfo::name);
  if (found != all.end()) return found->query;
  throw ValueError("'" + std::string{name} + "' is not a query: see help(DeviceSnapshot)");
}

std::vector<system::DeviceSnapshot> take_snapshot(
    const std::optional<std::vector<std::string>>& names,
    const std::optional<std::vector<int>>& indices, bool processes) {
  system::SnapshotOptions options{.indices = indices, .processes = processes};
  if (names)
    std::ranges::transform(*names, std::back_inserter(options.queries.emplace()), find_query);
  return system::snapshot(options).devices;
}

CUPOLA_LOOSE_TYPE(NvmlErrorOrNone, "cupola.system.NvmlError | None");
CUPOLA_LOOSE_TYPE(FailedQueries, "dict[str, type[cupola.system.NvmlError]]");

NvmlErrorOrNone snapshot_error(const system::DeviceSnapshot& self) {
  return to_python_exception(self.error ? std::make_exception_ptr(*self.error) : nullptr);
}

FailedQueries snapshot_failures(const system::DeviceSnapshot& self) {
  const nb::object error_class = package_attribute("cupola.system.exceptions", "error_class");
  nb::dict failures;
  for (const auto& [query, status] : self.failures) {
    failures[to_str(system::queries()[static_cast<int>(query)].name)] =
        error_class(static_cast<int>(status));
  }
  return nb::object{failures};
}

void bind_snapshots(nb::module_& module) {
  {
    using Type = system::ProcessSnapshot;
    Record<Type>{module, "ProcessSnapshot", "A process on a GPU. What is not known is None."}
        .MEMBER(pid, "As the driver sees it, which is outside any container.")
        .MEMBER(name, "The name of the process's program.")
        .computed("type", &Type::type,
                  "'C' for compute, 'G' for graphics, 'C+G', or 'M+C' for MPS.")
        .MEMBER(used_gpu_memory, "The device memory that the process uses, in bytes.")
        .MEMBER(gpu_instance_id, "Under MIG, its GPU instance.")
        .MEMBER(compute_instance_id, "Under MIG, its compute instance.");
  }
  using Type = system::DeviceSnapshot;
  Record<Type> device{
      module, "DeviceSnapshot",
      "One GPU's readings. Those that it lacks, that failed or that were not asked for are None."};
#define X(name, type, unit, cost, fields, style, description, ...) \
  device.member(#name, &Type::name, description);
#include <cupola/system/queries.def>
#undef X
  device.member("processes", &Type::processes, "Its compute, MPS and graphics processes.")
      .computed("error", snapshot_error, "Why the whole GPU could not be read.")
      .computed("failures", snapshot_failures, "The queries that failed, and how.");

  module.def("snapshot", take_snapshot, "queries"_a = nb::none(), nb::kw_only(),
             "indices"_a = nb::none(), "processes"_a = true, kWithoutGil,
             "Read the GPUs in one call; by default, every quick query of them all.\n\n"
             "A sick GPU spoils only its own entry.");
}

#undef MEMBER

}  // namespace

void bind_system_records(nb::module_& module) {
  bind_public_records(module);
  bind_inner_records(module);
  bind_snapshots(module);
}

}  // namespace cupola::python
