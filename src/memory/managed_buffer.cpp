#include <algorithm>

#include <cupola/memory/managed_memory_resource.hpp>

#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "memory/batch.hpp"
#include "memory/buffer_state.hpp"
#include "memory/native_location.hpp"
#include "memory/ordering.hpp"

namespace cupola {
namespace {

/// False for an empty buffer, about which there is nothing to tell the driver.
bool has_managed_pages(const char* call, const Buffer& buffer) {
  if (detail::state_of(buffer).size == 0) return false;
  if (!buffer.is_managed()) {
    detail::fail<ValueError>("{} requires a managed-memory allocation: use ManagedMemoryResource",
                             call);
  }
  return true;
}

/// The calls about a range that take no stream.
class ManagedRange {
 public:
  explicit ManagedRange(const Buffer& buffer)
      : buffer_(buffer), has_pages_(has_managed_pages("advice", buffer)) {}

  /// Calls that ignore the location may still check it.
  void advise(CUmem_advise advice, const Location& location = Host{}) const {
    if (!has_pages_) return;
    scope_.cuda.cuMemAdvise(buffer_.handle(), buffer_.size(), advice, detail::to_native(location));
  }

  void read(CUmem_range_attribute attribute, std::span<int> values) const {
    if (!has_pages_) return;
    scope_.cuda.cuMemRangeGetAttribute(values.data(), values.size_bytes(), attribute,
                                       buffer_.handle(), buffer_.size());
  }

  int read(CUmem_range_attribute attribute) const {
    int value = 0;
    read(attribute, {&value, 1});
    return value;
  }

  std::optional<Location> location(CUmem_range_attribute type, CUmem_range_attribute id) const {
    return detail::from_native({static_cast<CUmemLocationType>(read(type)), read(id)});
  }

 private:
  const Buffer& buffer_;
  bool has_pages_;
  detail::RelaxedCapture relaxed_;
  detail::ContextScope scope_{*detail::any_context()};
};

enum class Migration { Prefetch, Discard, Both };

void migrate_batch(const char* call, Migration migration, const Stream& stream,
                   std::span<const Buffer> buffers, std::span<const Location> locations) {
  detail::require_batch(call, buffers.size());
  if (migration != Migration::Discard) {
    detail::require_one_or_each(call, "locations", locations.size(), buffers.size());
  }
  const detail::StreamScope on{stream};
  if (migration != Migration::Prefetch) on.cuda.require(13000, call);
  on.refuse_capture("prefetch or discard");
  std::vector<CUdeviceptr> addresses;
  std::vector<std::size_t> sizes;
  detail::Runs<CUmemLocation> places;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!has_managed_pages(call, buffers[i])) continue;
    if (!locations.empty()) {
      places.add(sizes.size(), detail::to_native(locations[i % locations.size()]));
    }
    addresses.push_back(buffers[i].handle());
    sizes.push_back(buffers[i].size());
  }
  if (sizes.empty()) return;

  detail::Ordering order{stream, on};
  for (const Buffer& buffer : buffers) order.add(buffer);
  if (!on.cuda.cuMemPrefetchBatchAsync) {
    for (std::size_t i = 0; i < sizes.size(); ++i)
      on.cuda.cuMemPrefetchAsync(addresses[i], sizes[i], places.at(i), 0, on.handle);
    return order.finish();
  }
  const auto queue = [&](const auto& function, auto... rest) {
    function.check(
        function.attempt(addresses.data(), sizes.data(), sizes.size(), rest..., 0, on.handle), call,
        on.handle == CU_STREAM_LEGACY ? "Use a stream other than the legacy default one" : "");
    order.finish();
  };
  if (migration == Migration::Discard) return queue(on.cuda.cuMemDiscardBatchAsync);
  queue(migration == Migration::Both ? on.cuda.cuMemDiscardAndPrefetchBatchAsync
                                     : on.cuda.cuMemPrefetchBatchAsync,
        places.values.data(), places.firsts.data(), places.values.size());
}

}  // namespace

void ManagedBuffer::prefetch(const Location& location, const Stream& stream) const {
  const detail::StreamScope on{stream};
  on.refuse_capture("prefetch or discard");
  if (!has_managed_pages("prefetch", *this)) return;
  detail::Ordering order{stream, on};
  order.add(*this);
  on.cuda.cuMemPrefetchAsync(handle(), size(), detail::to_native(location), 0, on.handle);
  order.finish();
}

void ManagedBuffer::discard(const Stream& stream) const {
  const Buffer& self = *this;
  migrate_batch("discard", Migration::Discard, stream, {&self, 1}, {});
}

void ManagedBuffer::discard_prefetch(const Location& location, const Stream& stream) const {
  const Buffer& self = *this;
  migrate_batch("discard_prefetch", Migration::Both, stream, {&self, 1}, {&location, 1});
}

std::optional<Location> ManagedBuffer::last_prefetch_location() const {
  return ManagedRange{*this}.location(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE,
                                      CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID);
}

bool ManagedBuffer::read_mostly() const {
  return ManagedRange{*this}.read(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY) != 0;
}

void ManagedBuffer::set_read_mostly(bool is_read_mostly) const {
  ManagedRange{*this}.advise(is_read_mostly ? CU_MEM_ADVISE_SET_READ_MOSTLY
                                            : CU_MEM_ADVISE_UNSET_READ_MOSTLY);
}

std::optional<Location> ManagedBuffer::preferred_location() const {
  return ManagedRange{*this}.location(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE,
                                      CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID);
}

void ManagedBuffer::set_preferred_location(const std::optional<Location>& location) const {
  ManagedRange{*this}.advise(
      location ? CU_MEM_ADVISE_SET_PREFERRED_LOCATION : CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
      location.value_or(Host{}));
}

std::vector<Location> ManagedBuffer::accessed_by() const {
  std::vector<int> processors(Device::count() + 1, CU_DEVICE_INVALID);
  ManagedRange{*this}.read(CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, processors);
  std::vector<Location> locations;
  for (const int id : processors) {
    if (id == CU_DEVICE_CPU) locations.emplace_back(Host{});
    if (id >= 0) locations.emplace_back(Device{id});
  }
  return locations;
}

void ManagedBuffer::set_accessed_by(std::span<const Location> locations) const {
  for (const Location& location : locations) {
    if (const auto* host = std::get_if<Host>(&location); host && *host != Host{}) {
      throw ValueError(
          "accessed_by does not support one NUMA node (host_numa): use the whole Host");
    }
  }
  const std::vector<Location> before = accessed_by();
  const ManagedRange range{*this};
  const auto change = [&](std::span<const Location> from, std::span<const Location> to) {
    for (const Location& location : to) {
      if (std::ranges::count(from, location) == 0) {
        range.advise(CU_MEM_ADVISE_SET_ACCESSED_BY, location);
      }
    }
    for (const Location& location : from) {
      if (std::ranges::count(to, location) == 0) {
        range.advise(CU_MEM_ADVISE_UNSET_ACCESSED_BY, location);
      }
    }
  };
  try {
    change(before, locations);
  } catch (const Error&) {
    try {
      change(accessed_by(), before);
    } catch (const Error& second) {
      detail::warn(fmt::format("restoring accessed_by: {}", second.what()));
    }
    throw;
  }
}

void prefetch_batch(const Stream& stream, std::span<const Buffer> buffers,
                    std::span<const Location> locations) {
  migrate_batch("prefetch_batch", Migration::Prefetch, stream, buffers, locations);
}

void discard_batch(const Stream& stream, std::span<const Buffer> buffers) {
  migrate_batch("discard_batch", Migration::Discard, stream, buffers, {});
}

void discard_prefetch_batch(const Stream& stream, std::span<const Buffer> buffers,
                            std::span<const Location> locations) {
  migrate_batch("discard_prefetch_batch", Migration::Both, stream, buffers, locations);
}

}  // namespace cupola
