#include "driver/memory/pool.hpp"

#include <algorithm>
#include <span>

#include "driver/core/settings.hpp"
#include "driver/graph/capture.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kPoolStep = uint64_t{32} << 20;

uint64_t waits_ended = 0;

struct PlacePools {
  std::shared_ptr<Pool> standard;
  CUmemoryPool chosen = nullptr;
};

void require_pools() {
  if (!settings().has_pools)
    refuse(CUDA_ERROR_NOT_SUPPORTED, "the device has no memory pools (see CUPOLA_SIM_POOLS)");
}

/// The default and the current pool of the place that `place` describes.
PlacePools& pools_at(Pool place) {
  require_pools();
  auto& all = immortal<std::map<std::pair<Placement, Device*>, PlacePools>>();
  PlacePools& pools = all[{place.placement, place.device}];
  if (!pools.standard) {
    place.is_default = true;
    pools.standard = registry<Pool>().add(std::move(place));
  }
  return pools;
}

Pool place_of(const CUmemLocation* location, CUmemAllocationType type) {
  return describe_pool({.allocType = type, .location = deref(location)});
}

std::shared_ptr<Pool> chosen_pool(const Pool& place) {
  const PlacePools& pools = pools_at(place);
  const auto chosen = registry<Pool>().find(pools.chosen);
  return chosen ? chosen : pools.standard;
}

void choose_pool(const Pool& place, CUmemoryPool handle) {
  const auto pool = lookup<Pool>(handle);
  require(!pool->is_imported, "an imported pool cannot allocate");
  require(pool->placement == place.placement && pool->device == place.device,
          "the pool's memory is somewhere else");
  pools_at(place).chosen = handle;
}

void set_reserved(Pool& pool, uint64_t bytes) {
  if (pool.placement == Placement::kDevice) {
    pool.device->used_memory += bytes - pool.reserved.now;
    pool.device->publish();
  }
  pool.reserved.set(bytes);
}

std::vector<std::shared_ptr<Pool>> pools_with_idle_memory() {
  return registry<Pool>().select(
      [](const Pool& pool) { return pool.reserved.now > pool.used.now; });
}

}  // namespace

CUmemAccess_flags Pool::access(CUdevice ordinal) const {
  if (placement == Placement::kManaged || (device != nullptr && device->ordinal == ordinal)) {
    return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  }
  const auto found = granted.find(ordinal);
  return found != granted.end() ? found->second : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

void Pool::take(uint64_t size) {
  require(!is_imported, "an imported pool cannot allocate");
  const uint64_t limit = max_size != 0 ? round_up(max_size, kPoolStep) : INT64_MAX;
  if (size > limit - used.now) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes do not fit in a pool that has {} of its {} in use",
           size, used.now, limit);
  }
  const uint64_t needed = used.now + size;
  if (needed > reserved.now) {
    uint64_t wanted = reserved.now + round_up(size, kPoolStep);
    if (placement == Placement::kDevice) {
      set_reserved(*this, used.now);
      make_room(*device, size);
      wanted = std::min(wanted, reserved.now + device->free_memory());
    }
    set_reserved(*this, wanted);
  }
  used.set(needed);
}

void Pool::give_back(uint64_t size) {
  if (is_imported) return;
  used.set(used.now - size);
  // A destroyed pool lives on until its last allocation is freed.
  if (!is_default && !registry<Pool>().find(handle)) trim(0);
}

void Pool::trim(uint64_t bytes) {
  if (bytes >= reserved.now) return;
  set_reserved(*this, std::min(reserved.now, round_up(std::max(bytes, used.now), kPoolStep)));
}

Pool describe_pool(const CUmemPoolProps& props) {
  require_pools();
  const bool managed = props.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
  if (managed || props.location.type == CU_MEM_LOCATION_TYPE_HOST)
    require_release(13000, "pools of managed memory, or of no one NUMA node");
  require(managed || props.allocType == CU_MEM_ALLOCATION_TYPE_PINNED,
          "the allocation type is neither pinned nor managed");
  require_flags(props.handleTypes, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  Pool pool{.placement = managed ? Placement::kManaged : Placement::kHost,
            .handle_types = props.handleTypes,
            .max_size = std::min<uint64_t>(props.maxSize, uint64_t{1} << 62)};
  const CUmemLocationType type = props.location.type;
  const int id = props.location.id;
  if (type == CU_MEM_LOCATION_TYPE_DEVICE) {
    require(id >= 0 && id < device_count(), "there is no device {}", id);
    pool.device = &get_device(id);
    if (!managed) pool.placement = Placement::kDevice;
  } else {
    require(type == CU_MEM_LOCATION_TYPE_HOST || (type == CU_MEM_LOCATION_TYPE_NONE && managed) ||
                (type == CU_MEM_LOCATION_TYPE_HOST_NUMA && id == 0),
            "there is no memory at location {} of type {}", id, static_cast<int>(type));
  }
  return pool;
}

void make_room(Device& device, uint64_t size) {
  if (size <= device.free_memory()) return;
  for (const auto& pool : pools_with_idle_memory()) {
    if (pool->device == &device) set_reserved(*pool, pool->used.now);
  }
  if (size > device.free_memory()) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY,
           "{} bytes were asked for, and device {} has {} of {} free (see CUPOLA_SIM_MEMORY)", size,
           device.ordinal, device.free_memory(), device.total_memory);
  }
}

void note_ordered_free(Pool& pool) {
  if (pool.is_imported) pool.waits_at_last_free = waits_ended;
}

void release_idle_pool_memory() {
  ++waits_ended;
  for (const auto& pool : pools_with_idle_memory()) pool->trim(pool->release_threshold);
}

std::shared_ptr<Pool> current_pool(Device& device) { return chosen_pool({.device = &device}); }

void free_to_pool_now(const AllocationPtr& allocation) {
  allocation->pool->give_back(allocation->size);
  free_allocation(allocation);
}

extern "C" {

CUresult cuMemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* props) {
  return call(__func__, [&] {
    check_unsafe_call();
    CUmemoryPool& result = deref(handle);
    Pool pool = describe_pool(deref(props));
    if (pool.handle_types != 0) {
      require(pool.placement != Placement::kManaged &&
                  props->location.type != CU_MEM_LOCATION_TYPE_HOST,
              "only pinned memory of a device or of a NUMA node can be shared");
      pool.file = SharedFile::create(SharedFile::Kind::kPool, pool.device, 0);
    }
    result = registry<Pool>().add(std::move(pool))->handle;
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return call(__func__, [&] {
    check_unsafe_call();
    const auto pool = lookup<Pool>(handle);
    require(!pool->is_default, "a default pool cannot be destroyed");
    pool->trim(0);
    // Until a call that waits has seen every import freed, the driver never closes its descriptor.
    const auto is_mapped = [](const auto& entry) {
      const AllocationPtr allocation = entry.second.lock();
      return allocation && find_allocation(allocation->address) == allocation;
    };
    if (pool->waits_at_last_free == waits_ended || std::ranges::any_of(pool->imported, is_mapped)) {
      immortal<std::vector<std::shared_ptr<SharedFile>>>().push_back(pool->file);
    }
    registry<Pool>().remove(handle);
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* handle, CUdevice device) {
  return call(__func__,
              [&] { deref(handle) = pools_at({.device = &get_device(device)}).standard->handle; });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* handle, CUdevice device) {
  return call(__func__, [&] { deref(handle) = current_pool(get_device(device))->handle; });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
  return call(__func__, [&] { choose_pool({.device = &get_device(device)}, handle); });
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool* handle, CUmemLocation* location,
                                CUmemAllocationType type) {
  return call(__func__,
              [&] { deref(handle) = pools_at(place_of(location, type)).standard->handle; });
}

CUresult cuMemGetMemPool(CUmemoryPool* handle, CUmemLocation* location, CUmemAllocationType type) {
  return call(__func__, [&] { deref(handle) = chosen_pool(place_of(location, type))->handle; });
}

CUresult cuMemSetMemPool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool handle) {
  return call(__func__, [&] { choose_pool(place_of(location, type), handle); });
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t bytes) {
  return call(__func__, [&] {
    check_unsafe_call();
    lookup<Pool>(handle)->trim(bytes);
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return call(__func__, [&] {
    check_unsafe_call();
    const auto pool = lookup<Pool>(handle);
    auto* bytes = static_cast<cuuint64_t*>(value);
    switch (attribute) {
      case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
      case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
      case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
        deref(static_cast<int*>(value)) = pool->reuse_policies[attribute - 1];
        return;
      case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: deref(bytes) = pool->release_threshold; return;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: deref(bytes) = pool->reserved.now; return;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: deref(bytes) = pool->reserved.high; return;
      case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: deref(bytes) = pool->used.now; return;
      case CU_MEMPOOL_ATTR_USED_MEM_HIGH: deref(bytes) = pool->used.high; return;
      default:
        refuse(CUDA_ERROR_INVALID_VALUE, "there is no pool attribute {}",
               static_cast<int>(attribute));
    }
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return call(__func__, [&] {
    const auto pool = lookup<Pool>(handle);
    const auto* bytes = static_cast<const cuuint64_t*>(value);
    switch (attribute) {
      case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
      case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
      case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
        pool->reuse_policies[attribute - 1] = deref(static_cast<const int*>(value)) != 0;
        return;
      case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: pool->release_threshold = deref(bytes); return;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return pool->reserved.reset_high(deref(bytes));
      case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return pool->used.reset_high(deref(bytes));
      default:
        refuse(CUDA_ERROR_INVALID_VALUE, "pool attribute {} cannot be set",
               static_cast<int>(attribute));
    }
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* grants, size_t count) {
  return call(__func__, [&] {
    const auto pool = lookup<Pool>(handle);
    auto granted = pool->granted;
    for (const auto& [location, flags] : std::span(&deref(grants), count)) {
      require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, "access is granted to devices only");
      if (&get_device(location.id) == pool->device && flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
        refuse(CUDA_ERROR_INVALID_DEVICE, "a pool's own device cannot lose access to it");
      }
      granted[location.id] = flags;
    }
    pool->granted = granted;
  });
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool handle,
                            CUmemLocation* location) {
  return call(__func__, [&] {
    const auto pool = lookup<Pool>(handle);
    if (deref(location).type == CU_MEM_LOCATION_TYPE_DEVICE) {
      deref(flags) = pool->access(get_device(location->id).ordinal);
    } else {
      deref(flags) = pool->placement == Placement::kDevice ? CU_MEM_ACCESS_FLAGS_PROT_NONE
                                                           : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
  });
}

}  // extern "C"
}  // namespace cupola::sim
