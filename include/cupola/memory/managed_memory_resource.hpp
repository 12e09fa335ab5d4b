#pragma once

#include <span>
#include <vector>

#include <cupola/memory/location.hpp>
#include <cupola/memory/pool_memory_resource.hpp>

namespace cupola {

struct ManagedMemoryResourceOptions {
  /// By default the driver decides.
  std::optional<Location> preferred_location{};
};

/// Stream-ordered memory that migrates to whichever processor uses it. It cannot be shared.
class ManagedMemoryResource : public PoolMemoryResource {
 public:
  /// Uses the current pool that prefers no place.
  ManagedMemoryResource();
  /// Makes a pool of its own.
  explicit ManagedMemoryResource(const ManagedMemoryResourceOptions& options);

  std::optional<Location> preferred_location() const;

  bool is_host_accessible() const override { return true; }
  bool is_managed() const override { return true; }
  /// The preferred device, or -1.
  int device_id() const override;
};

/// A buffer of managed memory, with the means to steer it. Advice applies to whole pages, and a
/// question about pages that differ gets "no" or "none". All of it throws for other memory.
class ManagedBuffer : public Buffer {
 public:
  explicit ManagedBuffer(Buffer buffer) : Buffer(std::move(buffer)) {}

  /// Queues moving it to `location`.
  void prefetch(const Location& location, const Stream& stream) const;
  /// Queues giving up its contents, which are then undefined until they are written.
  void discard(const Stream& stream) const;
  /// Both: it ends up at `location` with nothing copied.
  void discard_prefetch(const Location& location, const Stream& stream) const;
  /// Where it was last asked to go, whether or not it has.
  std::optional<Location> last_prefetch_location() const;

  /// Whether each reader gets a copy of its own.
  bool read_mostly() const;
  void set_read_mostly(bool is_read_mostly) const;

  std::optional<Location> preferred_location() const;
  void set_preferred_location(const std::optional<Location>& location) const;

  /// The devices, or the whole host, that keep it mapped wherever it is.
  std::vector<Location> accessed_by() const;
  void set_accessed_by(std::span<const Location> locations) const;
};

/// Acts on many buffers with one call of the driver, which refuses the legacy default stream.
/// `locations` has one entry for all, or one for each.
void prefetch_batch(const Stream& stream, std::span<const Buffer> buffers,
                    std::span<const Location> locations);
void discard_batch(const Stream& stream, std::span<const Buffer> buffers);
void discard_prefetch_batch(const Stream& stream, std::span<const Buffer> buffers,
                            std::span<const Location> locations);

}  // namespace cupola
