#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <cupola/core/uuid.hpp>
#include <cupola/system/error.hpp>
#include <cupola/system/query.hpp>
#include <cupola/system/records.hpp>

struct nvmlDevice_st;

namespace cupola::system {

struct Health;

/// What `Device::performance_state` gives when the driver cannot tell.
inline constexpr int kUnknownPstate = 32;

/// A GPU or a MIG device as NVML sees it, whatever `CUDA_VISIBLE_DEVICES` says.
///
/// Every query asks NVML afresh. One that the hardware lacks gives an empty optional; any other
/// failure throws an `NvmlError`.
class Device {
 public:
  explicit Device(int index);
  explicit Device(const Uuid& uuid) : Device(from_uuid(uuid.str())) {}
  /// Takes every spelling that `Uuid` does, or a prefix that only one device has.
  static Device from_uuid(std::string_view uuid);
  static Device from_pci_bus_id(const std::string& bus_id);
  static Device borrow(nvmlDevice_st* handle) noexcept { return Device{handle}; }

  static int count();
  /// The GPUs that the caller may open. Throws if one is lost, which `snapshot` does not.
  static std::vector<Device> all();
  /// The GPUs that are near this CPU.
  static std::optional<std::vector<Device>> near_cpu(unsigned cpu);

  nvmlDevice_st* handle() const noexcept { return handle_; }
  friend bool operator==(Device, Device) = default;

#define X(name, type, ...) std::optional<type> name() const;
#include <cupola/system/queries.def>
#undef X

  Uuid parsed_uuid() const;
  std::optional<DeviceArch> arch() const;
  std::optional<std::pair<int, int>> cuda_compute_capability() const;
  std::optional<AddressingMode> addressing_mode() const;
  std::optional<PciInfo> pci_info() const;
  std::optional<MemoryInfo> memory_info() const;
  std::optional<Bar1MemoryInfo> bar1_memory_info() const;
  std::optional<Utilization> utilization() const;
  std::optional<DeviceAttributes> attributes() const;
  std::optional<RepairStatus> repair_status() const;
  std::optional<std::vector<ProcessInfo>> compute_processes() const;
  std::optional<std::vector<ProcessInfo>> graphics_processes() const;
  /// The clients of the Multi-Process Service.
  std::optional<std::vector<ProcessInfo>> mps_processes() const;
  std::optional<std::vector<RetiredPage>> retired_pages() const;
  /// The verdict on a GPU, or on a MIG device's GPU. It does not throw for a sick or lost one.
  Health health() const;
  std::optional<Flags<EventType>> supported_event_types() const;
  /// One for each key, each with its own status.
  std::vector<FieldValue> field_values(std::span<const FieldKey> keys) const;

  // Clocks. A P-state outside 0 to 15 is a `ValueError`.
  std::optional<unsigned> clock_mhz(ClockType type, ClockId id = ClockId::Current) const;
  std::optional<unsigned> max_clock_mhz(ClockType type) const;
  std::optional<unsigned> max_customer_boost_mhz(ClockType type) const;
  std::optional<std::pair<unsigned, unsigned>> clock_range_mhz(ClockType type, int pstate) const;
  std::optional<ClockOffsets> clock_offsets(ClockType type, int pstate) const;
  /// Now, and by default.
  std::optional<std::pair<bool, bool>> auto_boost() const;
  std::optional<Flags<ClocksEventReasons>> clock_event_reasons() const;
  std::optional<Flags<ClocksEventReasons>> supported_clock_event_reasons() const;
  /// As `pstate`, but tells `kUnknownPstate` from no support.
  std::optional<int> performance_state() const;
  std::optional<std::vector<int>> supported_pstates() const;
  std::optional<std::vector<GpuDynamicPstatesUtilization>> dynamic_pstates() const;

  // Cooling. Temperatures are in degrees Celsius, and speeds in percent.
  std::optional<unsigned> temperature_threshold(TemperatureThresholds threshold) const;
  /// `ThermalTarget::All`, as a number, gives every sensor.
  std::optional<std::vector<ThermalSensor>> thermal_sensors(unsigned index) const;
  std::optional<CoolerInfo> cooler() const;
  std::optional<unsigned> speed_of_fan(unsigned fan) const;
  std::optional<unsigned> rpm_of_fan(unsigned fan) const;
  std::optional<unsigned> target_speed_of_fan(unsigned fan) const;
  std::optional<FanControlPolicy> policy_of_fan(unsigned fan) const;
  std::optional<std::pair<unsigned, unsigned>> fan_speed_range() const;

  // The InfoROM.
  std::optional<std::string> inforom_version(InforomObject object) const;
  /// When the black box was last flushed, and how many microseconds that took.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> last_bbx_flush() const;
  /// Throws `CorruptedInforomError`, or `NotSupportedError` if there is none.
  void validate_inforom() const;

  // MIG.
  bool is_mig_device() const;
  /// How many there could be.
  std::optional<unsigned> max_mig_devices() const;
  Device mig_device(unsigned index) const;
  /// The MIG devices that exist on this GPU.
  std::vector<Device> mig_devices() const;
  Device mig_parent() const;
  std::optional<unsigned> gpu_instance_id() const;
  std::optional<unsigned> compute_instance_id() const;

  // Links and neighbours.
  std::optional<bool> is_nvlink_active(unsigned link) const;
  /// As major and minor. Empty if it is newer than this library; throws `StateError` if invalid.
  std::optional<std::pair<int, int>> nvlink_version(unsigned link) const;
  /// Every NVLink port; none if the GPU has none.
  std::vector<NvlinkStatus> nvlink_status() const;
  std::optional<GpuTopologyLevel> common_ancestor(Device other) const;
  std::optional<std::vector<Device>> nearest_gpus(GpuTopologyLevel level) const;
  std::optional<GpuP2PStatus> p2p_status(Device other, GpuP2PCapsIndex capability) const;
  /// The nearest CPUs, ascending.
  std::optional<std::vector<int>> cpu_affinity(AffinityScope scope = AffinityScope::Node) const;
  /// The nearest NUMA nodes, ascending.
  std::optional<std::vector<int>> memory_affinity(AffinityScope scope = AffinityScope::Node) const;

  // These bind the calling thread to the nearest CPUs, and release it.
  void set_cpu_affinity() const;
  void clear_cpu_affinity() const;

  // These change the machine, and most need root.
  void set_persistence_mode(bool enabled) const;
  /// Throws if the mode cannot take effect at once. It may then still be pending until a reset.
  void set_mig_mode(bool enabled) const;
  void set_fan_speed(unsigned fan, unsigned percent) const;
  void set_default_fan_speed(unsigned fan) const;
  void clear_field_values(std::span<const FieldKey> keys) const;

 private:
  explicit Device(nvmlDevice_st* handle) noexcept : handle_(handle) {}

  nvmlDevice_st* handle_ = nullptr;
};

/// The names of NVML's fields without `NVML_FI_`, and their numbers in the installed NVML.
std::span<const Enumerator> field_ids();
/// The fields as most drivers number them, without starting NVML. Drivers from 575 to before 580.82
/// put 251 to 273 in another order.
std::span<const Enumerator> standard_field_ids();
/// The installed NVML's number for a field of `standard_field_ids`.
unsigned installed_field_id(unsigned standard_id);

/// The indices of GPUs that are named by indices, UUIDs, bus ids or serial numbers, with commas
/// between. Throws `NotFoundError` for a name that no GPU has.
std::vector<int> select_gpus(std::string_view names);

}  // namespace cupola::system
