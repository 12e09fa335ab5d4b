// Pools that processes share.
//
// Each allocation is a range of the pool's file that is never used again: a block that holds its
// ticket, and then its bytes. The exporter's free erases both, as reuse would spoil them on a GPU.

#include <sys/mman.h>

#include <cstring>

#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

struct PointerTicket {
  uint64_t pool = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  bool operator==(const PointerTicket&) const = default;
};

PointerTicket ticket_of(const Allocation& allocation) {
  return {allocation.pool->file->label().nonce, allocation.file_offset, allocation.size};
}

Storage map_from_pool_file(const Allocation& allocation) {
  const SharedFile& file = *allocation.pool->file;
  const uint64_t first = allocation.file_offset + SharedFile::kBlock;
  if (allocation.placement == Placement::kDevice) return file.map(first, allocation.size);
  Storage pages = map_host_storage(allocation.address, allocation.size);
  file.map_over(pages.get(), first, allocation.size, PROT_READ | PROT_WRITE);
  return pages;
}

}  // namespace

void give_shared_storage(Allocation& allocation) {
  Pool& pool = *allocation.pool;
  if (pool.is_imported) {
    allocation.storage = map_from_pool_file(allocation);
    return;
  }
  const uint64_t span = SharedFile::kBlock + round_up(allocation.size, SharedFile::kBlock);
  pool.file->resize(pool.file_end + span);
  allocation.file_offset = std::exchange(pool.file_end, pool.file_end + span);
  const PointerTicket ticket = ticket_of(allocation);
  pool.file->write(ticket.offset, &ticket, sizeof ticket);
  const Storage pages = map_from_pool_file(allocation);
  allocation.storage = {pages.get(), [pages, file = pool.file, ticket, span](std::byte*) {
                          file->erase(ticket.offset, span);
                        }};
}

extern "C" {

CUresult cuMemPoolExportToShareableHandle(void* shareable, CUmemoryPool handle,
                                          CUmemAllocationHandleType type,
                                          unsigned long long flags) {
  return call(__func__, [&] {
    const auto pool = lookup<Pool>(handle);
    require_flags(flags, 0);
    require(pool->file && !pool->is_imported, "the pool was not created with a handle type");
    pool->file->export_handle(shareable, type);
    pool->is_exported = true;
  });
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool* handle, void* shareable,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags) {
  return call(__func__, [&] {
    CUmemoryPool& result = deref(handle);
    require_flags(flags, 0);
    const auto file = SharedFile::import_handle(shareable, type, SharedFile::Kind::kPool);
    Device* device = file->device();
    result = registry<Pool>()
                 .add({.placement = device != nullptr ? Placement::kDevice : Placement::kHost,
                       .device = device,
                       .handle_types = type,
                       .file = file,
                       .is_imported = true})
                 ->handle;
  });
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData* data, CUdeviceptr address) {
  return call(__func__, [&] {
    const auto allocation = find_allocation(address);
    require(allocation && allocation->address == address && !allocation->released,
            "{:#x} is not the start of a live allocation", address);
    require(allocation->pool && allocation->pool->is_exported,
            "{:#x} is not from a pool that this process has exported", address);
    const PointerTicket ticket = ticket_of(*allocation);
    deref(data) = {};
    std::memcpy(data, &ticket, sizeof ticket);
  });
}

CUresult cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool handle,
                                CUmemPoolPtrExportData* data) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    const auto pool = lookup<Pool>(handle);
    require(pool->is_imported, "the pool was not imported");
    PointerTicket ticket;
    PointerTicket stored;
    std::memcpy(static_cast<void*>(&ticket), &deref(data), sizeof ticket);
    require(ticket.pool == pool->file->label().nonce, "the allocation is of another pool");
    require(pool->file->read(ticket.offset, &stored, sizeof stored) && stored == ticket,
            "the exporting process has freed the allocation");

    // Imports are not counted: the first free ends them all.
    std::erase_if(pool->imported, [](const auto& entry) { return entry.second.expired(); });
    auto allocation = pool->imported[ticket.offset].lock();
    const bool is_mapped = allocation && !allocation->released;
    if (is_mapped && pool->placement == Placement::kHost) {
      refuse(CUDA_ERROR_ALREADY_MAPPED, "the allocation has been imported already");
    }
    if (!is_mapped) {
      allocation = allocate({.placement = pool->placement,
                             .origin = Origin::kPool,
                             .size = ticket.size,
                             .device = pool->device != nullptr ? pool->device : &get_device(0),
                             .pool = pool,
                             .file_offset = ticket.offset});
      pool->imported[ticket.offset] = allocation;
    }
    result = allocation->address;
  });
}

}  // extern "C"
}  // namespace cupola::sim
