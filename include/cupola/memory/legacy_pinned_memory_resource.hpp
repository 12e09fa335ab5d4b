#pragma once

#include <cupola/memory/memory_resource.hpp>

namespace cupola {

/// Page-locked host memory that every device can reach. It is usable at once, and freeing it waits
/// for the device.
class LegacyPinnedMemoryResource : public MemoryResource {
 public:
  std::uintptr_t allocate_address(std::size_t size, const Stream& stream) override;
  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override;
  bool is_device_accessible() const override { return true; }
  bool is_host_accessible() const override { return true; }
  int device_id() const override { return -1; }
};

}  // namespace cupola
