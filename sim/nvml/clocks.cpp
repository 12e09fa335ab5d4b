// How hard a board works: load, clocks, power, heat and fans.

#include <algorithm>
#include <span>

#include "nvml/state.hpp"

namespace cupola::sim::nvml {
namespace {

constexpr unsigned kSlowestFan = 30;
constexpr unsigned kFastestFan = 100;
constexpr unsigned kRpmPerPercent = 30;
constexpr unsigned kSamplingPeriodUs = 200'000;

unsigned speed_of_fan(const Gpu& gpu, unsigned fan) {
  const Answer& speeds = gpu["fan_speeds"];
  require(!speeds.items.empty(), NVML_ERROR_NOT_SUPPORTED);
  require(fan < speeds.items.size());
  return speeds.number(fan);
}

Answer& fan_policies(const Gpu& gpu, unsigned fan) {
  speed_of_fan(gpu, fan);
  Answer& policies = gpu["fan_policies"];
  if (policies.items.size() <= fan) {
    policies.items.resize(fan + 1, NVML_FAN_POLICY_TEMPERATURE_CONTINOUS_SW);
  }
  return policies;
}

void drive_fan(const Gpu& gpu, unsigned fan, int64_t policy, int64_t speed) {
  fan_policies(gpu, fan).items[fan] = policy;
  auto& speeds = gpu["fan_speeds"].items;
  if (fan < speeds.size()) speeds[fan] = speed;
}

void require_pstate(const Gpu& gpu, nvmlPstates_t pstate) {
  require(std::ranges::count(gpu["supported_pstates"].numbers(), pstate) > 0);
}

}  // namespace

#define CLOCK_QUERY(function, key)                                                              \
  nvmlReturn_t function(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {             \
    return call(__func__, device, [&](const Gpu& gpu) { deref(mhz) = gpu[key].number(type); }); \
  }
#define CODEC_QUERY(function, key)                                                  \
  nvmlReturn_t function(nvmlDevice_t device, unsigned* load, unsigned* period_us) { \
    return call(__func__, device, [&](const Gpu& gpu) {                             \
      put(gpu[key], load);                                                          \
      deref(period_us) = kSamplingPeriodUs;                                         \
    });                                                                             \
  }

extern "C" {

NUMBER_QUERY(nvmlDeviceGetPerformanceState, nvmlPstates_t, "pstate", 0)
NUMBER_QUERY(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "clock_event_reasons", 0)
NUMBER_QUERY(nvmlDeviceGetSupportedClocksEventReasons, unsigned long long,
             "supported_clock_event_reasons", 0)
NUMBER_QUERY(nvmlDeviceGetFanSpeed, unsigned, "fan_speeds", 0)
NUMBER_QUERY(nvmlDeviceGetPowerUsage, unsigned, "power_mw", 0)
NUMBER_QUERY(nvmlDeviceGetPowerManagementLimit, unsigned, "power_limit_mw", 0)
NUMBER_QUERY(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit_mw", 0)
NUMBER_QUERY(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, "power_limit_range_mw", 1)
PAIR_QUERY(nvmlDeviceGetPowerManagementLimitConstraints, unsigned, "power_limit_range_mw")
PAIR_QUERY(nvmlDeviceGetAutoBoostedClocksEnabled, nvmlEnableState_t, "auto_boost")
CLOCK_QUERY(nvmlDeviceGetClockInfo, "clocks")
CLOCK_QUERY(nvmlDeviceGetMaxClockInfo, "max_clocks")
CLOCK_QUERY(nvmlDeviceGetMaxCustomerBoostClock, "boost_clocks")
CODEC_QUERY(nvmlDeviceGetEncoderUtilization, "encoder_utilization")
CODEC_QUERY(nvmlDeviceGetDecoderUtilization, "decoder_utilization")
CODEC_QUERY(nvmlDeviceGetJpgUtilization, "jpeg_utilization")
CODEC_QUERY(nvmlDeviceGetOfaUtilization, "ofa_utilization")

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["utilization"], &deref(rates).gpu, &deref(rates).memory);
  });
}

nvmlReturn_t nvmlDeviceGetDynamicPstatesInfo(nvmlDevice_t device,
                                             nvmlGpuDynamicPstatesInfo_t* info) {
  return call(__func__, device, [&](const Gpu& gpu) {
    const Answer& loads = gpu["utilization"];
    deref(info) = {};
    info->utilization[2].bIsPresent = info->utilization[3].bIsPresent = 1;
    for (const int part : {0, 1}) {
      info->utilization[part] = {.bIsPresent = 1,
                                 .percentage = static_cast<unsigned>(loads.number(part))};
    }
  });
}

nvmlReturn_t nvmlDeviceGetClock(nvmlDevice_t device, nvmlClockType_t type, nvmlClockId_t id,
                                unsigned* mhz) {
  return call(__func__, device, [&](const Gpu& gpu) {
    constexpr const char* kKeys[] = {"clocks", "application_clocks", "max_clocks", "boost_clocks"};
    require(id < std::size(kKeys));
    deref(mhz) = gpu[kKeys[id]].number(type);
  });
}

nvmlReturn_t nvmlDeviceGetMinMaxClockOfPState(nvmlDevice_t device, nvmlClockType_t type,
                                              nvmlPstates_t pstate, unsigned* least,
                                              unsigned* most) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require_pstate(gpu, pstate);
    deref(least) = gpu["min_clocks"].number(type);
    deref(most) = gpu["max_clocks"].number(type);
  });
}

nvmlReturn_t nvmlDeviceGetClockOffsets(nvmlDevice_t device, nvmlClockOffset_t* offsets) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require_pstate(gpu, versioned(offsets, nvmlClockOffset_v1).pstate);
    require(offsets->type == NVML_CLOCK_GRAPHICS || offsets->type == NVML_CLOCK_MEM);
    put(gpu["clock_offsets"], &offsets->clockOffsetMHz, &offsets->minClockOffsetMHz,
        &offsets->maxClockOffsetMHz);
  });
}

nvmlReturn_t nvmlDeviceGetSupportedPerformanceStates(nvmlDevice_t device, nvmlPstates_t* pstates,
                                                     unsigned bytes) {
  return call(__func__, device, [&](const Gpu& gpu) {
    // Callers differ on whether the size is in bytes or in items.
    const std::span places{&deref(pstates), std::min<size_t>(bytes, NVML_MAX_GPU_PERF_PSTATES)};
    const auto supported = gpu["supported_pstates"].numbers();
    require(supported.size() <= places.size(), NVML_ERROR_INSUFFICIENT_SIZE);
    std::ranges::fill(places, NVML_PSTATE_UNKNOWN);
    std::ranges::transform(supported, pstates,
                           [](auto n) { return static_cast<nvmlPstates_t>(n); });
  });
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
  return call(__func__, device, [&](const Gpu& gpu) {
    if (gpu.board.by_key.at("energy_mj").is_scripted) return put(gpu["energy_mj"], energy);
    const auto up = std::chrono::steady_clock::now().time_since_epoch();
    const uint64_t ms = std::chrono::duration_cast<std::chrono::milliseconds>(up).count();
    deref(energy) = ms * static_cast<uint64_t>(gpu["power_mw"].number()) / 1000;
  });
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned* degrees) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(degrees) = gpu["temperature"].number(sensor); });
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* request) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["temperature"], &versioned(request, nvmlTemperature_v1).temperature);
  });
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t* margin) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["temperature_margin"], &versioned(margin, nvmlMarginTemperature_v1).marginTemperature);
  });
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device,
                                               nvmlTemperatureThresholds_t which,
                                               unsigned* degrees) {
  return call(__func__, device, [&](const Gpu& gpu) {
    deref(degrees) = gpu["temperature_thresholds"].number(which);
  });
}

nvmlReturn_t nvmlDeviceGetThermalSettings(nvmlDevice_t device, unsigned index,
                                          nvmlGpuThermalSettings_t* settings) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(index == 0 || index == NVML_THERMAL_TARGET_ALL);
    const auto degrees = static_cast<int>(gpu["temperature"].number());
    deref(settings) = {
        1, {{NVML_THERMAL_CONTROLLER_GPU_INTERNAL, -40, 127, degrees, NVML_THERMAL_TARGET_GPU}}};
  });
}

nvmlReturn_t nvmlDeviceGetCoolerInfo(nvmlDevice_t device, nvmlCoolerInfo_t* info) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& cooler = versioned(info, nvmlCoolerInfo_v1);
    put(gpu["cooler"], &cooler.signalType, &cooler.target);
  });
}

nvmlReturn_t nvmlDeviceGetNumFans(nvmlDevice_t device, unsigned* count) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(count) = gpu["fan_speeds"].items.size(); });
}

nvmlReturn_t nvmlDeviceGetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned* speed) {
  return call(__func__, device, [&](const Gpu& gpu) { deref(speed) = speed_of_fan(gpu, fan); });
}

nvmlReturn_t nvmlDeviceGetTargetFanSpeed(nvmlDevice_t device, unsigned fan, unsigned* speed) {
  return call(__func__, device, [&](const Gpu& gpu) { deref(speed) = speed_of_fan(gpu, fan); });
}

nvmlReturn_t nvmlDeviceGetFanSpeedRPM(nvmlDevice_t device, nvmlFanSpeedInfo_t* info) {
  return call(__func__, device, [&](const Gpu& gpu) {
    auto& request = versioned(info, nvmlFanSpeedInfo_v1);
    request.speed = kRpmPerPercent * speed_of_fan(gpu, request.fan);
  });
}

nvmlReturn_t nvmlDeviceGetMinMaxFanSpeed(nvmlDevice_t device, unsigned* least, unsigned* most) {
  return call(__func__, device, [&](const Gpu& gpu) {
    speed_of_fan(gpu, 0);
    deref(least) = kSlowestFan;
    deref(most) = kFastestFan;
  });
}

nvmlReturn_t nvmlDeviceGetFanControlPolicy_v2(nvmlDevice_t device, unsigned fan,
                                              nvmlFanControlPolicy_t* policy) {
  return call(__func__, device,
              [&](const Gpu& gpu) { deref(policy) = fan_policies(gpu, fan).number(fan); });
}

nvmlReturn_t nvmlDeviceSetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned speed) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(speed >= kSlowestFan && speed <= kFastestFan);
    drive_fan(gpu, fan, NVML_FAN_POLICY_MANUAL, speed);
  });
}

nvmlReturn_t nvmlDeviceSetDefaultFanSpeed_v2(nvmlDevice_t device, unsigned fan) {
  return call(__func__, device, [&](const Gpu& gpu) {
    drive_fan(gpu, fan, NVML_FAN_POLICY_TEMPERATURE_CONTINOUS_SW, kSlowestFan);
  });
}

}  // extern "C"
}  // namespace cupola::sim::nvml
