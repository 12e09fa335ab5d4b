#include <cupola/pmr.hpp>

#include <cupola/core/error.hpp>
#include <cupola/memory/legacy_pinned_memory_resource.hpp>

namespace cupola {

PmrAdaptor::PmrAdaptor(Stream stream)
    : PmrAdaptor(std::move(stream), std::make_shared<LegacyPinnedMemoryResource>()) {}

PmrAdaptor::PmrAdaptor(Stream stream, std::shared_ptr<MemoryResource> upstream)
    : stream_(std::move(stream)), upstream_(std::move(upstream)) {
  if (!upstream_ || !upstream_->is_host_accessible()) {
    throw ValueError("a PmrAdaptor needs a memory resource that is host-accessible");
  }
}

void* PmrAdaptor::do_allocate(std::size_t size, std::size_t alignment) {
  // A resource promises no alignment, so there is room to move up to it.
  std::size_t room = 0;
  if (__builtin_add_overflow(size, alignment, &room)) throw std::bad_alloc{};
  Buffer buffer = upstream_->allocate(room, stream_);
  stream_.sync();
  void* pointer = reinterpret_cast<void*>(buffer.handle());
  std::align(alignment, size, pointer, room);
  const std::lock_guard lock{mutex_};
  buffers_.emplace(pointer, buffer);
  return pointer;
}

void PmrAdaptor::do_deallocate(void* pointer, std::size_t, std::size_t) {
  decltype(buffers_)::node_type entry;  // Freed after the lock.
  const std::lock_guard lock{mutex_};
  entry = buffers_.extract(pointer);
}

}  // namespace cupola
