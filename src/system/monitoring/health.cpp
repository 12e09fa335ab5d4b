#include <cupola/system/health.hpp>

#include <algorithm>

#include "core/failure.hpp"
#include "system/monitoring/actions.hpp"
#include "system/monitoring/gpu_reading.hpp"
#include "system/snapshots.hpp"

namespace cupola::detail {
namespace {

class HealthChecks {
  using enum system::Verdict;

 public:
  explicit HealthChecks(const GpuReading& gpu) : gpu_(gpu) {}

  std::vector<system::Finding> run() && {
    reachability();
    memory();
    recovery();
    nvlink();
    pcie();
    slowdowns();
    xids();
    return std::move(findings_);
  }

 private:
  void add(const char* check, system::Verdict verdict, std::string reason,
           std::string_view action) {
    findings_.push_back({check, verdict, std::move(reason), std::string{action}});
  }

  void reachability() {
    if (gpu_.error) {
      const std::string reason = gpu_.error->what();
      const system::Status status = gpu_.error->status();
      if (gpu_.error->is_denial()) {
        add("not_permitted", Unknown, reason, "Run the check as a user who may open the GPU.");
      } else if (status == system::Status::Timeout) {
        add("hung", Critical, reason, action::kReboot);
      } else {
        add("lost", Critical, reason,
            status == system::Status::InsufficientPower ? action::kCables : action::kLost);
      }
      return;
    }
    const auto failed_with = [&](system::Status status) {
      return std::ranges::any_of(health_queries(), [&](system::Query query) {
        return gpu_.failures.contains(query) && gpu_.failures.at(query) == status;
      });
    };
    if (failed_with(system::Status::ResetRequired)) {
      add("reset_required", Critical, "the driver refuses readings until a reset", action::kReset);
    }
    if (failed_with(system::Status::Unknown) || failed_with(system::Status::Timeout)) {
      add("readings_failed", Critical, "the driver could not give some readings", action::kReset);
    }
    if (failed_with(system::Status::CorruptedInforom)) {
      add("inforom_corrupt", Warning, "the InfoROM is corrupt, so error counts may be lost",
          "Ask the GPU's vendor to rewrite it.");
    }
  }

  void memory() {
    if (gpu_.uncorrected_ecc_errors > 0U) {
      add("uncorrected_ecc_errors", Critical,
          fmt::format("uncorrected memory errors since the driver was loaded: {}",
                      *gpu_.uncorrected_ecc_errors),
          action::kReset);
    }
    if (gpu_.has_row_remapping_failed == true) {
      add("row_remapping_failed", Critical, "a bad memory row could not be remapped",
          action::kReplace);
    }
    if (gpu_.is_row_remapping_pending == true) {
      add("row_remapping_pending", Critical, "remapping of a bad memory row is pending",
          action::kReset);
    }
    if (gpu_.is_page_retirement_pending == true) {
      add("page_retirement_pending", Critical, "a bad memory page is still in use", action::kReset);
    }
    if (gpu_.is_channel_repair_pending == true || gpu_.is_tpc_repair_pending == true) {
      add("repair_pending", Critical, "a bad memory channel or multiprocessor awaits its repair",
          action::kReset);
    }
    if (gpu_.is_sram_error_threshold_exceeded == true) {
      add("sram_errors", Critical, "on-chip memory has had too many uncorrected errors",
          action::kReplace);
    }
    constexpr std::uint64_t kManyRetiredPages = 60;  // A GPU can retire 64.
    if (gpu_.banks_with_no_spare_rows > 0U ||
        gpu_.corrected_retired_pages.value_or(0) + gpu_.uncorrected_retired_pages.value_or(0) >=
            kManyRetiredPages) {
      add("few_spares", Warning, "little or no spare memory is left to replace bad memory",
          "Plan to replace the GPU.");
    }
  }

  void recovery() {
    const std::string asked = gpu_.recovery_action.value_or("None");
    if (asked == "None") return;
    const char* advice = action::kReset;
    if (asked.ends_with("Reboot")) advice = action::kReboot;
    if (asked == "Drain P2P") advice = "End the jobs that use peer access, then check again.";
    if (asked == "Recover IMEX Domain") advice = "Restart the IMEX service on the domain's nodes.";
    add("recovery_action", Critical, "the driver asks for a recovery action: " + asked, advice);
  }

  void nvlink() {
    std::vector<std::string> down;
    std::vector<std::string> noisy;
    for (const system::NvlinkStatus& link : gpu_.nvlinks) {
      if (!link.is_up) down.push_back(std::to_string(link.link));
      if (link.crc_errors > 0U || link.replays > 0U || link.recoveries > 0U ||
          link.failed_recoveries > 0U) {
        noisy.push_back(std::to_string(link.link));
      }
    }
    // With none up and no fabric, the GPU has simply not been linked to another.
    if (!down.empty() && (down.size() < gpu_.nvlinks.size() || gpu_.fabric_state)) {
      add("nvlink_down", Critical, "these NVLinks are down: " + join(down), action::kLinks);
    }
    if (!noisy.empty()) {
      add("nvlink_errors", Warning, "these NVLinks have had errors: " + join(noisy),
          action::kWatch);
    }
    constexpr auto kFabric = "Check that the fabric manager is running, and read its log.";
    if (gpu_.fabric_state && gpu_.fabric_status != "Success") {
      add("fabric", Critical,
          "the GPU has not joined the NVLink fabric: " +
              gpu_.fabric_status.value_or(*gpu_.fabric_state),
          kFabric);
    } else if (gpu_.fabric_health.value_or("Healthy") != "Healthy") {
      add("fabric", gpu_.fabric_health == "Unhealthy" ? Critical : Warning,
          "the NVLink fabric's health is: " + *gpu_.fabric_health, kFabric);
    }
  }

  void pcie() {
    if (gpu_.pcie_fatal_errors > 0U) {
      add("pcie_fatal_errors", Critical,
          fmt::format("fatal PCIe errors: {}", *gpu_.pcie_fatal_errors), action::kReseat);
    }
    constexpr std::uint64_t kManyReplays = 100;  // A sound link has a few as it changes speed.
    if (gpu_.pcie_non_fatal_errors > 0U || gpu_.pcie_replays >= kManyReplays) {
      add("pcie_errors", Warning,
          fmt::format("uncorrected PCIe errors: {}; packets sent again: {}",
                      gpu_.pcie_non_fatal_errors.value_or(0), gpu_.pcie_replays.value_or(0)),
          action::kReseat);
    }
    // An idle GPU slows its link on purpose.
    constexpr int kSlowestWorkingPstate = 2;
    if (gpu_.pstate > kSlowestWorkingPstate) return;
    if (gpu_.pcie_width && gpu_.pcie_width < gpu_.max_pcie_width) {
      add("pcie_width", Warning,
          fmt::format("the PCIe link uses {} of {} lanes", *gpu_.pcie_width, *gpu_.max_pcie_width),
          action::kReseat);
    }
    if (gpu_.gpu_utilization > 0 && gpu_.pcie_generation &&
        gpu_.pcie_generation < gpu_.max_pcie_generation) {
      add("pcie_generation", Warning,
          fmt::format("the PCIe link runs at generation {} of {} under load", *gpu_.pcie_generation,
                      *gpu_.max_pcie_generation),
          action::kReseat);
    }
  }

  void slowdowns() {
    using enum system::ClocksEventReasons;
    const system::Flags<system::ClocksEventReasons> reasons{gpu_.clock_event_mask.value_or(0)};
    const bool is_hot = reasons.contains(HwThermalSlowdown) || reasons.contains(SwThermalSlowdown);
    if (is_hot) {
      add("thermal_slowdown", Warning, "heat is holding the clocks down",
          "Check the fans, the airflow and the room's temperature.");
    }
    if (reasons.contains(HwPowerBrakeSlowdown) || (reasons.contains(HwSlowdown) && !is_hot)) {
      add("power_slowdown", Warning, "the hardware is holding the clocks down to save power",
          action::kCables);
    }
    // Reaching the default limit is what a busy GPU does.
    if (reasons.contains(SwPowerCap) && gpu_.enforced_power_limit_mw &&
        gpu_.enforced_power_limit_mw < gpu_.default_power_limit_mw) {
      add("power_limit", Warning,
          fmt::format("a power limit of {} W, below the default {} W, is holding the clocks down",
                      *gpu_.enforced_power_limit_mw / 1000, *gpu_.default_power_limit_mw / 1000),
          "Raise the power limit, unless it was lowered on purpose.");
    }
  }

  void xids() {
    if (!gpu_.xids) return;
    const auto recently = std::chrono::steady_clock::now() - std::chrono::hours{1};
    for (const auto& [number, record] : *gpu_.xids) {
      const system::XidInfo xid = system::describe_xid(number);
      if (xid.verdict == Critical || (xid.verdict == Warning && record.last > recently)) {
        add("xid", xid.verdict, fmt::format("Xid {}: {}", number, xid.meaning), xid.action);
      }
    }
  }

  const GpuReading& gpu_;
  std::vector<system::Finding> findings_;
};

}  // namespace

std::span<const system::Query> health_queries() {
  using enum system::Query;
  static constexpr system::Query kQueries[] = {
      // clang-format off
      index, uuid, recovery_action, uncorrected_ecc_errors, has_row_remapping_failed,
      is_row_remapping_pending, is_page_retirement_pending, is_channel_repair_pending,
      is_tpc_repair_pending, is_sram_error_threshold_exceeded, banks_with_no_spare_rows,
      corrected_retired_pages, uncorrected_retired_pages, fabric_state, fabric_status, fabric_health,
      pcie_fatal_errors, pcie_non_fatal_errors, pcie_replays, pcie_width, max_pcie_width,
      pcie_generation, max_pcie_generation, pstate, gpu_utilization, gpu_temperature,
      clock_event_mask, enforced_power_limit_mw, default_power_limit_mw,
      // clang-format on
  };
  return kQueries;
}

system::Health judge(const GpuReading& gpu) {
  system::Health health{gpu.index, gpu.uuid, {}, HealthChecks{gpu}.run(), gpu.error};
  std::ranges::stable_sort(health.findings, std::greater{}, &system::Finding::verdict);
  if (!health.findings.empty()) health.verdict = health.findings.front().verdict;
  return health;
}

}  // namespace cupola::detail

namespace cupola::system {

std::string_view name_of(Verdict verdict) {
  static constexpr std::string_view kNames[] = {"healthy", "unknown", "warning", "critical"};
  return kNames[static_cast<int>(verdict)];
}

Health Device::health() const {
  detail::GpuReading reading;
  try {
    const Device gpu = is_mig_device() ? mig_parent() : *this;
    detail::read_queries(reading, gpu, detail::health_queries());
    detail::failure_of([&] { reading.nvlinks = gpu.nvlink_status(); });
  } catch (const NvmlError& error) {
    reading.error = error;
  }
  return detail::judge(reading);
}

}  // namespace cupola::system
