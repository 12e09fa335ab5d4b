// The names of shared pools, and the export and import of their buffers.

#include <bit>

#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "memory/buffer_state.hpp"
#include "memory/resources/pool_state.hpp"
#include "memory/sharing/sharing_mark.hpp"

namespace cupola {
namespace detail {
namespace {

/// A process may map a pool of its own, so a name can have one of each.
struct PoolRegistry {
  using Key = std::pair<Uuid, bool /*is_mapped*/>;

  std::shared_ptr<PoolMemoryResource> find(const Key& key) {
    const std::lock_guard lock{mutex};
    const auto found = pools.find(key);
    return found == pools.end() ? nullptr : found->second.lock();
  }

  /// Returns the pool that has the name afterwards.
  std::shared_ptr<PoolMemoryResource> add(const Key& key,
                                          const std::shared_ptr<PoolMemoryResource>& pool) {
    const std::lock_guard lock{mutex};
    std::erase_if(pools, [](const auto& entry) { return entry.second.expired(); });
    if (auto earlier = pools[key].lock()) return earlier;
    pools[key] = pool;
    return pool;
  }

  std::mutex mutex;
  std::map<Key, std::weak_ptr<PoolMemoryResource>> pools;
};

void require_shared(const PoolState& pool) {
  if (!pool.shareable) {
    throw StateError("Memory resource is not IPC-enabled: make it with ipc_enabled in its options");
  }
}

/// 0 if the driver does not say.
std::size_t size_of_allocation(std::uintptr_t address) {
  std::size_t size = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_RANGE_SIZE;
  void* answer = &size;
  driver().cuPointerGetAttributes(1, &attribute, &answer, address);
  return size;
}

Buffer exported_buffer(PoolState& pool, const SharedAllocation::Name& name) {
  const std::lock_guard lock{pool.mutex};
  const auto found = pool.shared_addresses.find(name);
  auto state =
      found == pool.shared_addresses.end() ? nullptr : pool.shared.at(found->second).buffer.lock();
  if (!state) throw ValueError("the descriptor's buffer has been freed, or is of another pool");
  return Access::wrap<Buffer>(std::move(state));
}

std::uintptr_t import_allocation(PoolState& pool, const SharedAllocation::Name& name) {
  const std::lock_guard lock{pool.mutex};
  CUdeviceptr address = 0;
  if (const auto found = pool.shared_addresses.find(name); found != pool.shared_addresses.end()) {
    address = found->second;
  } else {
    auto data = std::bit_cast<CUmemPoolPtrExportData>(name);
    const auto& import = driver().cuMemPoolImportPointer;
    import.check(import.attempt(&address, pool.handle, &data), "cannot import the buffer",
                 "It must be of this pool, and still be open in its exporter");
    if (pool.shared.try_emplace(address).second) {
      pool.shared[address].name = name;
      pool.shared_addresses[name] = address;
    }
  }
  ++pool.shared[address].imports;
  return address;
}

}  // namespace

std::shared_ptr<PoolMemoryResource> find_mapped_pool(const Uuid& uuid) {
  return immortal<PoolRegistry>().find({uuid, true});
}

bool PoolState::note_shared_free(std::uintptr_t address, const Stream& stream) {
  const auto found = shared.find(address);
  if (found == shared.end()) return true;
  SharedAllocation& allocation = found->second;
  if (allocation.imports > 1) {
    std::erase_if(allocation.earlier_frees, std::mem_fn(&Event::is_done));
    allocation.earlier_frees.push_back(stream.record());
    --allocation.imports;
    return false;
  }
  for (const Event& earlier : allocation.earlier_frees) stream.wait(earlier);
  shared_addresses.erase(allocation.name);
  shared.erase(found);
  return true;
}

void PoolState::note_queued_free(const Stream& stream) {
  std::erase_if(queued_frees, std::mem_fn(&Event::is_done));
  queued_frees.push_back(stream.record());
}

}  // namespace detail

bool PoolMemoryResource::is_ipc_enabled() const noexcept { return pool_->shareable.has_value(); }

bool PoolMemoryResource::is_mapped() const noexcept { return pool_->is_mapped; }

std::optional<Uuid> PoolMemoryResource::uuid() const {
  const std::lock_guard lock{pool_->mutex};
  return pool_->uuid;
}

IPCAllocationHandle PoolMemoryResource::allocation_handle() {
  detail::require_shared(*pool_);
  // A constructor could not do this, having no `shared_ptr` yet.
  if (!pool_->is_mapped) register_as(*uuid());
  return *pool_->shareable;
}

std::shared_ptr<PoolMemoryResource> PoolMemoryResource::from_registry(const Uuid& uuid) {
  if (auto mapped = detail::find_mapped_pool(uuid)) return mapped;
  return detail::immortal<detail::PoolRegistry>().find({uuid, false});
}

std::shared_ptr<PoolMemoryResource> PoolMemoryResource::register_as(const Uuid& uuid) {
  detail::require_shared(*pool_);
  const auto self = std::static_pointer_cast<PoolMemoryResource>(detail::shared_self(*this));
  const std::lock_guard lock{pool_->mutex};
  if (pool_->uuid && pool_->uuid != uuid) {
    detail::fail<ValueError>("the pool is called {}, and cannot also be {}", pool_->uuid->str(),
                             uuid.str());
  }
  auto named = detail::immortal<detail::PoolRegistry>().add({uuid, pool_->is_mapped}, self);
  if (named == self) pool_->uuid = uuid;
  return named;
}

IPCBufferDescriptor PoolMemoryResource::export_buffer(const Buffer& buffer) {
  detail::require_shared(*pool_);
  const auto& state = detail::Access::share(buffer);
  const auto& root = state->whole ? state->whole : state;
  if (root->resource.get() != this) throw ValueError("the buffer is not from this memory resource");
  if (root->size == 0) return {};

  const detail::RelaxedCapture relaxed;
  const detail::ContextScope on{*detail::context_on(device_id())};
  const std::lock_guard lock{pool_->mutex};
  auto found = pool_->shared.find(root->address);
  if (found == pool_->shared.end()) {
    pool_->mark_of_sharing = detail::sharing_mark();
    CUmemPoolPtrExportData data{};
    on.cuda.cuMemPoolExportPointer(&data, root->address);
    const auto name = std::bit_cast<detail::SharedAllocation::Name>(data);
    found = pool_->shared.emplace(root->address, detail::SharedAllocation{name, root}).first;
    pool_->shared_addresses[name] = root->address;
  }
  return {found->second.name, state->address - root->address, state->size};
}

Buffer PoolMemoryResource::import_buffer(const IPCBufferDescriptor& descriptor,
                                         const Stream& stream) {
  detail::require_shared(*pool_);

  const auto part_of = [&](const Buffer& whole) {
    const bool is_all = descriptor.offset == 0 && descriptor.size == whole.size();
    return is_all ? whole : whole.slice(descriptor.offset, descriptor.size);
  };
  if (!pool_->is_mapped && descriptor.size != 0)
    return part_of(detail::exported_buffer(*pool_, descriptor.allocation));
  auto state = detail::start_buffer(*this, detail::stream_on(stream, device_id()));
  state->is_mapped = pool_->is_mapped;
  if (descriptor.size == 0) return detail::Access::wrap<Buffer>(std::move(state));

  const detail::RelaxedCapture relaxed;
  const detail::StreamScope on{stream, [this] { return device_id(); }};
  if (pool_->opens_on_use) pool_->open_to(on.context->device);
  state->address = detail::import_allocation(*pool_, descriptor.allocation);
  state->size = descriptor.size;  // From here on, a failure frees it.
  pool_->require_kind(detail::pointer_facts(state->address).is_host);
  const std::size_t present = detail::size_of_allocation(state->address);
  const std::size_t end = descriptor.offset + descriptor.size;
  if (end < descriptor.size || (present != 0 && end > present)) {
    detail::fail<ValueError>(
        "the descriptor's {} bytes from offset {} exceed its allocation of {} bytes",
        descriptor.size, descriptor.offset, present);
  }
  state->size = end;
  if (is_host_accessible()) state->track_each_use();
  return part_of(detail::Access::wrap<Buffer>(std::move(state)));
}

}  // namespace cupola
