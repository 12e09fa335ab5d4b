#include <random>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "memory/resources/device_pages.hpp"
#include "memory/resources/fixed_addresses.hpp"

namespace cupola {
namespace detail {

std::shared_ptr<FixedAddresses> FixedAddresses::reserve(Device device, AddressRange range) {
  const ContextPointer context = primary_context(device.id());
  const ContextScope scope{*context};
  CUdeviceptr address = 0;
  scope.cuda.cuMemAddressReserve(&address, range.size, 0, range.address, 0);
  if (address == range.address) return make_state<FixedAddresses>(context, range);
  scope.cuda.cuMemAddressFree(address, range.size);  // The address is only a hint to the driver.
  return nullptr;
}

bool FixedAddresses::free() {
  const RelaxedCapture relaxed;
  const ContextScope scope{*context};
  for (const auto& [address, size] : mapped_) scope.cuda.cuMemUnmap(address, size);
  scope.cuda.cuMemAddressFree(range.address, range.size);
  return true;
}

void FixedAddresses::map(AddressRange part) {
  const RelaxedCapture relaxed;
  const ContextScope scope{*context};
  map_device_pages(context->device, part);
  const std::lock_guard lock{mutex_};
  mapped_.emplace(part.address, part.size);
}

std::uintptr_t FixedAddresses::map_next(std::size_t size) {
  std::unique_lock lock{mutex_};
  if (size > range.address + range.size - next_)
    fail<OutOfMemoryError>("no fixed addresses are left for {} bytes", size);
  const AddressRange part{next_, (size + kGranule - 1) / kGranule * kGranule};
  next_ += part.size;
  lock.unlock();
  map(part);
  return part.address;
}

void FixedAddresses::unmap(std::uintptr_t address) {
  const RelaxedCapture relaxed;
  const ContextScope scope{*context};
  const std::lock_guard lock{mutex_};
  if (!mapped_.contains(address))
    fail<ValueError>("no allocation of this resource starts at {:#x}", address);
  scope.cuda.cuMemUnmap(address, mapped_.at(address));
  mapped_.erase(address);
}

}  // namespace detail

using detail::FixedAddresses;

FixedMemoryResource::FixedMemoryResource(Device device) {
  constexpr std::size_t kStep = FixedAddresses::kAlignment;
  constexpr int kTries = 20;
  // Addresses are not used twice. The place is random, so that one process can load many files.
  const std::size_t steps = 4 * (device.memory_usage().total / kStep + 1);
  std::random_device entropy;
  std::uniform_int_distribution<std::size_t> place{0, FixedAddresses::kSpace.size / kStep - steps};
  for (int i = 0; i < kTries && !addresses_; ++i) {
    addresses_ = FixedAddresses::reserve(
        device, {FixedAddresses::kSpace.address + kStep * place(entropy), kStep * steps});
  }
  if (!addresses_)
    throw UnavailableError("the driver will not reserve memory at a fixed address in this process");
}

FixedMemoryResource::~FixedMemoryResource() = default;

AddressRange FixedMemoryResource::addresses() const { return addresses_->range; }

std::uintptr_t FixedMemoryResource::allocate_address(std::size_t size, const Stream&) {
  return addresses_->map_next(size);
}

void FixedMemoryResource::deallocate(std::uintptr_t address, std::size_t, const Stream& stream) {
  stream.sync();  // Unmapping waits for nothing.
  addresses_->unmap(address);
}

int FixedMemoryResource::device_id() const { return addresses_->context->device; }

}  // namespace cupola
