#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <cupola/device/stream.hpp>

namespace cupola {

class Buffer;

/// A source of memory. Make one with `std::make_shared`: each of its buffers keeps it alive.
class MemoryResource : public std::enable_shared_from_this<MemoryResource> {
 public:
  MemoryResource() = default;
  MemoryResource(const MemoryResource&) = delete;
  MemoryResource& operator=(const MemoryResource&) = delete;
  virtual ~MemoryResource();

  /// The memory is ready for work queued on `stream`, and is given back in that stream's order.
  virtual Buffer allocate(std::size_t size, const Stream& stream);

  /// What a subclass provides. Neither is called for zero bytes, nor from a host callback.
  virtual std::uintptr_t allocate_address(std::size_t size, const Stream& stream) = 0;
  virtual void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) = 0;

  virtual bool is_device_accessible() const = 0;
  virtual bool is_host_accessible() const = 0;
  virtual bool is_managed() const { return false; }
  /// -1 for memory that belongs to no one device.
  virtual int device_id() const = 0;

  /// Whether allocating and freeing can be captured into a graph. If not, `allocate` refuses a
  /// capturing stream, and freeing waits for the capture to end.
  virtual bool is_capturable() const { return false; }
};

/// The resource that `Buffer{size, stream}` uses on `device`; at first, the device's pool.
std::shared_ptr<MemoryResource> default_memory_resource(Device device);
void set_default_memory_resource(Device device, std::shared_ptr<MemoryResource> resource);

}  // namespace cupola
