#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <cupola/core/uuid.hpp>
#include <cupola/device/context.hpp>

namespace cupola {

struct ComputeCapability {
  int major = 0;
  int minor = 0;

  friend auto operator<=>(const ComputeCapability&, const ComputeCapability&) = default;
};

/// A device's attributes, each asked of the driver when it is read.
class DeviceProperties {
 public:
#define X(name, type, number) \
  type name() const { return static_cast<type>(query(number)); }
#include <cupola/device/properties.def>
#undef X

  /// Any attribute, by its `CUdevice_attribute` number.
  int query(int attribute) const;

 private:
  friend class Device;
  explicit DeviceProperties(int device) : device_(device) {}

  int device_;
};

struct MemoryUsage {
  std::size_t free = 0;
  std::size_t total = 0;
};

/// One GPU. Nothing needs it to be current: every operation acts on its own receiver's device.
class Device {
 public:
  /// `id` is CUDA's ordinal, which follows `CUDA_VISIBLE_DEVICES`.
  explicit Device(int id);

  /// The device of the calling thread's context, or the first if it has none.
  static Device current();
  static std::vector<Device> all();
  static int count();

  int id() const noexcept { return id_; }
  std::string name() const;
  Uuid uuid() const;
  std::string pci_bus_id() const;
  ComputeCapability compute_capability() const;
  /// The compute capability as the compiler spells it, such as "90".
  std::string arch() const;
  DeviceProperties properties() const noexcept { return DeviceProperties{id_}; }
  MemoryUsage memory_usage() const;
  bool can_access_peer(Device peer) const;

  /// The primary context, which PyTorch and CuPy use too.
  Context context() const;
  /// The calling thread's context if that is a green one of this device, and otherwise the primary.
  Context working_context() const;
  /// Makes that context current on the calling thread, for the sake of other libraries.
  void set_current() const;

  /// Waits for all work on the device.
  void sync() const;

  friend bool operator==(Device, Device) = default;

 private:
  int id_;
};

}  // namespace cupola
