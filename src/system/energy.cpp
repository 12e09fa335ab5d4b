#include <cupola/system/energy.hpp>

#include "api/nvml.hpp"
#include "core/failure.hpp"

namespace cupola::system {
namespace {

std::uint64_t energy_counter(Device device) {
  unsigned long long millijoules = 0;
  detail::nvml().nvmlDeviceGetTotalEnergyConsumption(device.handle(), &millijoules);
  return millijoules;
}

}  // namespace

EnergyMeter::EnergyMeter(Device device, EnergyUse* at_exit)
    : device_(device),
      at_exit_(at_exit),
      first_mj_(energy_counter(device)),
      start_(std::chrono::steady_clock::now()) {}

EnergyMeter::~EnergyMeter() {
  try {
    if (at_exit_) *at_exit_ = read();
  } catch (const std::exception& error) {
    detail::warn(fmt::format("an energy meter could not be read: {}", error.what()));
  }
}

EnergyUse EnergyMeter::read() const {
  const std::uint64_t now_mj = energy_counter(device_);
  if (now_mj < first_mj_) throw StateError("the GPU's energy counter was reset while measuring");
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  return {static_cast<double>(now_mj - first_mj_) / 1000, elapsed.count()};
}

}  // namespace cupola::system
