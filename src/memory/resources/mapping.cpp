#include "memory/resources/mapping.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {
namespace {

CUdeviceptr start_of(const Mapping& link) {
  return link.reservation->address + link.end - link.memory->size;
}

/// Null if `previous` has a next link already.
MappingPointer add_link(const std::shared_ptr<AddressReservation>& reservation,
                        const MappingPointer& previous, std::shared_ptr<PhysicalMemory> memory) {
  auto link = make_state<Mapping>();
  if (previous && previous->has_next.exchange(true)) return nullptr;
  link->reservation = reservation;
  link->previous = previous;
  link->end = (previous ? previous->end : 0) + memory->size;
  link->memory = std::move(memory);

  const Driver& cuda = driver();
  const PhysicalMemory& chunk = *link->memory;
  cuda.cuMemMap(start_of(*link), chunk.size, 0, *chunk.handle, 0);
  link->is_mapped = true;
  ++reservation->mapped_links;
  if (!chunk.access.empty()) {
    cuda.cuMemSetAccess(start_of(*link), chunk.size, chunk.access.data(), chunk.access.size());
  }
  return link;
}

}  // namespace

bool PhysicalMemory::free() {
  if (!handle) return true;
  const RelaxedCapture relaxed;
  driver().cuMemRelease(*handle);
  return true;
}

std::string PhysicalMemory::describe() const {
  return fmt::format("{} bytes of physical memory", size);
}

bool AddressReservation::free() {
  if (address == 0 || mapped_links > 0) return true;
  const RelaxedCapture relaxed;
  driver().cuMemAddressFree(address, size);
  return true;
}

std::string AddressReservation::describe() const {
  return fmt::format("the {} reserved bytes at {:#x}", size, address);
}

bool Mapping::free() {
  if (is_mapped) {
    const RelaxedCapture relaxed;
    if (last_use) driver().cuEventSynchronize(state_of(*last_use).handle);
    driver().cuMemUnmap(start_of(*this), memory->size);
    --reservation->mapped_links;
  }
  if (previous) previous->has_next = false;
  return true;
}

std::string Mapping::describe() const {
  return fmt::format("the {} mapped bytes at {:#x}", memory->size, start_of(*this));
}

std::vector<std::shared_ptr<PhysicalMemory>> Mapping::chunks() const {
  std::vector<std::shared_ptr<PhysicalMemory>> all;
  for (const Mapping* link = this; link; link = link->previous.get()) all.push_back(link->memory);
  std::ranges::reverse(all);
  return all;
}

MappingPointer map_chain(const std::shared_ptr<AddressReservation>& reservation,
                         const std::vector<std::shared_ptr<PhysicalMemory>>& chunks) {
  MappingPointer last;
  for (const auto& chunk : chunks) last = add_link(reservation, last, chunk);
  return last;
}

MappingPointer extend_chain(const MappingPointer& last, std::shared_ptr<PhysicalMemory> memory) {
  if (memory->size > last->reservation->size - last->end) return nullptr;
  return add_link(last->reservation, last, std::move(memory));
}

}  // namespace cupola::detail
