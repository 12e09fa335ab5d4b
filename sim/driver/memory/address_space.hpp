// Every range of memory that the driver knows, by address.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "driver/execution/order.hpp"
#include "driver/memory/storage.hpp"

namespace cupola::sim {

struct Context;
struct Device;
struct Physical;
struct Pool;

enum class Placement { kDevice, kHost, kManaged };

/// Who made an allocation, which decides who may free it.
enum class Origin { kAlloc, kRegistered, kPool, kGraph, kGlobal, kKernelHeap, kMapped, kArray };

/// What cuMemMap and cuMemSetAccess have said of an allocation.
struct Mapping {
  std::shared_ptr<Physical> physical;
  uint64_t reserved_address = 0;
  uint64_t reserved_size = 0;
  std::map<CUdevice, CUmemAccess_flags> granted;  ///< The host is CU_DEVICE_CPU.

  CUmemAccess_flags access(CUdevice device) const {
    const auto found = granted.find(device);
    return found != granted.end() ? found->second : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  }
};

/// What has been said of some pages of managed memory.
struct Advice {
  bool read_mostly = false;
  CUmemLocation preferred{};
  CUmemLocation prefetched{};
  std::set<CUdevice> accessed_by;
};

struct Allocation {
  Placement placement = Placement::kDevice;
  Origin origin = Origin::kAlloc;
  uint64_t size = 0;
  Device* device = nullptr;
  /// Its owner; null for pool and graph memory, which outlives contexts.
  const Context* context = nullptr;
  std::shared_ptr<Pool> pool;
  std::set<CUdevice> peers;  ///< Other devices that may use graph memory.
  unsigned flags = 0;        ///< As given to cuMemHostAlloc or cuMemHostRegister.
  Mapping mapping;
  std::map<uint64_t, Advice> advice;  ///< By the address where each run of pages begins.
  uint64_t file_offset = 0;           ///< Its place in the file of a shared pool.

  uint64_t address = 0;
  uint64_t id = 0;
  uint64_t charge = 0;  ///< What it takes of the device's memory, outside a pool.
  Storage storage;      ///< Null while graph memory is not allocated.
  /// For each 4 bytes, whether they have been written; null if all have, or if that is not
  /// followed.
  std::shared_ptr<uint8_t> written;
  std::string
      undefined_by;       ///< The kernel and the line that last updated unwritten words in place.
  std::vector<Use> uses;  ///< The last few.
  /// A free has been issued. Work ordered before that free may still use the memory.
  bool released = false;
  bool sync_memops = false;

  uint64_t end() const { return address + size; }
};

using AllocationPtr = std::shared_ptr<Allocation>;

/// Enters an allocation, giving it an address unless it has one, but no storage.
AllocationPtr reserve_allocation(Allocation description);
void give_storage(Allocation& allocation);
void note_written(Allocation& allocation, uint64_t address, uint64_t size);
/// Both of those; unless a pool pays, it also takes the memory from the device.
AllocationPtr allocate(Allocation description);
/// Does nothing the second time.
void free_allocation(const AllocationPtr& allocation);
void free_allocations_of(const Context& context);

/// The allocation that contains `address`, or null.
AllocationPtr find_allocation(uint64_t address);
bool overlaps_allocation(uint64_t address, uint64_t size);
/// Where a copy or a fill that starts in it must end: usable mappings run on into their neighbours.
uint64_t reach_of(const Allocation& allocation, uint64_t wanted);
/// The allocation that starts at `address`; refuses any other address, and a second free.
AllocationPtr allocation_to_free(uint64_t address);
/// Places `address` for a message: "4 bytes past the end of the 400-byte allocation at 0x7000".
std::string describe_address(uint64_t address);

/// Whether kernels of `context` may use it.
bool is_accessible(const Allocation& allocation, const Context& context);

long count_program_allocations();

}  // namespace cupola::sim
