#pragma once

// Monitoring, on NVML. It is loaded on first use, and needs no CUDA context.

#include <cupola/device/device.hpp>
#include <cupola/system/device.hpp>
#include <cupola/system/driver.hpp>
#include <cupola/system/energy.hpp>
#include <cupola/system/events.hpp>
#include <cupola/system/health.hpp>
#include <cupola/system/monitor.hpp>
#include <cupola/system/smi.hpp>
#include <cupola/system/snapshot.hpp>

/// Between CUDA's devices and NVML's, by UUID. This is the only part of `system` that starts CUDA,
/// and it is inline so that the rest does not depend on it.
namespace cupola::system {

inline Device to_system_device(cupola::Device device) { return Device{device.uuid()}; }

/// Throws `StateError` if CUDA does not show the device.
inline cupola::Device to_cuda_device(Device device) {
  const Uuid uuid = device.parsed_uuid();
  try {
    for (const cupola::Device candidate : cupola::Device::all()) {
      if (candidate.uuid() == uuid) return candidate;
    }
  } catch (const UnavailableError& error) {
    constexpr int kNoDevice = 100;  // CUDA_ERROR_NO_DEVICE: all are hidden.
    if (error.code() != kNoDevice) throw;
  }
  throw StateError("no CUDA device has the UUID " + uuid.str() +
                   ": CUDA_VISIBLE_DEVICES hides it, or it is split into MIG devices");
}

}  // namespace cupola::system
