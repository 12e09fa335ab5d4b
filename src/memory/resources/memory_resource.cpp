#include <array>
#include <mutex>

#include <cupola/memory/device_memory_resource.hpp>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace {

struct DefaultResources {
  std::mutex mutex;
  std::array<std::shared_ptr<MemoryResource>, detail::kMostDevices> by_device;
  /// The first resource of each device, which lives for good, and so can be read with no lock.
  std::array<std::shared_ptr<MemoryResource>, detail::kMostDevices> pools;
  std::array<std::atomic<bool>, detail::kMostDevices> is_pool{};
};

}  // namespace

namespace detail {

std::shared_ptr<MemoryResource> shared_self(MemoryResource& resource) {
  try {
    return resource.shared_from_this();
  } catch (const std::bad_weak_ptr&) {
    throw StateError("a MemoryResource must be made with std::make_shared");
  }
}

std::shared_ptr<BufferState> start_buffer(MemoryResource& resource, const Stream& stream) {
  auto state = make_state<BufferState>();
  state->resource = shared_self(resource);
  state->set_stream(resource.is_capturable() ? stream : stream_for_freeing(stream));
  return state;
}

}  // namespace detail

MemoryResource::~MemoryResource() = default;

Buffer MemoryResource::allocate(std::size_t size, const Stream& stream) {
  detail::driver();
  if (!detail::state_of(stream).context) {
    return MemoryResource::allocate(size, detail::stream_on(stream, device_id()));
  }
  if (detail::state_of(stream).may_capture && !is_capturable() && stream.is_capturing()) {
    throw StateError(
        "this memory resource cannot allocate on a capturing stream: allocate beforehand, or use "
        "GraphMemoryResource");
  }
  detail::safe_point();

  auto state = detail::start_buffer(*this, stream);
  if (size > 0) state->address = allocate_address(size, stream);
  state->size = size;
  return detail::Access::wrap<Buffer>(std::move(state));
}

std::shared_ptr<MemoryResource> default_memory_resource(Device device) {
  auto& resources = detail::immortal<DefaultResources>();
  const int id = device.id();
  if (resources.is_pool[id].load(std::memory_order_acquire)) return resources.pools[id];
  const std::lock_guard lock{resources.mutex};
  if (!resources.by_device[id]) {
    resources.by_device[id] = resources.pools[id] = std::make_shared<DeviceMemoryResource>(device);
    resources.is_pool[id] = true;
  }
  return resources.by_device[id];
}

void set_default_memory_resource(Device device, std::shared_ptr<MemoryResource> resource) {
  if (!resource) throw ValueError("the default memory resource cannot be null");
  auto& resources = detail::immortal<DefaultResources>();
  const std::lock_guard lock{resources.mutex};
  resources.is_pool[device.id()] = resource == resources.pools[device.id()];
  // The old one goes with the argument, after the lock.
  resources.by_device[device.id()].swap(resource);
}

}  // namespace cupola
