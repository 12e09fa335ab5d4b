#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include <cupola/device/event.hpp>

#include "api/driver.hpp"
#include "core/release.hpp"

/// The driver's three parts of virtual memory, each given back by its last reference.
namespace cupola::detail {

struct PhysicalMemory final : Releasable {
  bool free() override;
  std::string describe() const override;

  std::optional<CUmemGenericAllocationHandle> handle;
  std::size_t size = 0;
  /// What each mapping of it is given.
  std::vector<CUmemAccessDesc> access;
  /// From its import or its first export.
  Owner mark_of_sharing;
  std::once_flag is_marked;
};

struct AddressReservation final : Releasable {
  bool free() override;
  std::string describe() const override;

  CUdeviceptr address = 0;
  std::size_t size = 0;
  /// One that could not be unmapped leaves the addresses leaked.
  std::atomic<int> mapped_links{0};
};

/// One link of a chain that fills a reservation from its start. A buffer holds its last link, so
/// one that has grown in place shares the first links with the one that it grew from.
struct Mapping final : Releasable {
  bool free() override;
  std::string describe() const override;

  /// The memory of the chain up to here, in order.
  std::vector<std::shared_ptr<PhysicalMemory>> chunks() const;

  std::shared_ptr<AddressReservation> reservation;
  std::shared_ptr<Mapping> previous;
  std::shared_ptr<PhysicalMemory> memory;
  /// Its end's distance from the start of the reservation.
  std::size_t end = 0;
  bool is_mapped = false;
  /// Whether the addresses after it are in use.
  std::atomic<bool> has_next{false};
  /// The end of the work of the buffer that ended here. Unmapping by itself waits for nothing.
  std::optional<Event> last_use;
};

using MappingPointer = std::shared_ptr<Mapping>;

/// Maps `chunks`, of which there is at least one, from the start of the reservation.
MappingPointer map_chain(const std::shared_ptr<AddressReservation>& reservation,
                         const std::vector<std::shared_ptr<PhysicalMemory>>& chunks);
/// Null if the addresses after `last` are not reserved, or are in use.
MappingPointer extend_chain(const MappingPointer& last, std::shared_ptr<PhysicalMemory> memory);

}  // namespace cupola::detail
