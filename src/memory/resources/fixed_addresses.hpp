#pragma once

#include <map>
#include <mutex>

#include <cupola/memory/fixed_memory_resource.hpp>

#include "device/context_state.hpp"

namespace cupola::detail {

/// A reservation at a chosen address, and the memory that is mapped into it.
class FixedAddresses final : public Releasable {
 public:
  /// Above executables and their heaps, and below shared libraries, however those are randomised.
  static constexpr AddressRange kSpace{std::uintptr_t{0x66} << 40, std::size_t{8} << 40};
  static constexpr std::size_t kAlignment = std::size_t{1} << 30;
  static constexpr std::size_t kGranule = std::size_t{2} << 20;

  /// Null if any of the addresses are taken.
  static std::shared_ptr<FixedAddresses> reserve(Device device, AddressRange range);

  FixedAddresses(ContextPointer owner, AddressRange reserved)
      : context(std::move(owner)), range(reserved), next_(reserved.address) {}
  bool free() override;
  std::string describe() const override { return "memory at fixed addresses"; }

  /// In whole granules.
  void map(AddressRange part);
  /// After all that has been mapped so far.
  std::uintptr_t map_next(std::size_t size);
  void unmap(std::uintptr_t address);

  const ContextPointer context;
  const AddressRange range;

 private:
  std::mutex mutex_;
  std::map<std::uintptr_t, std::size_t> mapped_;
  std::uintptr_t next_;
};

}  // namespace cupola::detail
