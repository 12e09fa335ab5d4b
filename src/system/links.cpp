// NVLink ports, the fabric that they join, and the rack around it.

#include <cstring>

#include <fmt/format.h>

#include "core/failure.hpp"
#include "system/reader.hpp"
#include "system/snapshots.hpp"

namespace cupola::detail {

const std::optional<Reader::Fabric>& Reader::fabric() {
  return fabric_.get([&]() -> std::optional<Fabric> {
    const auto& read = nvml().nvmlDeviceGetGpuFabricInfoV;
    nvmlGpuFabricInfoV_t found{nvmlGpuFabricInfo_v3};
    nvmlReturn_t status = read.attempt(device_.handle(), &found);
    if (status == NVML_ERROR_ARGUMENT_VERSION_MISMATCH) {  // Version 2 lacks only the summary.
      found = {nvmlGpuFabricInfo_v2};
      status = read.attempt(device_.handle(), &found);
    }
    if (!read.is_supported(status) || found.state == NVML_GPU_FABRIC_STATE_NOT_SUPPORTED) return {};
    return found;
  });
}

std::optional<Reader::Fabric> Reader::joined_fabric() {
  return fabric() && fabric()->state == NVML_GPU_FABRIC_STATE_COMPLETED ? fabric() : std::nullopt;
}

const std::optional<nvmlPlatformInfo_t>& Reader::platform() {
  return platform_.get([&] {
    return ask_with(nvml().nvmlDeviceGetPlatformInfo, device_.handle(), {nvmlPlatformInfo_v2});
  });
}

Reader::Text Reader::fabric_state() {
  return named(part(fabric(), &Fabric::state), {"", "Not Started", "In Progress", "Completed"});
}

Reader::Text Reader::fabric_health() {
  const auto summary = part(joined_fabric(), &Fabric::healthSummary);
  if (summary == NVML_GPU_FABRIC_HEALTH_SUMMARY_NOT_SUPPORTED) return std::nullopt;
  return named(summary, {"", "Healthy", "Unhealthy", "Limited Capacity"});
}

Reader::Text Reader::fabric_condition(int shift, int bits,
                                      std::initializer_list<const char*> names) {
  const unsigned mask = part(joined_fabric(), &Fabric::healthMask).value_or(0);
  const unsigned number = (mask >> shift) & ((1U << bits) - 1);
  return number == 0 ? std::nullopt : named(std::optional{number - 1}, names);
}

Reader::Text Reader::fabric_misconfiguration() {
  return fabric_condition(8, 4,
                          {"None", "Incorrect SystemGUID", "Incorrect Chassis Serial Number",
                           "No Partition", "Insufficient NVLink Resources",
                           "Incompatible Gpu Firmware", "Invalid Location", "GPU State Invalid"});
}

std::string Reader::fabric_status(const Fabric& fabric) {
  return fabric.status == NVML_SUCCESS ? "Success"
                                       : status_text(static_cast<system::Status>(fabric.status));
}

std::string Reader::cluster_uuid(const Fabric& fabric) {
  const std::span bytes{fabric.clusterUuid};
  const auto hex = [&](std::size_t start, std::size_t count) {
    return fmt::format("{:02x}", fmt::join(bytes.subspan(start, count), ""));
  };
  return fmt::format("{}-{}-{}-{}-{}", hex(0, 4), hex(4, 2), hex(6, 2), hex(8, 2), hex(10, 6));
}

std::string Reader::chassis_serial(const nvmlPlatformInfo_t& platform) {
  const auto* text = reinterpret_cast<const char*>(platform.chassisSerialNumber);
  return {text, strnlen(text, sizeof platform.chassisSerialNumber)};
}

std::string Reader::fabric_guid(const nvmlPlatformInfo_t& platform) {
  std::uint64_t guid = 0;
  std::memcpy(&guid, platform.ibGuid, sizeof guid);
  return fmt::format("0x{:016x}", guid);
}

}  // namespace cupola::detail

namespace cupola::system {
namespace {

struct LinkCounter {
  unsigned field_id;
  std::optional<std::uint64_t> NvlinkStatus::* member;
  std::uint64_t scale = 1;
};

constexpr LinkCounter kLinkCounters[] = {
    {NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, &NvlinkStatus::sent_bytes, 1024},
    {NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, &NvlinkStatus::received_bytes, 1024},
    {NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, &NvlinkStatus::replays},
    {NVML_FI_DEV_NVLINK_ERROR_DL_CRC, &NvlinkStatus::crc_errors},
    {NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, &NvlinkStatus::recoveries},
    // NVLink 5 has these two in place of the three above.
    {NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, &NvlinkStatus::recoveries},
    {NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS, &NvlinkStatus::failed_recoveries},
};

/// One counter that cannot be read must not hide the state of the links.
std::optional<std::int64_t> link_figure(const FieldValue& field) {
  return field.status == NVML_SUCCESS ? detail::whole_number(field) : std::nullopt;
}

}  // namespace

std::optional<bool> Device::is_nvlink_active(unsigned link) const {
  return detail::convert<bool>(ask_value(detail::nvml().nvmlDeviceGetNvLinkState, handle_, link));
}

std::optional<std::pair<int, int>> Device::nvlink_version(unsigned link) const {
  static constexpr std::pair<int, int> kVersions[] = {{1, 0}, {2, 0}, {2, 2}, {3, 0},
                                                      {3, 1}, {4, 0}, {5, 0}, {6, 0}};
  const auto number = ask_value(detail::nvml().nvmlDeviceGetNvLinkVersion, handle_, link);
  if (!number || *number > std::size(kVersions)) return std::nullopt;
  if (*number == NVML_NVLINK_VERSION_INVALID) {
    detail::fail<StateError>("NVLink {} reports an invalid version", link);
  }
  return kVersions[*number - 1];
}

std::vector<NvlinkStatus> Device::nvlink_status() const {
  std::vector<NvlinkStatus> links;
  std::vector<FieldKey> keys;
  for (unsigned link = 0, end = nvlink_count().value_or(0); link < end; ++link) {
    const auto is_active = is_nvlink_active(link);
    if (!is_active) continue;
    const FieldKey state{NVML_FI_DEV_NVLINK_GET_STATE, link};
    links.push_back(
        {link, *is_active || link_figure(field_values({&state, 1})[0]) == NVML_NVLINK_STATE_SLEEP});
    if (!links.back().is_up) continue;
    for (const LinkCounter& counter : kLinkCounters) keys.push_back({counter.field_id, link});
  }
  const std::vector<FieldValue> fields = field_values(keys);
  auto field = fields.begin();
  for (NvlinkStatus& link : links) {
    if (!link.is_up) continue;
    for (const LinkCounter& counter : kLinkCounters) {
      if (const auto count = link_figure(*field++)) link.*counter.member = *count * counter.scale;
    }
  }
  return links;
}

}  // namespace cupola::system
