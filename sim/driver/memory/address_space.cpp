#include "driver/memory/address_space.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <vector>

#include "driver/core/context.hpp"
#include "driver/core/settings.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kChargeStep = 512;
constexpr size_t kRememberedFrees = 1024;

struct FreedRange {
  uint64_t address;
  uint64_t size;
};

struct AddressSpace {
  std::map<uint64_t, AllocationPtr> allocations;
  std::deque<FreedRange> recently_freed;  // Only to explain a bad address.
  uint64_t last_id = 0;
};

AddressSpace& address_space() { return immortal<AddressSpace>(); }

std::string name_of(const Allocation& allocation) {
  const char* noun = allocation.origin == Origin::kGlobal ? "global variable" : "allocation";
  return fmt::format("the {}-byte {} at {:#x}", allocation.size, noun, allocation.address);
}

std::string describe_inside(const Allocation& allocation, uint64_t address) {
  const std::string place =
      fmt::format("{} bytes into {}", address - allocation.address, name_of(allocation));
  return allocation.storage ? place : place + ", which its graph has freed or not yet allocated";
}

}  // namespace

AllocationPtr reserve_allocation(Allocation description) {
  auto allocation = std::make_shared<Allocation>(std::move(description));
  if (allocation->address == 0) {
    allocation->address = allocation->placement == Placement::kDevice
                              ? reserve_device_addresses(allocation->size)
                              : reserve_host_addresses(allocation->size);
  }
  allocation->id = ++address_space().last_id;
  address_space().allocations[allocation->address] = allocation;
  return allocation;
}

void give_storage(Allocation& allocation) {
  if (allocation.pool && allocation.pool->file) return give_shared_storage(allocation);
  allocation.storage = allocation.placement == Placement::kDevice
                           ? make_device_storage(allocation.size)
                           : map_host_storage(allocation.address, allocation.size);
  // The host writes its own memory unseen, and a variable starts with a value.
  if (settings().checks && allocation.placement == Placement::kDevice &&
      allocation.origin != Origin::kGlobal) {
    const Storage flags = make_device_storage(round_up(allocation.size, 4) / 4);
    allocation.written = {flags, reinterpret_cast<uint8_t*>(flags.get())};
  }
}

void note_written(Allocation& allocation, uint64_t address, uint64_t size) {
  if (size >= allocation.size) allocation.written.reset();
  if (!allocation.written) return;
  const uint64_t offset = address - allocation.address;
  for (uint64_t word = offset / 4; word * 4 < offset + size; ++word) {
    std::atomic_ref{allocation.written.get()[word]}.store(ptx::kWritten, std::memory_order_relaxed);
  }
}

AllocationPtr allocate(Allocation description) {
  const bool charged = description.placement == Placement::kDevice && !description.pool;
  if (charged) make_room(*description.device, description.size);
  auto allocation = reserve_allocation(std::move(description));
  try {
    give_storage(*allocation);
  } catch (const std::bad_alloc&) {
    free_allocation(allocation);
    throw;
  }
  if (charged) {
    Device& device = *allocation->device;
    allocation->charge = std::min(round_up(allocation->size, kChargeStep), device.free_memory());
    device.used_memory += allocation->charge;
    device.publish();
  }
  return allocation;
}

void free_allocation(const AllocationPtr& allocation) {
  AddressSpace& space = address_space();
  const auto entry = space.allocations.find(allocation->address);
  if (entry == space.allocations.end() || entry->second != allocation) return;
  if (allocation->charge != 0) {
    allocation->device->used_memory -= allocation->charge;
    allocation->device->publish();
  }
  allocation->storage.reset();
  allocation->written.reset();
  allocation->uses.clear();
  if (allocation->origin != Origin::kRegistered) {
    if (space.recently_freed.size() == kRememberedFrees) space.recently_freed.pop_front();
    space.recently_freed.push_back({allocation->address, allocation->size});
  }
  space.allocations.erase(entry);
}

void free_allocations_of(const Context& context) {
  std::vector<AllocationPtr> owned;
  for (const auto& [address, allocation] : address_space().allocations) {
    if (allocation->context == &context) owned.push_back(allocation);
  }
  for (const auto& allocation : owned) free_allocation(allocation);
}

AllocationPtr find_allocation(uint64_t address) {
  const auto& allocations = address_space().allocations;
  const auto above = allocations.upper_bound(address);
  if (above == allocations.begin()) return nullptr;
  const AllocationPtr& below = std::prev(above)->second;
  return address < below->end() ? below : nullptr;
}

bool overlaps_allocation(uint64_t address, uint64_t size) {
  const auto& allocations = address_space().allocations;
  const auto above = allocations.lower_bound(address + size);
  return above != allocations.begin() && std::prev(above)->second->end() > address;
}

uint64_t reach_of(const Allocation& allocation, uint64_t wanted) {
  if (allocation.origin != Origin::kMapped) return allocation.end();
  uint64_t reach = allocation.address;
  while (reach < wanted) {
    const auto next = find_allocation(reach);
    if (!next || next->mapping.granted.empty()) break;
    reach = next->end();
  }
  return reach;
}

AllocationPtr allocation_to_free(uint64_t address) {
  auto allocation = find_allocation(address);
  if (!allocation || allocation->address != address) {
    refuse(CUDA_ERROR_INVALID_VALUE, "cannot free {:#x}: it is {}", address,
           describe_address(address));
  }
  require(!allocation->released, "{} has already been freed", name_of(*allocation));
  return allocation;
}

std::string describe_address(uint64_t address) {
  if (const auto allocation = find_allocation(address)) {
    return describe_inside(*allocation, address);
  }
  const AddressSpace& space = address_space();
  for (const FreedRange& freed : space.recently_freed) {
    if (address - freed.address < freed.size) {
      return fmt::format("{} bytes into the {}-byte allocation at {:#x}, which has been freed",
                         address - freed.address, freed.size, freed.address);
    }
  }
  if (address < 4096) return "a null pointer, or close to one";
  if (!is_driver_address(address) && is_mapped_on_host(address, 1)) {
    return "in pageable host memory, which the device cannot reach";
  }
  if (space.allocations.empty()) return "in no allocation: there are none";

  const auto next = space.allocations.upper_bound(address);
  const Allocation* above = next != space.allocations.end() ? next->second.get() : nullptr;
  const Allocation* below =
      next != space.allocations.begin() ? std::prev(next)->second.get() : nullptr;
  if (above == nullptr || (below != nullptr && address - below->end() < above->address - address)) {
    return fmt::format("{} bytes past the end of {}", address - below->end(), name_of(*below));
  }
  return fmt::format("{} bytes before {}", above->address - address, name_of(*above));
}

bool is_accessible(const Allocation& allocation, const Context& context) {
  const CUdevice device = context.device->ordinal;
  if (allocation.pool) return allocation.pool->access(device) != CU_MEM_ACCESS_FLAGS_PROT_NONE;
  if (allocation.origin == Origin::kMapped) return allocation.mapping.access(device) != 0;
  if (allocation.placement != Placement::kDevice) return true;
  if (allocation.context == nullptr) {
    return allocation.device == context.device || allocation.peers.contains(device);
  }
  return allocation.device == context.device || context.peers.contains(allocation.context->id);
}

long count_program_allocations() {
  return std::ranges::count_if(address_space().allocations, [](const auto& entry) {
    const Allocation& allocation = *entry.second;
    return !allocation.released && allocation.origin != Origin::kGlobal &&
           allocation.origin != Origin::kKernelHeap;
  });
}

}  // namespace cupola::sim
