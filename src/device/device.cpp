#include <cupola/device/device.hpp>

#include <algorithm>
#include <array>
#include <bit>

#include "core/failure.hpp"
#include "device/context_state.hpp"

namespace cupola {

using detail::driver;

int DeviceProperties::query(int attribute) const {
  int value = 0;
  const detail::Driver& cuda = driver();
  const auto which = static_cast<CUdevice_attribute>(attribute);
  if (which == CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID ||
      which == CU_DEVICE_ATTRIBUTE_GPU_PCI_SUBSYSTEM_ID)
    cuda.require(12080, "reading a GPU's PCI ids");
  const CUresult status = cuda.cuDeviceGetAttribute.attempt(&value, which, device_);
  // The other attributes from CUDA 12.5 to 13.0 tell of features, which an older driver lacks.
  if (status == CUDA_ERROR_INVALID_VALUE && cuda.version < 13000 &&
      which >= CU_DEVICE_ATTRIBUTE_D3D12_CIG_SUPPORTED &&
      which <= CU_DEVICE_ATTRIBUTE_ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED)
    return 0;
  cuda.cuDeviceGetAttribute.check(status);
  return value;
}

Device::Device(int id) : id_(id) {
  if (id < 0 || id >= count()) {
    detail::fail<ValueError>("device_id must be within [0, {}), got {}", count(), id);
  }
}

Device Device::current() {
  const auto context = Context::current();
  return context ? context->device() : Device{0};
}

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  devices.reserve(count());
  for (int id = 0; id < count(); ++id) devices.emplace_back(id);
  return devices;
}

int Device::count() {
  // The number is fixed once the driver has started.
  static std::atomic<int> known{-1};
  int devices = known.load(std::memory_order_relaxed);
  if (devices < 0) {
    driver().cuDeviceGetCount(&devices);
    known = devices = std::min(devices, detail::kMostDevices);
  }
  return devices;
}

std::string Device::name() const {
  std::array<char, 256> text{};
  driver().cuDeviceGetName(text.data(), text.size() - 1, id_);
  return text.data();
}

Uuid Device::uuid() const {
  CUuuid uuid{};
  driver().cuDeviceGetUuid(&uuid, id_);
  return std::bit_cast<Uuid>(uuid);
}

std::string Device::pci_bus_id() const {
  std::array<char, 32> text{};
  driver().cuDeviceGetPCIBusId(text.data(), text.size() - 1, id_);
  return text.data();
}

ComputeCapability Device::compute_capability() const {
  return {properties().compute_capability_major(), properties().compute_capability_minor()};
}

std::string Device::arch() const {
  const ComputeCapability capability = compute_capability();
  return fmt::format("{}{}", capability.major, capability.minor);
}

MemoryUsage Device::memory_usage() const {
  MemoryUsage usage;
  detail::ContextScope{*detail::checked_primary_context(id_)}.cuda.cuMemGetInfo(&usage.free,
                                                                                &usage.total);
  return usage;
}

bool Device::can_access_peer(Device peer) const {
  int can = 1;
  if (peer != *this) driver().cuDeviceCanAccessPeer(&can, id_, peer.id_);
  return can != 0;
}

Context Device::context() const {
  return detail::Access::wrap<Context>(detail::checked_primary_context(id_));
}

Context Device::working_context() const {
  detail::ContextPointer green = detail::find_green_context(detail::current_context(driver()));
  return green && green->device == id_ ? detail::Access::wrap<Context>(std::move(green))
                                       : context();
}

void Device::set_current() const { context().set_current(); }

void Device::sync() const { context().sync(); }

}  // namespace cupola
