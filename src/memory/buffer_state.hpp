#pragma once

#include <atomic>
#include <optional>

#include <cupola/device/foreign_stream.hpp>
#include <cupola/memory/buffer.hpp>

#include "core/access.hpp"
#include "core/release.hpp"
#include "memory/inputs.hpp"

namespace cupola::detail {

class BufferUsers;
class StreamScope;

/// The stream of the library whose array a buffer is.
struct Producer {
  /// Null has `query` asked.
  CUstream_st* stream = nullptr;
  StreamQuery query{};
  /// The array's; -1 for memory of no one device.
  int device = -1;
  /// Each context has its own default streams. Null is the calling thread's.
  CUctx_st* context = nullptr;

  explicit operator bool() const { return stream || query; }
  friend bool operator==(const Producer&, const Producer&) = default;
};

/// How many resources are parked. While none is, no buffer needs to be looked at.
inline std::atomic<int> parked_resources{0};

/// Set while memory that still has buffers is off the device.
struct Absence : std::atomic<bool> {
  explicit Absence(const char* why) : atomic(false), explanation(why) {}
  const char* explanation;
};

struct BufferState final : Releasable {
  static constexpr const char* kKind = "Buffer";

  // NOLINTNEXTLINE(modernize-use-equals-default): the default would first zero it all, slowly.
  BufferState() {}
  ~BufferState() override;

  bool free() override;
  std::string describe() const override;

  /// The allocation that this is, or is a slice of.
  BufferState& root() { return whole ? *whole : *this; }

  /// The address, for work that is about to use it. Throws `StateError` while it is parked.
  std::uintptr_t resident_address() const {
    if (is_parked && is_parked->load(std::memory_order_relaxed)) [[unlikely]] {
      refuse_parked();
    }
    return address;
  }
  [[noreturn]] void refuse_parked() const;

  /// Made on first use, since most buffers stay on one stream.
  BufferUsers& users();
  /// Has it freed on `freeing`, whose work on it then needs no record.
  void set_stream(Stream freeing);
  bool is_freed_on(const StreamScope& on) const;
  /// For a new buffer that the host may be given before its stream has reached the allocation.
  void track_each_use();

  std::uintptr_t address = 0;
  std::size_t size = 0;
  /// Null unless the memory can be parked or unmapped.
  const Absence* is_parked = nullptr;
  /// With `stream`, what frees it; null for borrowed memory and for slices.
  std::shared_ptr<MemoryResource> resource;
  std::optional<Stream> stream;
  Owner owner;
  std::shared_ptr<BufferState> whole;
  bool is_mapped = false;

  enum class Tracking : std::uint8_t {
    /// Nothing is freed with it, or its producer's stream waits for its uses.
    None,
    /// It is freed after the work of each stream that has used it.
    Streams,
    /// The host also waits for each use before it is given the memory.
    EachUse,
  };
  Tracking tracking = Tracking::None;
  /// A `StreamScope::queue` whose work on it needs no further record. It is all that a launch on
  /// one stream looks at.
  std::atomic<const void*> settled_queue{nullptr};
  std::atomic<BufferUsers*> known_users{nullptr};
  Producer producer;

  /// For a graph's input or a slice of one, which has a size and an offset but no address.
  std::shared_ptr<const SymbolState> input;
  std::size_t input_offset = 0;
  std::optional<Buffer> stand_in;
};

/// Throws unless a `shared_ptr` owns the resource.
std::shared_ptr<MemoryResource> shared_self(MemoryResource& resource);

/// A buffer of `resource` with no address and no size yet. It is made before the memory, so that
/// nothing can fail once that is ours.
std::shared_ptr<BufferState> start_buffer(MemoryResource& resource, const Stream& stream);

/// What the driver is given for a buffer that is used on a stream.
std::uintptr_t address_on(const StreamScope& on, const Buffer& buffer);

/// A stream that means the same thing later, on any thread and under any context.
Stream stream_for_freeing(const Stream& stream);

/// Orders `consumer` after the work queued on the buffer, and counts it among its users.
void hand_over(const Buffer& buffer, const Stream& consumer);
/// Waits for the work queued on memory of a pinned pool.
void wait_for_uses(const Buffer& buffer);

/// The reference that a graph should keep. Memory that a capture allocated gets a borrowed one,
/// since dropping its last reference is what adds the node that frees it.
Buffer retained_by_graph(const Buffer& buffer);

/// A pattern of 1, 2 or 4 bytes as the driver takes it.
std::uint32_t fill_value(std::span<const std::byte> pattern);

/// What the driver knows of an address.
struct PointerFacts {
  bool is_known = false;
  bool is_host = false;
  bool is_managed = false;
  int device = -1;
};
PointerFacts pointer_facts(std::uintptr_t address);

}  // namespace cupola::detail
