#pragma once

#include <cstdint>

#include <cupola/memory/memory_resource.hpp>

namespace cupola {

/// Memory that a captured graph allocates each time it runs. Allocating adds a node to the capture,
/// and dropping the buffer before the capture ends adds the node that frees it.
class GraphMemoryResource : public MemoryResource {
 public:
  enum class Attribute { UsedCurrent, UsedHigh, ReservedCurrent, ReservedHigh };

  explicit GraphMemoryResource(Device device) : device_(device) {}

  /// In bytes, for all the device's graphs together.
  std::uint64_t attribute(Attribute which) const;
  /// A high-water mark can only be set to 0, which resets it.
  void set_attribute(Attribute which, std::uint64_t value) const;
  /// Gives back what no graph is using.
  void trim() const;

  std::uintptr_t allocate_address(std::size_t size, const Stream& stream) override;
  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override;
  bool is_device_accessible() const override { return true; }
  bool is_host_accessible() const override { return false; }
  int device_id() const override { return device_.id(); }
  bool is_capturable() const override { return true; }

 private:
  Device device_;
};

}  // namespace cupola
