#pragma once

#include <memory>

#include <cupola/memory/buffer.hpp>

namespace cupola {

namespace detail {
class FixedAddresses;
}

struct AddressRange {
  std::uintptr_t address;
  std::size_t size;
};

/// Device memory at addresses that another process can have too, since they lie far from all that
/// the kernel and the driver hand out. A graph whose memory it is can be exported.
///
/// Each allocation takes whole granules of 2 MiB, so it suits another allocator's segments.
class FixedMemoryResource final : public MemoryResource {
 public:
  explicit FixedMemoryResource(Device device);
  ~FixedMemoryResource() override;

  /// All that it could ever allocate.
  AddressRange addresses() const;

  std::uintptr_t allocate_address(std::size_t size, const Stream& stream) override;
  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override;
  bool is_device_accessible() const override { return true; }
  bool is_host_accessible() const override { return false; }
  int device_id() const override;

 private:
  std::shared_ptr<detail::FixedAddresses> addresses_;
};

}  // namespace cupola
