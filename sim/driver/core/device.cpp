#include "driver/core/device.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "driver/core/call.hpp"
#include "driver/core/settings.hpp"
#include "machine/machine.hpp"
#include "machine/usage.hpp"

namespace cupola::sim {
namespace {

std::vector<Device>& devices() { return immortal<std::vector<Device>>(); }

/// The board that an index, or an unambiguous start of a UUID, names.
std::optional<int> find_board(std::string_view name) {
  while (name.starts_with(' ')) name.remove_prefix(1);
  if (!name.starts_with("GPU-")) {
    int index = -1;
    std::from_chars(name.begin(), name.end(), index);
    return index >= 0 && index < settings().devices ? std::optional(index) : std::nullopt;
  }
  std::optional<int> match;
  for (int board = 0; board < settings().devices; ++board) {
    if (!board_uuid_text(board).starts_with(name)) continue;
    if (match) return {};
    match = board;
  }
  return match;
}

std::vector<int> visible_boards() {
  std::vector<int> boards;
  const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
  if (setting == nullptr) {
    for (int board = 0; board < settings().devices; ++board) boards.push_back(board);
    return boards;
  }
  // The list ends silently at the first name that is not a device's.
  for (std::string_view rest = setting; !rest.empty();) {
    const size_t length = std::min(rest.find(','), rest.size());
    const auto board = find_board(rest.substr(0, length));
    if (!board) break;
    if (std::ranges::count(boards, *board) > 0) {
      refuse(CUDA_ERROR_INVALID_DEVICE, "CUDA_VISIBLE_DEVICES names device {} twice", *board);
    }
    boards.push_back(*board);
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return boards;
}

void copy_text(char* buffer, int capacity, const std::string& text) {
  require(buffer != nullptr && capacity > 0, "the buffer is null or empty");
  std::snprintf(buffer, static_cast<size_t>(capacity), "%s", text.c_str());
}

}  // namespace

int Device::pci_bus() const { return board_pci_bus(board); }

void Device::publish() const {
  publish_usage(board,
                contexts > 0 && !is_checkpointed ? std::optional(used_memory) : std::nullopt);
}

void create_devices() {
  for (const int board : visible_boards()) {
    devices().push_back(
        {.ordinal = device_count(), .board = board, .total_memory = settings().memory});
  }
  if (devices().empty()) {
    refuse(CUDA_ERROR_NO_DEVICE, "CUPOLA_SIM_DEVICES and CUDA_VISIBLE_DEVICES leave no device");
  }
}

int device_count() { return static_cast<int>(devices().size()); }

Device& get_device(CUdevice ordinal) {
  if (ordinal < 0 || ordinal >= device_count()) {
    refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device {}: the count is {}", ordinal,
           device_count());
  }
  return devices()[ordinal];
}

extern "C" {

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] { deref(count) = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] { deref(device) = get_device(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return call(__func__, [&] {
    get_device(device);
    copy_text(name, capacity, kBoardName);
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return call(__func__,
              [&] { deref(uuid) = std::bit_cast<CUuuid>(board_uuid(get_device(device).board)); });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return call(__func__, [&] { deref(bytes) = get_device(device).total_memory; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, [&] {
    const auto answer = device_attribute(get_device(device), attribute);
    require(answer.has_value(), "there is no device attribute {}", static_cast<int>(attribute));
    deref(value) = *answer;
  });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  return call(__func__, [&] {
    get_device(device);
    deref(major) = hardware::kComputeCapability / 10;
    deref(minor) = hardware::kComputeCapability % 10;
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int capacity, CUdevice device) {
  return call(__func__, [&] {
    copy_text(id, capacity, fmt::format("0000:{:02X}:00.0", get_device(device).pci_bus()));
  });
}

CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* id) {
  return call(__func__, [&] {
    const std::string_view text = &deref(id);
    const char* format = std::ranges::count(text, ':') == 2 ? "%x:%x:%x" : "%2$x:%3$x";
    unsigned domain = 0;
    unsigned bus = 0;
    unsigned slot = 0;
    require(std::sscanf(id, format, &domain, &bus, &slot) >= 2, "'{}' is not a PCI bus id", text);
    const auto found = std::ranges::find(devices(), static_cast<int>(bus), &Device::pci_bus);
    if (domain != 0 || slot != 0 || found == devices().end()) {
      refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device at {}", text);
    }
    deref(device) = found->ordinal;
  });
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  return call(__func__, [&] { deref(can_access) = &get_device(device) != &get_device(peer); });
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice source,
                                 CUdevice destination) {
  return call(__func__, [&] {
    if (&get_device(source) == &get_device(destination)) {
      refuse(CUDA_ERROR_INVALID_DEVICE, "device {} is not its own peer", source);
    }
    switch (attribute) {
      case CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED:
      case CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED: deref(value) = 1; return;
      case CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK:
      case CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED:
      case CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED: deref(value) = 0; return;
    }
    refuse(CUDA_ERROR_INVALID_VALUE, "there is no peer attribute {}", static_cast<int>(attribute));
  });
}

}  // extern "C"
}  // namespace cupola::sim
