#pragma once

#include <cupola/system/device.hpp>

#include "system/asking.hpp"

namespace cupola::detail {

/// Fields whose numbers the build's nvml.h may lack, or give otherwise than the installed NVML.
enum class LaterField : unsigned {
#define X(name, id) name = (id),
#include "system/later_field_ids.def"
#undef X
};

/// A field as a whole number. Empty if the hardware lacks it, or the driver is older than it.
std::optional<std::int64_t> whole_number(const system::FieldValue& field);

/// Answers the rows of queries.def for one device. Rows that are parts of one struct share a call,
/// so that they agree with each other.
class Reader {
 public:
  explicit Reader(system::Device device) : device_(device) {}

#define X(name, type, ...) std::optional<type> read_##name();
#include <cupola/system/queries.def>
#undef X

 private:
  using Fabric = nvmlGpuFabricInfo_v3_t;
  using MemoryInfo = system::MemoryInfo;
  using PciInfo = system::PciInfo;
  using Reason = system::ClocksEventReasons;
  using RepairStatus = system::RepairStatus;
  using SramErrors = nvmlEccSramErrorStatus_t;
  using Utilization = system::Utilization;
  using Number = std::optional<std::int64_t>;
  using Text = std::optional<std::string>;

  /// An answer that is asked for once, even if the hardware lacks it.
  template <class T>
  class Once {
   public:
    template <class Ask>
    const std::optional<T>& get(Ask ask) {
      if (!is_known_) answer_ = ask();
      is_known_ = true;
      return answer_;
    }

   private:
    std::optional<T> answer_;
    bool is_known_ = false;
  };

  template <class... Args, class... Inputs>
  std::optional<Answer<Args...>> value(const NvmlFunction<nvmlReturn_t (*)(Args...)>& function,
                                       Inputs... inputs) const {
    return ask_value(function, device_.handle(), inputs...);
  }
  template <class Function>
  Text text(const Function& function) const {
    return ask_text(function, device_.handle());
  }
  template <class Function>
  std::optional<unsigned> first(const Function& function) const {
    return part(ask_pair(function, device_.handle()), [](auto both) { return both.first; });
  }
  template <class Function>
  std::optional<unsigned> second(const Function& function) const {
    return part(ask_pair(function, device_.handle()), [](auto both) { return both.second; });
  }

  Number field(unsigned id, unsigned scope = 0) const;
  Number field(LaterField id) const;
  /// A field that is in watts, in milliwatts.
  Number watts(LaterField id) const;

  const std::optional<MemoryInfo>& memory();
  const std::optional<Utilization>& utilization();
  const std::optional<PciInfo>& pci();
  const std::optional<unsigned long long>& clock_events();
  const std::optional<RepairStatus>& repairs();
  const std::optional<SramErrors>& sram();
  const std::optional<nvmlRowRemapperHistogramValues_t>& spare_rows();
  const std::optional<nvmlMemory_t>& protected_memory();
  Number remapping(unsigned id);
  Number encoder_figure(std::size_t place);

  Text brand() const;
  Text compute_capability() const;
  Text compute_mode() const;
  Text recovery_action() const;
  Text hostname() const;
  static Text timestamp();
  Number pstate() const;
  Number gpu_temperature() const;
  Number temperature_margin() const;
  Number host_max_pcie_generation();
  std::optional<bool> has_clock_event(Reason reason);
  std::optional<bool> is_inforom_valid() const;
  std::optional<bool> is_dram_encrypted(bool after_reboot) const;
  std::optional<bool> is_vgpu_licensed() const;

  // The NVLink fabric and the rack, in links.cpp.
  const std::optional<Fabric>& fabric();
  /// Empty until the GPU has finished joining.
  std::optional<Fabric> joined_fabric();
  const std::optional<nvmlPlatformInfo_t>& platform();
  Text fabric_state();
  Text fabric_health();
  /// Bits of the fabric's health mask. 0 means no support, and `names` start at 1.
  Text fabric_condition(int shift, int bits, std::initializer_list<const char*> names);
  Text fabric_misconfiguration();
  static std::string fabric_status(const Fabric& fabric);
  static std::string cluster_uuid(const Fabric& fabric);
  static std::string chassis_serial(const nvmlPlatformInfo_t& platform);
  static std::string fabric_guid(const nvmlPlatformInfo_t& platform);

  system::Device device_;
  Once<MemoryInfo> memory_;
  Once<Utilization> utilization_;
  Once<PciInfo> pci_;
  Once<unsigned long long> clock_events_;
  Once<RepairStatus> repairs_;
  Once<SramErrors> sram_;
  Once<nvmlRowRemapperHistogramValues_t> spare_rows_;
  Once<nvmlMemory_t> protected_memory_;
  Once<std::vector<system::FieldValue>> remapping_;
  Once<std::array<unsigned, 3>> encoder_;
  Once<Fabric> fabric_;
  Once<nvmlPlatformInfo_t> platform_;
};

}  // namespace cupola::detail
