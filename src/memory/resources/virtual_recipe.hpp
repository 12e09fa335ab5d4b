#pragma once

#include <cupola/memory/virtual_memory_resource.hpp>

#include "memory/resources/mapping.hpp"

namespace cupola::detail {

/// A `VirtualMemoryResource`'s options, checked and put in the driver's terms.
class VirtualRecipe {
 public:
  VirtualRecipe(Device device, const VirtualMemoryResourceOptions& options);

  /// Up to the granularity.
  std::size_t round_up(std::size_t size) const;
  /// Whether the two could be parts of one buffer.
  bool makes_same_memory_as(const VirtualRecipe& other) const;

  std::shared_ptr<PhysicalMemory> create(std::size_t size) const;
  std::shared_ptr<PhysicalMemory> import(const VirtualMemoryFdBufferDescriptor::Chunk& chunk) const;
  std::shared_ptr<PhysicalMemory> import(VirtualMemoryFabricBufferDescriptor::Chunk chunk) const;

  std::shared_ptr<AddressReservation> reserve(std::size_t size) const;
  /// With room to grow, if that can be had.
  std::shared_ptr<AddressReservation> reserve_at_least(std::size_t size) const;

 private:
  std::shared_ptr<PhysicalMemory> import(void* shareable, std::size_t size,
                                         std::string_view failure) const;
  bool is_on_device() const { return properties_.location.type == CU_MEM_LOCATION_TYPE_DEVICE; }

  Device device_;
  CUmemAllocationProp properties_{};
  CUmemAllocationGranularity_flags granularity_;
  std::vector<CUmemAccessDesc> access_;
  CUdeviceptr hint_;
  std::size_t alignment_;
};

}  // namespace cupola::detail
