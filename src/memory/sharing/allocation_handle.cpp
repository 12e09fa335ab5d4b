#include "memory/sharing/allocation_handle.hpp"

#include <fcntl.h>

#include "core/access.hpp"
#include "core/failure.hpp"

namespace cupola {

IPCAllocationHandle detail::adopt_allocation_handle(int descriptor, std::optional<Uuid> uuid) {
  AllocationHandleState state{{descriptor, "shared memory"}, uuid};
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return Access::wrap<IPCAllocationHandle>(
      std::make_shared<const AllocationHandleState>(std::move(state)));
}

void* detail::shareable_handle(const IPCAllocationHandle& handle) {
  return reinterpret_cast<void*>(static_cast<std::intptr_t>(state_of(handle).file.number()));
}

IPCAllocationHandle IPCAllocationHandle::duplicate(int descriptor, std::optional<Uuid> uuid) {
  const std::string name = fmt::format("file descriptor {}", descriptor);
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) detail::fail_with_errno("duplicate", name);
  return detail::adopt_allocation_handle(copy, uuid);
}

int IPCAllocationHandle::handle() const noexcept { return state_ ? state_->file.number() : -1; }

std::optional<Uuid> IPCAllocationHandle::uuid() const noexcept {
  return state_ ? state_->uuid : std::nullopt;
}

}  // namespace cupola
