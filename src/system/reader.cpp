#include "system/reader.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>

namespace cupola::detail {

std::optional<std::int64_t> whole_number(const system::FieldValue& field) {
  if (field.status == NVML_ERROR_INVALID_ARGUMENT) return std::nullopt;
  return part(field.value(), [](auto number) {
    return std::visit([](auto value) { return static_cast<std::int64_t>(value); }, number);
  });
}

Reader::Number Reader::field(unsigned id, unsigned scope) const {
  return whole_number(device_.field_values(std::array{system::FieldKey{id, scope}})[0]);
}

Reader::Number Reader::field(LaterField id) const {
  return field(system::installed_field_id(static_cast<unsigned>(id)));
}

Reader::Number Reader::watts(LaterField id) const {
  const system::FieldKey key{system::installed_field_id(static_cast<unsigned>(id))};
  const system::FieldValue found = device_.field_values({&key, 1})[0];
  if (!whole_number(found)) return std::nullopt;
  return std::visit([](auto value) { return std::llround(1000.0 * value); }, found.number);
}

const std::optional<system::MemoryInfo>& Reader::memory() {
  return memory_.get([&] { return device_.memory_info(); });
}

const std::optional<system::Utilization>& Reader::utilization() {
  return utilization_.get([&] { return device_.utilization(); });
}

const std::optional<system::PciInfo>& Reader::pci() {
  return pci_.get([&] { return device_.pci_info(); });
}

const std::optional<unsigned long long>& Reader::clock_events() {
  return clock_events_.get([&] { return value(nvml().nvmlDeviceGetCurrentClocksEventReasons); });
}

const std::optional<system::RepairStatus>& Reader::repairs() {
  return repairs_.get([&] { return device_.repair_status(); });
}

const std::optional<Reader::SramErrors>& Reader::sram() {
  return sram_.get([&] {
    return ask_with(nvml().nvmlDeviceGetSramEccErrorStatus, device_.handle(),
                    {nvmlEccSramErrorStatus_v1});
  });
}

const std::optional<nvmlRowRemapperHistogramValues_t>& Reader::spare_rows() {
  return spare_rows_.get([&] { return value(nvml().nvmlDeviceGetRowRemapperHistogram); });
}

const std::optional<nvmlMemory_t>& Reader::protected_memory() {
  return protected_memory_.get(
      [&] { return value(nvml().nvmlDeviceGetConfComputeProtectedMemoryUsage); });
}

Reader::Number Reader::remapping(unsigned id) {
  static constexpr system::FieldKey kKeys[] = {{NVML_FI_DEV_REMAPPED_COR},
                                               {NVML_FI_DEV_REMAPPED_UNC},
                                               {NVML_FI_DEV_REMAPPED_PENDING},
                                               {NVML_FI_DEV_REMAPPED_FAILURE}};
  const auto& fields = remapping_.get([&] { return device_.field_values(kKeys); });
  return whole_number(fields->at(id - kKeys[0].field_id));
}

Reader::Number Reader::encoder_figure(std::size_t place) {
  const auto& figures = encoder_.get([&] {
    std::optional found = std::array<unsigned, 3>{};
    auto& [sessions, fps, latency] = *found;
    const auto& read = nvml().nvmlDeviceGetEncoderStats;
    return read.ask(device_.handle(), &sessions, &fps, &latency) ? found : std::nullopt;
  });
  return part(figures, [place](const auto& all) { return all[place]; });
}

Reader::Text Reader::brand() const {
  return named(value(nvml().nvmlDeviceGetBrand),
               {"Unknown", "Quadro", "Tesla", "NVS", "GRID", "GeForce", "Titan", "NVIDIA vApps",
                "NVIDIA VPC", "NVIDIA VCS", "NVIDIA VWS", "NVIDIA Cloud Gaming", "Quadro RTX",
                "NVIDIA RTX", "NVIDIA", "GeForce RTX", "Titan RTX"});
}

Reader::Text Reader::compute_capability() const {
  return part(device_.cuda_compute_capability(),
              [](auto version) { return fmt::format("{}.{}", version.first, version.second); });
}

Reader::Text Reader::compute_mode() const {
  return named(value(nvml().nvmlDeviceGetComputeMode),
               {"Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"});
}

Reader::Text Reader::recovery_action() const {
  return named(field(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION),
               {"None", "Reset", "Reboot", "Drain P2P", "Drain and Reset", "Recover IMEX Domain",
                "Bus Reset", "System Reboot"});
}

Reader::Text Reader::hostname() const {
  std::array<char, 65> name{};
  if (!nvml().get_hostname.ask(device_.handle(), name.data())) return std::nullopt;
  return name.data();
}

Reader::Text Reader::timestamp() {
  using namespace std::chrono_literals;
  const auto now = std::chrono::system_clock::now();
  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  std::tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y/%m/%d %T", localtime_r(&seconds, &local));
  return fmt::format("{}.{:03}", text.data(), now.time_since_epoch() % 1s / 1ms);
}

Reader::Number Reader::pstate() const {
  const auto state = device_.performance_state();
  return state == system::kUnknownPstate ? std::nullopt : state;
}

Reader::Number Reader::gpu_temperature() const {
  const auto& read = nvml().nvmlDeviceGetTemperatureV;
  nvmlTemperature_t answer{.version = nvmlTemperature_v1, .sensorType = NVML_TEMPERATURE_GPU};
  const nvmlReturn_t status = read.attempt(device_.handle(), &answer);
  if (status == NVML_ERROR_FUNCTION_NOT_FOUND)  // Before driver 570.
    return ask_value(nvml().nvmlDeviceGetTemperature, device_.handle(), NVML_TEMPERATURE_GPU);
  return read.is_supported(status) ? Number{answer.temperature} : std::nullopt;
}

Reader::Number Reader::temperature_margin() const {
  return part(ask_with(nvml().nvmlDeviceGetMarginTemperature, device_.handle(),
                       {.version = nvmlMarginTemperature_v1}),
              &nvmlMarginTemperature_t::marginTemperature);
}

// NVML does not give this. Linux keeps each PCI device in the folder of the bridge above it.
Reader::Number Reader::host_max_pcie_generation() {
  if (!pci()) return std::nullopt;
  std::error_code error;
  const auto gpu =
      std::filesystem::canonical(fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.0",
                                             pci()->domain, pci()->bus, pci()->device),
                                 error);
  double gigatransfers = 0;
  for (auto bridge = gpu.parent_path(); bridge.has_relative_path(); bridge = bridge.parent_path()) {
    if (double speed = 0; std::ifstream{bridge / "max_link_speed"} >> speed) gigatransfers = speed;
  }
  static constexpr std::array kSpeeds{2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0};
  const auto* found = std::ranges::find(kSpeeds, gigatransfers);
  return found == kSpeeds.end() ? Number{} : found - kSpeeds.begin() + 1;
}

std::optional<bool> Reader::has_clock_event(Reason reason) {
  return part(clock_events(),
              [reason](auto mask) { return system::Flags<Reason>(mask).contains(reason); });
}

std::optional<bool> Reader::is_inforom_valid() const {
  const auto& validate = nvml().nvmlDeviceValidateInforom;
  const nvmlReturn_t status = validate.attempt(device_.handle());
  if (status == NVML_ERROR_CORRUPTED_INFOROM) return false;
  return validate.is_supported(status) ? std::optional{true} : std::nullopt;
}

std::optional<bool> Reader::is_dram_encrypted(bool after_reboot) const {
  nvmlDramEncryptionInfo_t now{nvmlDramEncryptionInfo_v1};
  nvmlDramEncryptionInfo_t next{nvmlDramEncryptionInfo_v1};
  if (!nvml().nvmlDeviceGetDramEncryptionMode.ask(device_.handle(), &now, &next)) return {};
  return (after_reboot ? next : now).encryptionState == NVML_FEATURE_ENABLED;
}

std::optional<bool> Reader::is_vgpu_licensed() const {
  const auto all = value(nvml().nvmlDeviceGetGridLicensableFeatures_v4);
  if (!all || all->isGridLicenseSupported == 0) return std::nullopt;
  const auto features = std::span{all->gridLicensableFeatures}.first(
      std::min<unsigned>(all->licensableFeaturesCount, NVML_GRID_LICENSE_FEATURE_MAX_COUNT));
  return std::ranges::any_of(features, [](const auto& each) { return each.featureState != 0; });
}

}  // namespace cupola::detail
