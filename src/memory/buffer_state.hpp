#pragma once

#include <atomic>
#include <optional>

#include <cupola/memory/buffer.hpp>

#include "core/access.hpp"
#include "core/release.hpp"
#include "memory/inputs.hpp"

namespace cupola::detail {

class StreamScope;

/// How many resources are parked. While none is, no buffer needs to be looked at.
inline std::atomic<int> parked_resources{0};

struct BufferState final : Releasable {
  static constexpr const char* kKind = "Buffer";

  // NOLINTNEXTLINE(modernize-use-equals-default): the default would first zero it all, slowly.
  BufferState() {}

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

  std::uintptr_t address = 0;
  std::size_t size = 0;
  /// Its resource's flag, if that can be parked.
  const std::atomic<bool>* is_parked = nullptr;
  /// With `stream`, what frees it; null for borrowed memory and for slices.
  std::shared_ptr<MemoryResource> resource;
  std::optional<Stream> stream;
  Owner owner;
  std::shared_ptr<BufferState> whole;
  bool is_mapped = false;

  /// For a graph's input, which has a size but no memory.
  std::shared_ptr<const SymbolState> input;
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

/// What `note_captured` is told of a buffer's operations.
struct CapturedCopy {
  Buffer destination;
  Buffer source;
};

struct CapturedFill {
  Buffer destination;
  std::uint32_t value;
  unsigned element_size;
  std::optional<ScalarInput> value_input;
};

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
