// Finding devices: by index, UUID, bus id, nearness and MIG parentage.

#include <cupola/system/device.hpp>

#include <algorithm>

#include <cupola/system/smi.hpp>
#include <cupola/system/snapshot.hpp>

#include "core/failure.hpp"
#include "system/asking.hpp"

namespace cupola::system {
namespace {

using detail::nvml;

/// These functions give the count only when asked for nothing else, and refuse an empty array.
template <class Function, class... Inputs>
std::optional<std::vector<Device>> ask_devices(const Function& function, Inputs... inputs) {
  unsigned count = 0;
  if (!function.ask(inputs..., &count, nullptr)) return std::nullopt;
  std::vector<nvmlDevice_t> handles(count);
  if (count > 0) function(inputs..., &count, handles.data());

  std::vector<Device> devices;
  for (nvmlDevice_t handle : handles) {
    if (handle) devices.push_back(Device::borrow(handle));
  }
  return devices;
}

int index_of_gpu(const std::string& name) {
  constexpr std::size_t kLongestIndex = 3;  // More digits are a serial number or start a UUID.
  if (!name.empty() && name.find_first_not_of("0123456789") == name.npos) {
    if (name.size() <= kLongestIndex) {
      if (std::stoi(name) < Device::count()) return std::stoi(name);
      throw NotFoundError(
          fmt::format("there is no GPU {}, as the count is {}", name, Device::count()),
          {ErrorDomain::Nvml, NVML_ERROR_NOT_FOUND});
    }
    for (const DeviceSnapshot& gpu : snapshot({{{Query::serial}}, {}, false}).devices) {
      if (gpu.serial == name) return *gpu.index;
    }
  }
  const Device device =
      name.find(':') != name.npos ? Device::from_pci_bus_id(name) : Device::from_uuid(name);
  return (device.is_mig_device() ? device.mig_parent() : device).index().value();
}

}  // namespace

Device::Device(int index) {
  const auto& find = nvml().nvmlDeviceGetHandleByIndex_v2;
  if (const nvmlReturn_t status = find.attempt(index, &handle_); status != NVML_SUCCESS) {
    find.check(status, status == NVML_ERROR_INVALID_ARGUMENT
                           ? fmt::format("there is no GPU {}, as the count is {}", index, count())
                           : fmt::format("GPU {}", index));
  }
}

// NVML's own look-up takes one spelling only, and no prefix.
Device Device::from_uuid(std::string_view uuid) {
  std::vector<Device> matches;
  std::exception_ptr unreadable;
  const auto consider = [&](Device device) {
    if (device.parsed_uuid().starts_with(uuid)) matches.push_back(device);
  };
  for (int index = 0, end = count(); index < end; ++index) {
    try {
      const Device gpu{index};
      consider(gpu);
      for (const Device instance : gpu.mig_devices()) consider(instance);
    } catch (const NvmlError& error) {
      if (!error.is_denial()) unreadable = std::current_exception();
    }
  }
  if (matches.size() == 1) return matches.front();
  if (matches.size() > 1) {
    throw InvalidArgumentError(
        fmt::format("{} devices have a UUID that starts with '{}'", matches.size(), uuid),
        {ErrorDomain::Nvml, NVML_ERROR_INVALID_ARGUMENT});
  }
  if (unreadable) std::rethrow_exception(unreadable);  // It may be the one.
  throw NotFoundError(fmt::format("no device has the UUID '{}'", uuid),
                      {ErrorDomain::Nvml, NVML_ERROR_NOT_FOUND});
}

Device Device::from_pci_bus_id(const std::string& bus_id) {
  const auto& find = nvml().nvmlDeviceGetHandleByPciBusId_v2;
  nvmlDevice_t handle = nullptr;
  find.check(find.attempt(bus_id.c_str(), &handle), fmt::format("the GPU at '{}'", bus_id));
  return Device{handle};
}

int Device::count() {
  unsigned count = 0;
  nvml().nvmlDeviceGetCount_v2(&count);
  return static_cast<int>(count);
}

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (int index = 0, end = count(); index < end; ++index) {
    try {
      devices.emplace_back(index);
    } catch (const NvmlError& error) {
      if (!error.is_denial()) throw;
    }
  }
  return devices;
}

std::vector<int> select_gpus(std::string_view names) {
  std::vector<int> indices;
  for (const std::string& name : split_list(names)) {
    const int index = index_of_gpu(name);
    if (std::ranges::count(indices, index) == 0) indices.push_back(index);
  }
  return indices;
}

std::optional<std::vector<Device>> Device::near_cpu(unsigned cpu) {
  return ask_devices(nvml().nvmlSystemGetTopologyGpuSet, cpu);
}

std::optional<std::vector<Device>> Device::nearest_gpus(GpuTopologyLevel level) const {
  return ask_devices(nvml().nvmlDeviceGetTopologyNearestGpus, handle_,
                     static_cast<nvmlGpuTopologyLevel_t>(level));
}

Uuid Device::parsed_uuid() const {
  const auto text = uuid();
  if (!text) detail::throw_nvml_error(NVML_ERROR_NOT_SUPPORTED, "nvmlDeviceGetUUID");
  return Uuid::parse(*text);
}

bool Device::is_mig_device() const {
  return detail::ask_value(nvml().nvmlDeviceIsMigDeviceHandle, handle_).value_or(0) != 0;
}

std::optional<unsigned> Device::max_mig_devices() const {
  return detail::ask_value(nvml().nvmlDeviceGetMaxMigDeviceCount, handle_);
}

Device Device::mig_device(unsigned index) const {
  nvmlDevice_t instance = nullptr;
  nvml().nvmlDeviceGetMigDeviceHandleByIndex(handle_, index, &instance);
  return Device{instance};
}

std::vector<Device> Device::mig_devices() const {
  const auto& find = nvml().nvmlDeviceGetMigDeviceHandleByIndex;
  std::vector<Device> instances;
  for (unsigned slot = 0, end = max_mig_devices().value_or(0); slot < end; ++slot) {
    nvmlDevice_t instance = nullptr;
    const nvmlReturn_t status = find.attempt(handle_, slot, &instance);
    if (status != NVML_ERROR_NOT_FOUND && find.is_supported(status)) {
      instances.push_back(Device{instance});
    }
  }
  return instances;
}

std::optional<unsigned> Device::gpu_instance_id() const {
  if (!is_mig_device()) return std::nullopt;
  return detail::ask_value(nvml().nvmlDeviceGetGpuInstanceId, handle_);
}

std::optional<unsigned> Device::compute_instance_id() const {
  if (!is_mig_device()) return std::nullopt;
  return detail::ask_value(nvml().nvmlDeviceGetComputeInstanceId, handle_);
}

Device Device::mig_parent() const {
  nvmlDevice_t parent = nullptr;
  nvml().nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle_, &parent);
  return Device{parent};
}

}  // namespace cupola::system
