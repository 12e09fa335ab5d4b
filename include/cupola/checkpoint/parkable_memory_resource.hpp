#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <cupola/memory/fixed_memory_resource.hpp>

namespace cupola::detail {
class ParkingState;
}

namespace cupola::checkpoint {

/// What a `ParkableMemoryResource` holds, in bytes.
struct ParkingUsage {
  std::size_t allocated = 0;  ///< In allocations, each rounded up to 256 bytes.
  std::size_t scratch = 0;    ///< The part of those that parking drops.
  std::size_t device = 0;     ///< Taken from the GPU now, or again by `unpark`.
  std::size_t host = 0;       ///< Pinned, to park in.
};

/// An allocator, such as PyTorch's, that divides a resource's allocations further. It is asked with
/// none of the resource's locks held.
class Tenant {
 public:
  virtual ~Tenant() = default;

  /// Parking saves neither of these. They may lie outside the resource too.
  virtual std::vector<AddressRange> unused() = 0;
  virtual std::vector<AddressRange> scratch() = 0;
  /// False if the address is in none of its blocks.
  virtual bool mark_scratch(std::uintptr_t address, bool is_scratch) = 0;
};

/// Device memory that can move to the host and back at the speed of the bus, keeping its addresses.
///
/// Small allocations are packed together. Freed memory is kept for reuse until `trim` or `park`.
class ParkableMemoryResource final : public MemoryResource {
 public:
  explicit ParkableMemoryResource(Device device);
  ~ParkableMemoryResource() override;

  /// Waits for the device, copies the allocations out, and gives the GPU's memory back.
  ///
  /// Until `unpark`, allocating throws `StateError`, as does any use of a buffer through Cupola.
  /// Both may be repeated. If memory is short they throw `OutOfMemoryError` and lose nothing.
  void park();
  void unpark();
  bool is_parked() const noexcept;

  /// Has parking drop the allocation that starts at `address`. It comes back with any contents.
  void mark_scratch(std::uintptr_t address, bool is_scratch = true);
  /// Has it drop every allocation.
  void set_all_scratch(bool is_scratch);
  /// A resource keeps its first tenant.
  void set_tenant(std::shared_ptr<Tenant> tenant);
  std::shared_ptr<Tenant> tenant() const;

  /// Pins host memory now, which the first `park` would otherwise do; by default as much as the
  /// present allocations need. It is kept from one parking to the next.
  void reserve_host_memory(std::size_t bytes = 0);
  /// Gives back freed device memory and, unless parked, the host memory. Waits for the device.
  void trim();
  /// Gives back freed device memory alone, and waits only for the work that used it.
  void release_unused();
  ParkingUsage usage() const;

  Buffer allocate(std::size_t size, const Stream& stream) override;
  std::uintptr_t allocate_address(std::size_t size, const Stream& stream) override;
  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override;
  bool is_device_accessible() const override { return true; }
  bool is_host_accessible() const override { return false; }
  int device_id() const override;

 private:
  std::shared_ptr<detail::ParkingState> state_;
};

}  // namespace cupola::checkpoint
