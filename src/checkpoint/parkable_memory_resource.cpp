#include <cupola/checkpoint/parkable_memory_resource.hpp>

#include "checkpoint/parking_state.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::checkpoint {

ParkableMemoryResource::ParkableMemoryResource(Device device)
    : state_(detail::ParkingState::make(device)) {}

ParkableMemoryResource::~ParkableMemoryResource() = default;

void ParkableMemoryResource::park() { state_->park(); }

void ParkableMemoryResource::unpark() { state_->unpark(); }

bool ParkableMemoryResource::is_parked() const noexcept { return state_->is_parked; }

void ParkableMemoryResource::mark_scratch(std::uintptr_t address, bool is_scratch) {
  const std::shared_ptr<Tenant> inner = tenant();
  if (!inner || !inner->mark_scratch(address, is_scratch))
    state_->mark_scratch(address, is_scratch);
}

void ParkableMemoryResource::set_all_scratch(bool is_scratch) {
  state_->is_all_scratch = is_scratch;
}

void ParkableMemoryResource::set_tenant(std::shared_ptr<Tenant> tenant) {
  state_->set_tenant(std::move(tenant));
}

std::shared_ptr<Tenant> ParkableMemoryResource::tenant() const { return state_->tenant(); }

void ParkableMemoryResource::release_unused() { state_->release_unused(); }

void ParkableMemoryResource::reserve_host_memory(std::size_t bytes) {
  state_->reserve_host_memory(bytes);
}

void ParkableMemoryResource::trim() { state_->trim(); }

ParkingUsage ParkableMemoryResource::usage() const { return state_->usage(); }

Buffer ParkableMemoryResource::allocate(std::size_t size, const Stream& stream) {
  Buffer buffer = MemoryResource::allocate(size, stream);
  detail::state_of(buffer).is_parked = &state_->is_parked;
  return buffer;
}

std::uintptr_t ParkableMemoryResource::allocate_address(std::size_t size, const Stream& stream) {
  return size > 0 ? state_->allocate(size, stream) : 0;
}

void ParkableMemoryResource::deallocate(std::uintptr_t address, std::size_t, const Stream& stream) {
  state_->deallocate(address, stream);
}

int ParkableMemoryResource::device_id() const { return state_->context->device; }

}  // namespace cupola::checkpoint
