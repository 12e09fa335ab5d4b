#pragma once

#include <span>

#include <cupola/memory/buffer.hpp>
#include <cupola/memory/location.hpp>

namespace cupola {

/// When a copy may read its source.
enum class MemcpySrcAccessOrder {
  /// After the stream's earlier work.
  Stream,
  /// Before the call returns, so that the source may be reused at once.
  DuringApiCall,
  /// At any time until the copy is done.
  Any,
};

enum class MemcpyOverlapMode { Default, PreferOverlapWithCompute };

struct CopyOptions {
  MemcpySrcAccessOrder src_access_order = MemcpySrcAccessOrder::Stream;
  /// Where managed memory is likely to be. Ignored for other memory.
  std::optional<Location> src_location_hint{};
  std::optional<Location> dst_location_hint{};
  MemcpyOverlapMode overlap_mode = MemcpyOverlapMode::Default;
};

/// Queues a copy from each source to its destination, with one call of the driver.
///
/// They run in any order, so no destination may overlap another buffer of the batch. `options` has
/// no entry, one for all, or one for each. The legacy default stream and capturing ones are
/// refused.
void copy_batch(const Stream& stream, std::span<const Buffer> sources,
                std::span<const Buffer> destinations, std::span<const CopyOptions> options = {});

}  // namespace cupola
