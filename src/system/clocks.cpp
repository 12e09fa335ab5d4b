// Clocks, performance states and the cooling that limits them.

#include <algorithm>

#include <cupola/system/device.hpp>

#include "core/failure.hpp"
#include "system/asking.hpp"

namespace cupola::system {

using namespace detail;

namespace {

nvmlClockType_t native_clock(ClockType type) { return static_cast<nvmlClockType_t>(type); }

nvmlPstates_t native_pstate(int pstate) {
  if (pstate < NVML_PSTATE_0 || pstate > NVML_PSTATE_15) {
    fail<ValueError>("a P-state is from 0 to 15, not {}", pstate);
  }
  return static_cast<nvmlPstates_t>(pstate);
}

}  // namespace

std::optional<unsigned> Device::clock_mhz(ClockType type, ClockId id) const {
  return ask_value(nvml().nvmlDeviceGetClock, handle_, native_clock(type),
                   static_cast<nvmlClockId_t>(id));
}

std::optional<unsigned> Device::max_clock_mhz(ClockType type) const {
  return ask_value(nvml().nvmlDeviceGetMaxClockInfo, handle_, native_clock(type));
}

std::optional<unsigned> Device::max_customer_boost_mhz(ClockType type) const {
  return ask_value(nvml().nvmlDeviceGetMaxCustomerBoostClock, handle_, native_clock(type));
}

std::optional<std::pair<unsigned, unsigned>> Device::clock_range_mhz(ClockType type,
                                                                     int pstate) const {
  return ask_pair(nvml().nvmlDeviceGetMinMaxClockOfPState, handle_, native_clock(type),
                  native_pstate(pstate));
}

std::optional<ClockOffsets> Device::clock_offsets(ClockType type, int pstate) const {
  return part(ask_with(nvml().nvmlDeviceGetClockOffsets, handle_,
                       {nvmlClockOffset_v1, native_clock(type), native_pstate(pstate)}),
              [](const auto& found) {
                return ClockOffsets{found.clockOffsetMHz, found.minClockOffsetMHz,
                                    found.maxClockOffsetMHz};
              });
}

std::optional<std::pair<bool, bool>> Device::auto_boost() const {
  return convert<std::pair<bool, bool>>(
      ask_pair(nvml().nvmlDeviceGetAutoBoostedClocksEnabled, handle_));
}

std::optional<Flags<ClocksEventReasons>> Device::clock_event_reasons() const {
  return convert<Flags<ClocksEventReasons>>(clock_event_mask());
}

std::optional<Flags<ClocksEventReasons>> Device::supported_clock_event_reasons() const {
  return convert<Flags<ClocksEventReasons>>(
      ask_value(nvml().nvmlDeviceGetSupportedClocksEventReasons, handle_));
}

std::optional<int> Device::performance_state() const {
  static_assert(kUnknownPstate == NVML_PSTATE_UNKNOWN);
  return part(ask_value(nvml().nvmlDeviceGetPerformanceState, handle_),
              [](int state) { return state > NVML_PSTATE_15 ? kUnknownPstate : state; });
}

std::optional<std::vector<int>> Device::supported_pstates() const {
  std::array<nvmlPstates_t, NVML_MAX_GPU_PERF_PSTATES> states{};
  states.fill(NVML_PSTATE_UNKNOWN);
  if (!nvml().nvmlDeviceGetSupportedPerformanceStates.ask(handle_, states.data(), sizeof states)) {
    return std::nullopt;
  }
  std::vector<int> known{states.begin(), states.end()};
  std::erase(known, kUnknownPstate);
  return known;
}

std::optional<std::vector<GpuDynamicPstatesUtilization>> Device::dynamic_pstates() const {
  return part(ask_value(nvml().nvmlDeviceGetDynamicPstatesInfo, handle_), [](const auto& info) {
    std::vector<GpuDynamicPstatesUtilization> parts;
    for (const auto& load : info.utilization) {
      parts.push_back(
          {load.bIsPresent != 0, load.percentage, load.incThreshold, load.decThreshold});
    }
    return parts;
  });
}

std::optional<unsigned> Device::temperature_threshold(TemperatureThresholds threshold) const {
  return ask_value(nvml().nvmlDeviceGetTemperatureThreshold, handle_,
                   static_cast<nvmlTemperatureThresholds_t>(threshold));
}

std::optional<std::vector<ThermalSensor>> Device::thermal_sensors(unsigned index) const {
  return part(ask_value(nvml().nvmlDeviceGetThermalSettings, handle_, index), [](const auto& all) {
    std::vector<ThermalSensor> sensors;
    const auto count = std::min<unsigned>(all.count, NVML_MAX_THERMAL_SENSORS_PER_GPU);
    for (const auto& sensor : std::span{all.sensor}.first(count)) {
      sensors.push_back({static_cast<ThermalController>(sensor.controller), sensor.defaultMinTemp,
                         sensor.defaultMaxTemp, sensor.currentTemp,
                         static_cast<ThermalTarget>(sensor.target)});
    }
    return sensors;
  });
}

std::optional<CoolerInfo> Device::cooler() const {
  return part(ask_with(nvml().nvmlDeviceGetCoolerInfo, handle_, {nvmlCoolerInfo_v1}),
              [](const auto& cooler) {
                return CoolerInfo{static_cast<CoolerControl>(cooler.signalType),
                                  Flags<CoolerTarget>(cooler.target)};
              });
}

std::optional<unsigned> Device::speed_of_fan(unsigned fan) const {
  return ask_value(nvml().nvmlDeviceGetFanSpeed_v2, handle_, fan);
}

std::optional<unsigned> Device::rpm_of_fan(unsigned fan) const {
  return part(ask_with(nvml().nvmlDeviceGetFanSpeedRPM, handle_, {nvmlFanSpeedInfo_v1, fan}),
              &nvmlFanSpeedInfo_t::speed);
}

std::optional<unsigned> Device::target_speed_of_fan(unsigned fan) const {
  return ask_value(nvml().nvmlDeviceGetTargetFanSpeed, handle_, fan);
}

std::optional<FanControlPolicy> Device::policy_of_fan(unsigned fan) const {
  return convert<FanControlPolicy>(
      ask_value(nvml().nvmlDeviceGetFanControlPolicy_v2, handle_, fan));
}

std::optional<std::pair<unsigned, unsigned>> Device::fan_speed_range() const {
  return ask_pair(nvml().nvmlDeviceGetMinMaxFanSpeed, handle_);
}

void Device::set_fan_speed(unsigned fan, unsigned percent) const {
  nvml().nvmlDeviceSetFanSpeed_v2(handle_, fan, percent);
}

void Device::set_default_fan_speed(unsigned fan) const {
  nvml().nvmlDeviceSetDefaultFanSpeed_v2(handle_, fan);
}

}  // namespace cupola::system
