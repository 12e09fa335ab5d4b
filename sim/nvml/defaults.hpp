// Every reading that a scenario can script, with its value when none does. The figures are modelled
// on an idle H100. A value here also fixes the type that a scenario must give.
#pragma once

namespace cupola::sim::nvml {

/// The versions are filled in for the simulated release.
inline constexpr const char* kSystemDefaults = R"({
  "driver_version": "", "nvml_version": "", "driver_branch": "", "cuda_version": 0,
  "vgpu_capabilities": []
})";

/// The name, the UUID and the serial number are filled in for each board.
inline constexpr const char* kBoardDefaults = R"({
  "lost": false, "delay_ms": 0,
  "name": "", "uuid": "", "serial": "", "part_number": "000-00000-0000-000",
  "vbios_version": "96.00.00.00.01", "brand": 14, "architecture": 9, "compute_capability": [9, 0],
  "compute_mode": 0, "addressing_mode": 0, "numa_node": 0, "c2c": false, "persistence_mode": false,
  "display_connected": false, "display_active": false, "repairs_pending": [0, 0],
  "inforom_versions": ["2.1", "7.16", null, null], "inforom_image_version": "G520.0200.00.05",
  "inforom_checksum": 1, "inforom_valid": true, "bbx_flush": [1700000000, 50000],

  "memory_reserved": 0, "bar1_memory": [137438953472, 1048576], "utilization": [0, 0],
  "encoder_utilization": 0, "decoder_utilization": 0, "jpeg_utilization": 0, "ofa_utilization": 0,
  "encoder_stats": [0, 0, 0], "gpm_supported": true, "gpm": [],
  "ecc_mode": [1, 1], "ecc_errors": [0, 0], "lifetime_ecc_errors": [0, 0],
  "sram_errors": [0, 0], "lifetime_sram_errors": [0, 0], "sram_threshold_exceeded": false,
  "remapped_rows": [0, 0, 0, 0], "inactive_remapped_rows": [0, 0], "spare_rows": [2560, 0, 0, 0, 0],
  "retired_pages": [], "recovery_action": 0, "protected_memory": [0, 0],

  "pstate": 0, "supported_pstates": [0], "clocks": [345, 345, 2619, 765],
  "min_clocks": [345, 345, 2619, 765], "max_clocks": [1980, 1980, 2619, 1545],
  "boost_clocks": [1980, 1980], "clock_offsets": [0, -1000, 1000], "auto_boost": [0, 0],
  "clock_event_reasons": 1, "supported_clock_event_reasons": 511,
  "application_clocks": [1980, 1980, 2619], "slowdown_ns": [0, 0, 0, 0, 0],

  "temperature": 30, "memory_temperature": 38, "temperature_margin": 57,
  "temperature_thresholds": [92, 89, 95, 87], "cooler": [2, 2], "fan_speeds": [], "fan_policies": [],
  "power_mw": 70000, "power_limit_mw": 700000, "power_limit_range_mw": [200000, 700000],
  "energy_mj": 0,

  "pcie_generation": [5, 5, 5], "pcie_width": [16, 16], "pcie_throughput": [0, 0], "pcie_replays": 0,
  "nvlinks": [], "nvlink_version": 6, "topology": 50, "p2p_status": 0, "cpu_affinity": [0],
  "memory_affinity": [0], "mig_mode": [0, 0], "supported_events": 65439,
  "pcie_errors": [0, 0, 0], "nvlink_kib": [0, 0], "nvlink_errors": [0, 0, 0],

  "accounting": [0, 4000], "power_management": true, "driver_model": [], "operation_mode": [],
  "gsp_mode": [1, 1], "dram_encryption": [], "vgpu_capabilities": [], "vgpu_licences": [],
  "fabric": [0, 0, 0, 0, 0], "platform": [0, 0, 1, 0], "chassis_serial": "", "hostname": ""
})";

/// What an H100 lacks, until a scenario gives it a value.
inline constexpr const char* kUnsupportedByDefault[] = {"auto_boost", "bbx_flush", "cooler",
                                                        "hostname", "numa_node"};

}  // namespace cupola::sim::nvml
