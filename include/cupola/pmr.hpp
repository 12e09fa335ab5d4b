#pragma once

#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include <cupola/memory/buffer.hpp>

namespace cupola {

/// Puts `std::pmr` containers in pinned memory. `cupola.hpp` does not include this header.
///
/// Each allocation calls the driver and waits for the stream, so put one of the standard's pooling
/// resources in front of it for many small ones. Many threads may use it.
class PmrAdaptor final : public std::pmr::memory_resource {
 public:
  /// Memory is freed in the order of `stream`, so queue the work that uses it there.
  explicit PmrAdaptor(Stream stream);
  /// With any resource that the host can reach, in place of `LegacyPinnedMemoryResource`.
  PmrAdaptor(Stream stream, std::shared_ptr<MemoryResource> upstream);

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override;
  void do_deallocate(void* pointer, std::size_t size, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  Stream stream_;
  std::shared_ptr<MemoryResource> upstream_;
  std::mutex mutex_;
  std::unordered_map<void*, Buffer> buffers_;
};

}  // namespace cupola
