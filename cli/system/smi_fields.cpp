#include "system/smi_fields.hpp"

#include <fmt/core.h>
#include <cupola/core/text.hpp>

#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

using system::Query;
using Reason = system::ClocksEventReasons;

constexpr Field reason_field(std::string_view name, Reason reason) {
  return {name, "", Query::clock_event_mask, Style::Active, Source::Gpu, static_cast<int>(reason)};
}

constexpr Field kGpuFields[] = {
    {.name = "timestamp", .source = Source::Timestamp},
    {.name = "driver_version", .source = Source::DriverVersion},
    {.name = "count", .source = Source::Count},
    {"index", "", Query::index},
    {"name", "gpu_name", Query::name},
    {"serial", "gpu_serial", Query::serial},
    {"uuid", "gpu_uuid", Query::uuid},
    {"vbios_version", "", Query::vbios_version},
    {"inforom.img", "inforom.image", Query::inforom_image_version},
    {"compute_cap", "", Query::compute_capability},
    {"compute_mode", "", Query::compute_mode},
    {"persistence_mode", "", Query::is_persistence_mode_enabled, Style::Enabled},
    {"display_attached", "", Query::is_display_connected, Style::YesNo},
    {"display_active", "", Query::is_display_active, Style::Enabled},
    {"mig.mode.current", "", Query::is_mig_enabled, Style::Enabled},
    {"mig.mode.pending", "", Query::is_mig_pending, Style::Enabled},
    {"pci.bus_id", "gpu_bus_id", Query::pci_bus_id},
    {"pci.domain", "", Query::pci_domain, Style::Hex4},
    {"pci.bus", "", Query::pci_bus, Style::Hex2},
    {"pci.device", "", Query::pci_device, Style::Hex2},
    {"pci.device_id", "", Query::pci_id, Style::Hex8},
    {"pci.sub_device_id", "", Query::pci_subsystem_id, Style::Hex8},
    {"pcie.link.gen.current", "", Query::pcie_generation},
    {"pcie.link.gen.gpucurrent", "", Query::pcie_generation},
    {"pcie.link.gen.max", "", Query::max_pcie_generation},
    {"pcie.link.gen.gpumax", "", Query::gpu_max_pcie_generation},
    {"pcie.link.width.current", "", Query::pcie_width},
    {"pcie.link.width.max", "", Query::max_pcie_width},
    {"memory.total", "", Query::memory_total, Style::Mebibytes},
    {"memory.reserved", "", Query::memory_reserved, Style::Mebibytes},
    {"memory.used", "", Query::memory_used, Style::Mebibytes},
    {"memory.free", "", Query::memory_free, Style::Mebibytes},
    {"utilization.gpu", "", Query::gpu_utilization, Style::Percent},
    {"utilization.memory", "", Query::memory_utilization, Style::Percent},
    {"utilization.encoder", "", Query::encoder_utilization, Style::Percent},
    {"utilization.decoder", "", Query::decoder_utilization, Style::Percent},
    {"ecc.mode.current", "", Query::is_ecc_enabled, Style::Enabled},
    {"ecc.mode.pending", "", Query::is_ecc_pending, Style::Enabled},
    {"ecc.errors.corrected.volatile.total", "", Query::corrected_ecc_errors},
    {"ecc.errors.uncorrected.volatile.total", "", Query::uncorrected_ecc_errors},
    {"ecc.errors.corrected.aggregate.total", "", Query::lifetime_corrected_ecc_errors},
    {"ecc.errors.uncorrected.aggregate.total", "", Query::lifetime_uncorrected_ecc_errors},
    {"temperature.gpu", "", Query::gpu_temperature},
    {"temperature.gpu.tlimit", "", Query::temperature_margin},
    {"temperature.memory", "", Query::memory_temperature},
    {"fan.speed", "", Query::fan_speed, Style::Percent},
    {"pstate", "", Query::pstate, Style::Pstate},
    {"power.draw", "", Query::power_usage_mw, Style::Watts},
    {"power.limit", "", Query::power_limit_mw, Style::Watts},
    {"enforced.power.limit", "", Query::enforced_power_limit_mw, Style::Watts},
    {"power.default_limit", "", Query::default_power_limit_mw, Style::Watts},
    {"power.min_limit", "", Query::min_power_limit_mw, Style::Watts},
    {"power.max_limit", "", Query::max_power_limit_mw, Style::Watts},
    {"clocks.current.graphics", "clocks.gr", Query::graphics_clock_mhz, Style::Megahertz},
    {"clocks.current.sm", "clocks.sm", Query::sm_clock_mhz, Style::Megahertz},
    {"clocks.current.memory", "clocks.mem", Query::memory_clock_mhz, Style::Megahertz},
    {"clocks.current.video", "clocks.video", Query::video_clock_mhz, Style::Megahertz},
    {"clocks.max.graphics", "clocks.max.gr", Query::max_graphics_clock_mhz, Style::Megahertz},
    {"clocks.max.sm", "", Query::max_sm_clock_mhz, Style::Megahertz},
    {"clocks.max.memory", "clocks.max.mem", Query::max_memory_clock_mhz, Style::Megahertz},
    {"clocks_event_reasons.active", "", Query::clock_event_mask, Style::Hex16},
    reason_field("clocks_event_reasons.gpu_idle", Reason::GpuIdle),
    reason_field("clocks_event_reasons.sw_power_cap", Reason::SwPowerCap),
    reason_field("clocks_event_reasons.hw_slowdown", Reason::HwSlowdown),
    reason_field("clocks_event_reasons.hw_thermal_slowdown", Reason::HwThermalSlowdown),
    reason_field("clocks_event_reasons.hw_power_brake_slowdown", Reason::HwPowerBrakeSlowdown),
    reason_field("clocks_event_reasons.sw_thermal_slowdown", Reason::SwThermalSlowdown),
};

constexpr Field kProcessFields[] = {
    {.name = "timestamp", .source = Source::Timestamp},
    {"gpu_name", "", Query::name},
    {"gpu_bus_id", "", Query::pci_bus_id},
    {"gpu_serial", "", Query::serial},
    {"gpu_uuid", "", Query::uuid},
    {.name = "pid", .source = Source::Pid},
    {.name = "process_name", .alias = "name", .source = Source::ProcessName},
    {"used_gpu_memory", "used_memory", {}, Style::Mebibytes, Source::ProcessMemory},
};

std::string_view unit_of(Style style) {
  switch (style) {
    case Style::Mebibytes: return "MiB";
    case Style::Percent: return "%";
    case Style::Megahertz: return "MHz";
    case Style::Watts: return "W";
    default: return "";
  }
}

std::string number_text(const Field& field, std::int64_t number) {
  const auto hex = [number](int digits) {
    return fmt::format("0x{:0{}X}", static_cast<std::uint64_t>(number), digits);
  };
  switch (field.style) {
    case Style::Enabled: return number != 0 ? "Enabled" : "Disabled";
    case Style::YesNo: return number != 0 ? "Yes" : "No";
    case Style::Active: return (number & field.bit) != 0 ? "Active" : "Not Active";
    case Style::Pstate: return fmt::format("P{}", number);
    case Style::Mebibytes: return std::to_string(to_mebibytes(number));
    case Style::Watts: return fmt::format("{:.2f}", static_cast<double>(number) / 1000);
    case Style::Hex2: return hex(2);
    case Style::Hex4: return hex(4);
    case Style::Hex8: return hex(8);
    case Style::Hex16: return hex(16);
    default: return std::to_string(number);
  }
}

}  // namespace

std::string Field::heading() const {
  const std::string_view unit = unit_of(style);
  return unit.empty() ? std::string{name} : fmt::format("{} [{}]", name, unit);
}

std::string Field::format(const system::Reading& reading, bool with_unit) const {
  if (const auto* text = std::get_if<std::string>(&reading)) return *text;
  if (const auto* truth = std::get_if<bool>(&reading)) return number_text(*this, *truth);
  const auto* number = std::get_if<std::int64_t>(&reading);
  if (!number) return kNotAvailable;
  const std::string_view unit = with_unit ? unit_of(style) : "";
  return fmt::format("{}{}{}", number_text(*this, *number), unit.empty() ? "" : " ", unit);
}

Field find_field(std::string_view name, bool is_of_process) {
  constexpr std::string_view kOlderPrefix = "clocks_throttle_reasons.";
  const std::string current =
      name.starts_with(kOlderPrefix)
          ? "clocks_event_reasons." + std::string{name.substr(kOlderPrefix.size())}
          : std::string{name};
  using Fields = std::span<const Field>;
  for (const Field& field : is_of_process ? Fields{kProcessFields} : Fields{kGpuFields}) {
    if (field.name == current || (!name.empty() && field.alias == name)) return field;
  }
  for (const system::QueryInfo& info : system::queries()) {
    if (!is_of_process && info.name == name) return {info.name, "", info.query};
  }
  throw ValueError(fmt::format("'{}' is not a field to query; `cupola query --fields` lists them",
                               printable(name)));
}

std::string_view failure_text(system::Status status) {
  switch (status) {
    case system::Status::GpuIsLost: return "[GPU is lost]";
    case system::Status::ResetRequired: return "[GPU requires reset]";
    case system::Status::NoPermission: return "[Insufficient Permissions]";
    default: return "[Unknown Error]";
  }
}

std::string describe_fields() {
  std::string text;
  const auto list = [&](std::string_view title, std::span<const Field> fields) {
    text += fmt::format("{}\n", title);
    for (const Field& field : fields) {
      text += fmt::format("  {}{}{}\n", field.name, field.alias.empty() ? "" : " or ", field.alias);
    }
  };
  list("--query-gpu, as nvidia-smi writes them:", kGpuFields);
  list("\n--query-compute-apps:", kProcessFields);
  text += "\n--query-gpu, in NVML's own units:\n";
  for (const system::QueryInfo& info : system::queries()) {
    text += fmt::format("  {:<32} {}\n", info.name, info.description);
  }
  return text;
}

}  // namespace cupola::cli
