#include <algorithm>
#include <random>

#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "memory/native_location.hpp"
#include "memory/resources/pool_state.hpp"
#include "memory/sharing/allocation_handle.hpp"
#include "memory/sharing/sharing_mark.hpp"

namespace cupola {
namespace detail {
namespace {

constexpr auto kPoolHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

PoolPointer describe_pool(CUmemAllocationType type, CUmemLocation location) {
  auto pool = make_state<PoolState>();
  pool->type = type;
  pool->location = location;
  pool->opens_on_use =
      type == CU_MEM_ALLOCATION_TYPE_PINNED && location.type != CU_MEM_LOCATION_TYPE_DEVICE;
  return pool;
}

CUcontext context_near(CUmemLocation location) {
  const bool is_device = location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return (is_device ? checked_primary_context(location.id) : any_context())->handle;
}

Uuid random_uuid() {
  Uuid uuid;
  std::random_device entropy;
  for (std::uint8_t& byte : uuid.bytes) byte = static_cast<std::uint8_t>(entropy());
  // Version 4, variant 1.
  uuid.bytes[6] = (uuid.bytes[6] & 0x0F) | 0x40;
  uuid.bytes[8] = (uuid.bytes[8] & 0x3F) | 0x80;
  return uuid;
}

bool is_device_pool(const PoolState& pool) {
  return pool.type == CU_MEM_ALLOCATION_TYPE_PINNED &&
         pool.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
}

bool can_be_pooled(const PoolState& pool) {
  if (pool.type == CU_MEM_ALLOCATION_TYPE_MANAGED && driver().version < 13000) return false;
  const Device device{is_device_pool(pool) ? pool.location.id : any_context()->device};
  return device.properties().memory_pools_supported();
}

/// Drivers before CUDA 13 have no pool on the host, so one of Cupola's stands in, for good.
CUmemoryPool lasting_host_pool() {
  struct Lasting {
    PoolPointer pool = create_pool(CU_MEM_ALLOCATION_TYPE_PINNED, to_native(Host{}));
  };
  return immortal<Lasting>().pool->handle;
}

}  // namespace

std::string describe_shortage(const PoolState& pool, std::size_t size) {
  const char* limit = pool.is_owned ? ", or the pool is at its max_size" : "";
  if (!is_device_pool(pool)) {
    return fmt::format("cannot allocate {} bytes: the host has no room{}", size, limit);
  }
  const MemoryUsage usage = Device{pool.location.id}.memory_usage();
  return fmt::format("cannot allocate {} bytes on device {}, which has {} of {} MiB free{}", size,
                     pool.location.id, usage.free >> 20, usage.total >> 20, limit);
}

bool PoolState::free() {
  if (!is_owned) return true;
  const RelaxedCapture relaxed;
  if (!std::ranges::all_of(queued_frees, &Event::is_done)) return false;
  // The driver notices that a free has run only in a call that waits.
  for (const Event& event : queued_frees) driver().cuEventSynchronize(state_of(event).handle);
  driver().cuMemPoolDestroy(handle);
  return true;
}

void PoolState::require_kind(bool is_on_host) const {
  if (is_on_host != is_device_pool(*this)) return;
  fail<TypeError>("the pool holds {} memory: map it with {}.from_allocation_handle",
                  is_on_host ? "pinned host" : "device",
                  is_on_host ? "PinnedMemoryResource" : "DeviceMemoryResource");
}

std::string PoolState::describe() const {
  return fmt::format("memory pool {}", static_cast<void*>(handle));
}

void PoolState::open_to(int device) {
  const std::uint64_t bit = std::uint64_t{1} << device;
  if (!handle || (open_devices.load(std::memory_order_acquire) & bit) != 0) return;
  const RelaxedCapture relaxed;
  const ContextScope scope{context_near(location)};
  CUmemAccessDesc grant{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemAccess_flags present = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  scope.cuda.cuMemPoolGetAccess(&present, handle, &grant.location);
  if (present != grant.flags) scope.cuda.cuMemPoolSetAccess(handle, &grant, 1);
  open_devices |= bit;
}

void PoolState::open_to_all() {
  for (int device = 0; device < Device::count(); ++device) {
    try {
      open_to(device);
    } catch (const Error& error) {
      // Such a device says so when it uses the pool.
      if (error.code() != CUDA_ERROR_NOT_SUPPORTED && error.code() != CUDA_ERROR_INVALID_DEVICE)
        throw;
    }
  }
}

PoolPointer current_pool(CUmemAllocationType type, CUmemLocation location) {
  auto pool = describe_pool(type, location);
  const RelaxedCapture relaxed;
  if (!can_be_pooled(*pool)) return pool;
  const ContextScope scope{context_near(location)};
  if (is_device_pool(*pool)) {
    scope.cuda.cuDeviceGetMemPool(&pool->handle, location.id);
  } else if (scope.cuda.cuMemGetMemPool) {
    scope.cuda.cuMemGetMemPool(&pool->handle, &location, type);
  } else {
    pool->handle = lasting_host_pool();
  }
  return pool;
}

PoolPointer create_pool(CUmemAllocationType type, CUmemLocation location, bool ipc_enabled,
                        std::size_t max_size) {
  auto pool = describe_pool(type, location);
  const RelaxedCapture relaxed;
  if (!can_be_pooled(*pool)) {
    if (ipc_enabled) pool->require_handle("ipc_enabled");
    if (max_size != 0) pool->require_handle("max_size");
    return pool;
  }
  CUmemPoolProps properties{};
  properties.allocType = type;
  properties.handleTypes = ipc_enabled ? kPoolHandleType : CU_MEM_HANDLE_TYPE_NONE;
  properties.location =
      type == CU_MEM_ALLOCATION_TYPE_PINNED ? pinned_location(location) : location;
  properties.maxSize = max_size;
  const ContextScope scope{context_near(location)};
  scope.cuda.cuMemPoolCreate(&pool->handle, &properties);
  pool->is_owned = true;
  if (ipc_enabled) {
    pool->uuid = random_uuid();
    int descriptor = -1;
    scope.cuda.cuMemPoolExportToShareableHandle(&descriptor, pool->handle, kPoolHandleType, 0);
    pool->shareable = adopt_allocation_handle(descriptor, pool->uuid);
  }
  return pool;
}

PoolPointer import_pool(CUmemLocation location, const IPCAllocationHandle& handle) {
  auto pool = describe_pool(CU_MEM_ALLOCATION_TYPE_PINNED, location);
  const RelaxedCapture relaxed;
  if (!can_be_pooled(*pool)) pool->require_handle("mapping another process's pool");
  const ContextScope scope{context_near(location)};
  const auto& import = scope.cuda.cuMemPoolImportFromShareableHandle;
  import.check(import.attempt(&pool->handle, shareable_handle(handle), kPoolHandleType, 0),
               fmt::format("cannot map file descriptor {} as a pool", handle.handle()));
  pool->is_owned = pool->is_mapped = true;
  pool->shareable = handle;
  pool->mark_of_sharing = sharing_mark();
  CUmemLocation host{CU_MEM_LOCATION_TYPE_HOST, 0};
  CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  if (scope.cuda.cuMemPoolGetAccess.attempt(&access, pool->handle, &host) == CUDA_SUCCESS)
    pool->require_kind(access != CU_MEM_ACCESS_FLAGS_PROT_NONE);
  // Access is not inherited from the exporter.
  if (is_device_pool(*pool)) pool->open_to(location.id);
  return pool;
}

}  // namespace detail

CUmemPoolHandle_st* PoolMemoryResource::handle() const noexcept { return pool_->handle; }

bool PoolMemoryResource::is_handle_owned() const noexcept { return pool_->is_owned; }

PoolAttributes PoolMemoryResource::attributes() const {
  pool_->require_handle("reading a pool's attributes");
  const detail::RelaxedCapture relaxed;
  const auto read = [&](CUmemPool_attribute attribute, auto value) {
    detail::driver().cuMemPoolGetAttribute(pool_->handle, attribute, &value);
    return value;
  };
  return {read(CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 0) != 0,
          read(CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 0) != 0,
          read(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0) != 0,
          read(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, cuuint64_t{}),
          read(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, cuuint64_t{}),
          read(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, cuuint64_t{}),
          read(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, cuuint64_t{}),
          read(CU_MEMPOOL_ATTR_USED_MEM_HIGH, cuuint64_t{})};
}

void PoolMemoryResource::trim(std::size_t min_bytes_to_keep) {
  if (pool_->is_mapped) throw StateError("a mapped pool cannot be trimmed: only its exporter can");
  detail::safe_point();
  if (!pool_->handle) return;  // Nothing is kept.
  const detail::RelaxedCapture relaxed;
  detail::driver().cuMemPoolTrimTo(pool_->handle, min_bytes_to_keep);
}

std::uintptr_t PoolMemoryResource::allocate_address(std::size_t size, const Stream& stream) {
  detail::PoolState& pool = *pool_;
  if (pool.is_mapped) {
    throw TypeError(
        "Cannot allocate from a mapped IPC-enabled memory resource: only its exporter can");
  }
  if (!pool.handle) return detail::allocate_unpooled(pool, size, stream);
  const detail::StreamScope on{stream, detail::ContextNeed::ForDefaultStreams};
  if (pool.opens_on_use) pool.open_to(on.context->device);
  CUdeviceptr address = 0;
  // On its way to failing, the pool would take all that is free from every other process.
  constexpr std::size_t kWorthChecking = std::size_t{1} << 30;
  const bool is_hopeless = size > kWorthChecking && detail::is_device_pool(pool) &&
                           size > Device{pool.location.id}.memory_usage().total;
  const auto& allocate = on.cuda.cuMemAllocFromPoolAsync;
  const CUresult status = is_hopeless ? CUDA_ERROR_OUT_OF_MEMORY
                                      : allocate.attempt(&address, size, pool.handle, on.handle);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    on.cuda.cuMemPoolTrimTo(pool.handle, 0);  // And having failed, it would keep it.
    allocate.check(status, detail::describe_shortage(pool, size));
  }
  allocate.check(status);
  return address;
}

void PoolMemoryResource::deallocate(std::uintptr_t address, std::size_t, const Stream& stream) {
  if (!pool_->handle) return detail::free_unpooled(*pool_, address, stream);
  std::unique_lock lock{pool_->mutex, std::defer_lock};
  if (pool_->shareable) {
    // Held until the free is queued, or an import could get the address that is about to go.
    lock.lock();
    if (!pool_->note_shared_free(address, stream)) return;
  }
  const detail::StreamScope on{stream, detail::ContextNeed::ForDefaultStreams};
  on.cuda.cuMemFreeAsync(address, on.handle);
  if (pool_->is_mapped) pool_->note_queued_free(stream);
}

}  // namespace cupola
