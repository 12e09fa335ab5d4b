#pragma once

#include <cupola/memory/ipc.hpp>

#include "core/descriptor.hpp"

namespace cupola::detail {

struct AllocationHandleState {
  static constexpr const char* kKind = "IPCAllocationHandle";

  Descriptor file;
  std::optional<Uuid> uuid;
};

/// Takes over a descriptor that the driver gave out, and keeps it from programs that are started.
IPCAllocationHandle adopt_allocation_handle(int descriptor, std::optional<Uuid> uuid = {});

/// The descriptor as the driver's imports take it. Throws if it has been closed.
void* shareable_handle(const IPCAllocationHandle& handle);

}  // namespace cupola::detail
