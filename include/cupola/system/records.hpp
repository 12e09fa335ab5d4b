#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include <cupola/system/enums.hpp>

/// What the queries with more than one answer return.
namespace cupola::system {

/// In bytes; `free + used + reserved == total`.
struct MemoryInfo {
  std::uint64_t total, reserved, used, free;
};

/// The window through which the host and peers map device memory, in bytes.
struct Bar1MemoryInfo {
  std::uint64_t total, used, free;
};

/// The percentage of recent time in which each was busy.
struct Utilization {
  unsigned gpu, memory;
};

struct PciInfo {
  std::string bus_id;
  unsigned domain, bus, device, combined_id, subsystem_id, base_class, sub_class;

  unsigned vendor_id() const { return combined_id & 0xFFFF; }
  unsigned device_id() const { return combined_id >> 16; }
};

/// A process with a context on a device.
struct ProcessInfo {
  /// As the driver numbers it, which may be in another pid namespace.
  unsigned pid;
  /// In bytes; empty where the driver does not keep count.
  std::optional<std::uint64_t> used_gpu_memory;
  /// Empty outside MIG.
  std::optional<unsigned> gpu_instance_id, compute_instance_id;
};

/// A MIG device's share of its GPU.
struct DeviceAttributes {
  unsigned multiprocessor_count, shared_copy_engine_count, shared_decoder_count,
      shared_encoder_count, shared_jpeg_count, shared_ofa_count, gpu_instance_slice_count,
      compute_instance_slice_count;
  std::uint64_t memory_size_mb;
};

struct ClockOffsets {
  int clock_offset_mhz, min_offset_mhz, max_offset_mhz;
};

struct CoolerInfo {
  CoolerControl signal_type;
  Flags<CoolerTarget> target;
};

/// In degrees Celsius.
struct ThermalSensor {
  ThermalController controller;
  int default_min_temp, default_max_temp, current_temp;
  ThermalTarget target;
};

/// The load on one part of the GPU, and the loads at which the P-state changes, in percent.
struct GpuDynamicPstatesUtilization {
  bool is_present;
  unsigned percentage, inc_threshold, dec_threshold;
};

/// Repairs that wait for the next reset.
struct RepairStatus {
  bool channel_repair_pending, tpc_repair_pending;
};

/// One NVLink port. The counters run from when the driver was loaded, and are read only for a link
/// that is up.
struct NvlinkStatus {
  unsigned link;
  /// A link that sleeps to save power counts as up.
  bool is_up;
  std::optional<std::uint64_t> sent_bytes, received_bytes;
  std::optional<std::uint64_t> replays, crc_errors, recoveries, failed_recoveries;
};

/// A page of device memory that has been taken out of use.
struct RetiredPage {
  std::uint64_t address;
  /// In seconds since 1970.
  std::uint64_t timestamp;
  /// Otherwise it was retired after several corrected errors.
  bool had_uncorrected_error;
};

/// One of NVML's numbered fields. The scope picks a link or a part, where the field has several.
struct FieldKey {
  unsigned field_id;
  unsigned scope_id = 0;
};

/// A field's value, or its own failure.
struct FieldValue {
  using Number = std::variant<std::int64_t, std::uint64_t, double>;

  unsigned field_id, scope_id;
  /// Since 1970.
  std::chrono::microseconds timestamp;
  std::chrono::microseconds latency;
  /// 0, or a `Status`.
  int status;
  Number number;

  /// Empty if the hardware lacks the field. Throws its other failures.
  std::optional<Number> value() const;
};

}  // namespace cupola::system
