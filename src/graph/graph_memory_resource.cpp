#include <cupola/graph/memory_resource.hpp>

#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "memory/resources/pool_state.hpp"

namespace cupola {

std::uint64_t GraphMemoryResource::attribute(Attribute which) const {
  cuuint64_t value = 0;
  detail::ContextScope{*detail::primary_context(device_.id())}.cuda.cuDeviceGetGraphMemAttribute(
      device_.id(), static_cast<CUgraphMem_attribute>(which), &value);
  return value;
}

void GraphMemoryResource::set_attribute(Attribute which, std::uint64_t value) const {
  cuuint64_t native = value;
  detail::ContextScope{*detail::primary_context(device_.id())}.cuda.cuDeviceSetGraphMemAttribute(
      device_.id(), static_cast<CUgraphMem_attribute>(which), &native);
}

void GraphMemoryResource::trim() const {
  detail::ContextScope{*detail::primary_context(device_.id())}.cuda.cuDeviceGraphMemTrim(
      device_.id());
}

std::uintptr_t GraphMemoryResource::allocate_address(std::size_t size, const Stream& stream) {
  const detail::StreamScope on{stream};
  if (!on.is_capturing()) {
    throw StateError(
        "GraphMemoryResource cannot perform memory operations on a non-capturing stream");
  }
  if (on.context->device != device_.id()) {
    detail::fail<ValueError>("the resource is for device {}, but the stream is on device {}",
                             device_.id(), on.context->device);
  }
  detail::require_pools(device_, "a graph's allocation");
  CUdeviceptr address = 0;
  on.cuda.cuMemAllocAsync(&address, size, on.handle);
  return address;
}

void GraphMemoryResource::deallocate(std::uintptr_t address, std::size_t, const Stream& stream) {
  const detail::StreamScope on{stream};
  const CUresult status = on.cuda.cuMemFreeAsync.attempt(address, on.handle);
  // Outside a capture there is nothing to free unless the graph has run.
  if (status != CUDA_ERROR_INVALID_VALUE || on.is_capturing()) on.cuda.cuMemFreeAsync.check(status);
}

}  // namespace cupola
