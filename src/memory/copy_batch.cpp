#include <algorithm>

#include <cupola/memory/copy.hpp>

#include "device/stream_state.hpp"
#include "memory/batch.hpp"
#include "memory/buffer_state.hpp"
#include "memory/native_location.hpp"
#include "memory/ordering.hpp"

namespace cupola {
namespace {

CUmemcpyAttributes copy_attributes(const CopyOptions& options) {
  using enum MemcpySrcAccessOrder;
  const MemcpySrcAccessOrder order = options.src_access_order;
  const bool overlaps = options.overlap_mode == MemcpyOverlapMode::PreferOverlapWithCompute;
  return {order == DuringApiCall ? CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL
          : order == Any         ? CU_MEMCPY_SRC_ACCESS_ORDER_ANY
                                 : CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
          detail::to_native(options.src_location_hint),
          detail::to_native(options.dst_location_hint),
          overlaps ? CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE : CU_MEMCPY_FLAG_DEFAULT};
}

/// The driver would run such a batch, with results that differ from run to run.
void refuse_dependent_copies(std::span<const Buffer> sources,
                             std::span<const Buffer> destinations) {
  struct Extent {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    std::size_t index = 0;
    bool is_written = false;
  };
  std::vector<Extent> extents;
  extents.reserve(2 * sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::size_t size = sources[i].size();
    if (size == 0) continue;
    extents.push_back({sources[i].handle(), sources[i].handle() + size, i, false});
    extents.push_back({destinations[i].handle(), destinations[i].handle() + size, i, true});
  }
  std::ranges::sort(extents, {}, &Extent::begin);
  Extent furthest;
  Extent last_written;
  for (const Extent& next : extents) {
    const Extent& rival = next.is_written ? furthest : last_written;
    if (next.begin < rival.end) {
      const auto& [written, other] =
          next.is_written ? std::pair{next, rival} : std::pair{rival, next};
      detail::fail<ValueError>(
          "destination {} overlaps {} {}, and a batch runs in any order: use separate copies",
          written.index, other.is_written ? "destination" : "source", other.index);
    }
    if (next.end > furthest.end) furthest = next;
    if (next.is_written) last_written = next;
  }
}

}  // namespace

namespace detail {

void CopyBatch::add(CUdeviceptr destination, CUdeviceptr source, std::size_t size,
                    const CUmemcpyAttributes& how) {
  attributes.add(sizes.size(), how);
  to.push_back(destination);
  from.push_back(source);
  sizes.push_back(size);
}

bool CopyBatch::is_native(const StreamScope& on) {
  return on.cuda.version >= 12080 && on.handle != CU_STREAM_LEGACY;
}

void CopyBatch::enqueue(const StreamScope& on) {
  const auto as_one = [&](const auto& function, auto... rest) {
    function(to.data(), from.data(), sizes.data(), sizes.size(), attributes.values.data(),
             attributes.firsts.data(), attributes.values.size(), rest..., on.handle);
  };
  if (is_native(on)) {
    std::size_t failed = 0;
    return on.cuda.cuMemcpyBatchAsync ? as_one(on.cuda.cuMemcpyBatchAsync)
                                      : as_one(on.cuda.cuMemcpyBatchAsync_v12080, &failed);
  }
  for (std::size_t i = 0; i < sizes.size(); ++i)
    on.cuda.cuMemcpyAsync(to[i], from[i], sizes[i], on.handle);
  if (std::ranges::count(attributes.values, CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL,
                         &CUmemcpyAttributes::srcAccessOrder) > 0)
    on.cuda.cuStreamSynchronize(on.handle);
}

}  // namespace detail

void copy_batch(const Stream& stream, std::span<const Buffer> sources,
                std::span<const Buffer> destinations, std::span<const CopyOptions> options) {
  const std::size_t count = sources.size();
  detail::require_batch("copy_batch", count);
  if (destinations.size() != count) {
    detail::fail<ValueError>("copy_batch: srcs length {} does not match dsts length {}", count,
                             destinations.size());
  }
  static constexpr CopyOptions kDefault;
  if (options.empty()) options = {&kDefault, 1};
  detail::require_one_or_each("copy_batch", "options", options.size(), count);

  const detail::StreamScope on{stream, [&] { return destinations[0].device_id(); }};
  if (on.handle == CU_STREAM_LEGACY) {
    throw TypeError(
        "a batch, or a copy with options, cannot go on LEGACY_DEFAULT_STREAM: use any other");
  }
  if (on.is_capturing()) {
    throw TypeError(
        "a batch, or a copy with options, cannot go on a stream in graph capture: use plain "
        "copies");
  }

  detail::CopyBatch batch;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = detail::state_of(sources[i]).size;
    if (size != detail::state_of(destinations[i]).size) {
      detail::fail<ValueError>("buffer size mismatch at index {} (src={}, dst={})", i, size,
                               destinations[i].size());
    }
    if (size == 0) continue;
    batch.add(detail::address_on(on, destinations[i]), detail::address_on(on, sources[i]), size,
              copy_attributes(options[i % options.size()]));
  }
  refuse_dependent_copies(sources, destinations);
  if (batch.sizes.empty()) return;
  detail::Ordering order{stream, on};
  for (const Buffer& source : sources) order.add(source);
  for (const Buffer& destination : destinations) order.add(destination);
  batch.enqueue(on);
  order.finish();
}

void Buffer::copy_from(const Buffer& source, const Stream& stream,
                       const CopyOptions& options) const {
  copy_batch(stream, {&source, 1}, {this, 1}, {&options, 1});
}

void Buffer::copy_to(const Buffer& destination, const Stream& stream,
                     const CopyOptions& options) const {
  destination.copy_from(*this, stream, options);
}

}  // namespace cupola
