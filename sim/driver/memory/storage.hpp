#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cupola::sim {

/// The host memory behind an allocation. Running work shares it, so a free cannot pull it away.
using Storage = std::shared_ptr<std::byte>;

constexpr uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

/// Refuses more memory than the host has.
void check_host_has(uint64_t size);

/// Addresses are handed out once, with a gap after each range. No host pointer reaches the ones for
/// devices; the ones for the host fault until `map_host_storage`, and again after it is dropped.
uint64_t reserve_device_addresses(uint64_t size);
uint64_t reserve_host_addresses(uint64_t size);
/// Addresses that host pages can later be mapped over. They fault until then, and may be handed out
/// again once the result is dropped, which needs the driver's lock.
Storage reserve_mappable_addresses(uint64_t size, uint64_t hint = 0);
/// Whether `address` is in the ranges that those three draw from.
bool is_driver_address(uint64_t address);

Storage make_device_storage(uint64_t size);
Storage map_host_storage(uint64_t address, uint64_t size);

/// Whether the process has memory mapped at all of these addresses.
bool is_mapped_on_host(uint64_t address, uint64_t size);

}  // namespace cupola::sim
