// Addresses and physical memory that a program joins for itself.
//
// Physical memory is an anonymous file, and each reservation has a window of host addresses into
// which the files are mapped. So two mappings can share memory, and a copy can span neighbours.
// The reserved addresses themselves get the file only where the host has been given access.

#include <sys/mman.h>

#include <bit>
#include <span>

#include "driver/core/settings.hpp"
#include "driver/memory/address_space.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {

/// It takes a device's memory for as long as a handle or a mapping holds it.
struct Physical {
  Physical(std::shared_ptr<SharedFile> shared, const CUmemAllocationProp& described, bool is_own)
      : file(std::move(shared)),
        properties(described),
        device(file->device()),
        charge(is_own && device != nullptr ? size() : 0) {
    if (charge == 0) return;
    device->used_memory += charge;
    device->publish();
  }
  Physical(const Physical&) = delete;
  ~Physical() {
    if (charge == 0) return;
    device->used_memory -= charge;
    device->publish();
  }

  uint64_t size() const { return file->label().size; }

  std::shared_ptr<SharedFile> file;
  CUmemAllocationProp properties;
  Device* device;  ///< Null for the host's memory.
  uint64_t charge;
  CUmemGenericAllocationHandle handle = next_handle();
  unsigned references = 0;  ///< To the handle.
};

namespace {

constexpr uint64_t kGranularity = uint64_t{2} << 20;
constexpr uint64_t kLargestReservation = uint64_t{1} << 44;

struct Reservation {
  uint64_t size;
  Storage addresses;
  Storage window;
};

struct VirtualMemory {
  std::map<uint64_t, Reservation> reservations;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> physical;
};

VirtualMemory& virtual_memory() { return immortal<VirtualMemory>(); }

void check_granules(const char* what, uint64_t bytes) {
  require(bytes > 0 && bytes % kGranularity == 0,
          "the {} {:#x} is not a positive multiple of {:#x}", what, bytes, kGranularity);
}

/// A device's ordinal, or CU_DEVICE_CPU.
CUdevice accessor_of(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return get_device(location.id).ordinal;
  require(
      location.type == CU_MEM_LOCATION_TYPE_HOST || location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA,
      "memory cannot be at a location of type {}", static_cast<int>(location.type));
  return CU_DEVICE_CPU;
}

/// Null for the host.
Device* device_for(const CUmemAllocationProp& properties) {
  require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED, "the type of memory is not PINNED");
  const CUmemLocation& location = properties.location;
  if (location.type == CU_MEM_LOCATION_TYPE_HOST)
    require_release(13000, "memory of no one NUMA node");
  require(location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA || location.id == 0,
          "there is no NUMA node {}", location.id);
  return accessor_of(location) != CU_DEVICE_CPU ? &get_device(location.id) : nullptr;
}

void check_handle_types(const CUmemAllocationProp& properties) {
  const unsigned types = properties.requestedHandleTypes;
  require(types == 0 || properties.location.type != CU_MEM_LOCATION_TYPE_HOST,
          "host memory can be shared only if it is of one NUMA node");
  if ((types & CU_MEM_HANDLE_TYPE_FABRIC) != 0 && !settings().has_imex) {
    refuse(CUDA_ERROR_NOT_PERMITTED, "fabric handles need an IMEX channel, and there is none");
  }
  require_flags(types, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | CU_MEM_HANDLE_TYPE_FABRIC);
}

std::shared_ptr<Physical> physical_memory(CUmemGenericAllocationHandle handle) {
  const auto found = virtual_memory().physical.find(handle);
  require(found != virtual_memory().physical.end(), "{:#x} is no handle of physical memory",
          handle);
  return found->second;
}

CUmemGenericAllocationHandle retain_physical(const std::shared_ptr<Physical>& memory) {
  virtual_memory().physical[memory->handle] = memory;
  ++memory->references;
  return memory->handle;
}

AllocationPtr mapping_at(uint64_t address) {
  auto allocation = find_allocation(address);
  require(allocation && allocation->origin == Origin::kMapped, "{:#x} is not mapped", address);
  return allocation;
}

/// The host's view of a range, which must lie in one reservation.
Storage window_at(uint64_t address, uint64_t size) {
  check_granules("address", address);
  check_granules("size", size);
  const auto& all = virtual_memory().reservations;
  const auto above = all.upper_bound(address);
  require(above != all.begin(), "{:#x} has not been reserved", address);
  const auto& [base, reservation] = *std::prev(above);
  require(size <= reservation.size && address - base <= reservation.size - size,
          "the {} bytes at {:#x} are not within one reservation", size, address);
  return {reservation.window, reservation.window.get() + (address - base)};
}

/// The mappings in a range, which must not cut through one.
std::vector<AllocationPtr> mappings_in(uint64_t address, uint64_t size) {
  window_at(address, size);
  std::vector<AllocationPtr> mappings;
  for (uint64_t next = address; next < address + size;) {
    const auto mapping = find_allocation(next);
    next += mapping ? mapping->size : kGranularity;
    if (!mapping) continue;
    require(mapping->address >= address && mapping->end() <= address + size,
            "the range holds only a part of the mapping at {:#x}", mapping->address);
    mappings.push_back(mapping);
  }
  return mappings;
}

void detach_from_file(void* pages, uint64_t size, int protection) {
  constexpr int kKind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(pages, size, protection, kKind, -1, 0) == MAP_FAILED) throw std::bad_alloc();
}

void grant_access(Allocation& allocation, CUdevice accessor, CUmemAccess_flags flags) {
  if (accessor == CU_DEVICE_CPU) {
    const int protection = flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE
                           : flags == CU_MEM_ACCESS_FLAGS_PROT_READ    ? PROT_READ
                                                                       : PROT_NONE;
    allocation.mapping.physical->file->map_over(reinterpret_cast<void*>(allocation.address),
                                                SharedFile::kBlock, allocation.size, protection);
  }
  allocation.mapping.granted[accessor] = flags;
  if (flags == CU_MEM_ACCESS_FLAGS_PROT_NONE) allocation.mapping.granted.erase(accessor);
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags option) {
  return call(__func__, [&] {
    device_for(deref(properties));
    require_flags(option, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    deref(granularity) = kGranularity;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    check_granules("size", size);
    require(std::popcount(alignment) <= 1, "the alignment {} is not a power of two", alignment);
    require_flags(flags, 0);
    alignment = std::max(alignment, kGranularity);
    if (std::max(size, alignment) > kLargestReservation) throw std::bad_alloc();
    // A gap on both sides keeps a copy from running on into another reservation's window.
    Reservation reservation{
        size,
        reserve_mappable_addresses(size + alignment + kGranularity,
                                   hint > kGranularity ? hint - kGranularity : 0),
        make_device_storage(size)};
    result = round_up(reinterpret_cast<uint64_t>(reservation.addresses.get()) + 1, alignment);
    virtual_memory().reservations[result] = std::move(reservation);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return call(__func__, [&] {
    auto& all = virtual_memory().reservations;
    const auto found = all.find(address);
    require(found != all.end() && found->second.size == size,
            "no reservation of {} bytes starts at {:#x}", size, address);
    require(!overlaps_allocation(address, size), "the reservation still has memory mapped");
    all.erase(found);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return call(__func__, [&] {
    CUmemGenericAllocationHandle& result = deref(handle);
    Device* device = device_for(deref(properties));
    check_handle_types(*properties);
    check_granules("size", size);
    require_flags(flags, 0);
    if (device != nullptr) {
      make_room(*device, size);
    } else {
      check_host_has(size);
    }
    result = retain_physical(std::make_shared<Physical>(
        SharedFile::create(SharedFile::Kind::kMemory, device, size), *properties, true));
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call(__func__, [&] {
    if (--physical_memory(handle)->references == 0) virtual_memory().physical.erase(handle);
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return call(__func__, [&] {
    CUmemGenericAllocationHandle& result = deref(handle);
    result = retain_physical(mapping_at(reinterpret_cast<uint64_t>(address))->mapping.physical);
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  return call(__func__, [&] { deref(properties) = physical_memory(handle)->properties; });
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return call(__func__, [&] {
    const auto memory = physical_memory(handle);
    require_flags(flags, 0);
    require((memory->properties.requestedHandleTypes & type) != 0,
            "the memory was imported, or was not created with that handle type");
    memory->file->export_handle(shareable, type);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  return call(__func__, [&] {
    CUmemGenericAllocationHandle& result = deref(handle);
    const auto file = SharedFile::import_handle(shareable, type, SharedFile::Kind::kMemory);
    // It gets no handle type: nothing promises that imported memory can be exported again.
    CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}};
    if (const Device* device = file->device()) {
      properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal};
    }
    result = retain_physical(std::make_shared<Physical>(file, properties, false));
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return call(__func__, [&] {
    const auto memory = physical_memory(handle);
    require_flags(flags, 0);
    if (offset != 0 || size != memory->size()) {
      refuse(CUDA_ERROR_NOT_SUPPORTED, "physical memory is mapped whole: this has {} bytes",
             memory->size());
    }
    Storage window = window_at(address, size);
    require(!overlaps_allocation(address, size), "memory is already mapped in that range");
    memory->file->map_over(window.get(), SharedFile::kBlock, size, PROT_READ | PROT_WRITE);
    const auto& [base, reservation] =
        *std::prev(virtual_memory().reservations.upper_bound(address));
    const bool on_device = memory->device != nullptr;
    reserve_allocation({.placement = on_device ? Placement::kDevice : Placement::kHost,
                        .origin = Origin::kMapped,
                        .size = size,
                        .device = on_device ? memory->device : &get_device(0),
                        .mapping = {memory, base, reservation.size},
                        .address = address,
                        .storage = std::move(window)});
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return call(__func__, [&] {
    for (const AllocationPtr& allocation : mappings_in(address, size)) {
      // The window stays usable, for work that the unmapping has overtaken.
      detach_from_file(allocation->storage.get(), allocation->size, PROT_READ | PROT_WRITE);
      detach_from_file(reinterpret_cast<void*>(allocation->address), allocation->size, PROT_NONE);
      allocation->mapping = {};
      free_allocation(allocation);
    }
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* grants,
                        size_t count) {
  return call(__func__, [&] {
    const auto mappings = mappings_in(address, size);
    uint64_t mapped = 0;
    for (const AllocationPtr& allocation : mappings) mapped += allocation->size;
    require(mapped == size, "only {} of the {} bytes at {:#x} are mapped", mapped, size, address);
    for (const auto& [location, flags] : std::span(&deref(grants), count)) {
      const CUdevice accessor = accessor_of(location);
      require_flags(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
      for (const AllocationPtr& allocation : mappings) {
        if (accessor == CU_DEVICE_CPU && allocation->placement == Placement::kDevice) {
          refuse(CUDA_ERROR_NOT_SUPPORTED, "the host cannot be given access to a device's memory");
        }
        require(accessor != CU_DEVICE_CPU ||
                    location.type == allocation->mapping.physical->properties.location.type,
                "the host can be given access only at the type of location that the memory has");
        grant_access(*allocation, accessor, flags);
      }
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  return call(__func__, [&] {
    deref(flags) = mapping_at(address)->mapping.access(accessor_of(deref(location)));
  });
}

}  // extern "C"
}  // namespace cupola::sim
