#include "checkpoint/parking_state.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "core/profiler_range.hpp"
#include "device/capture.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

// No GPU has this much, and rounding it up cannot overflow.
constexpr std::size_t kLargestParkable = std::size_t{1} << 48;

struct ParkingRegistry {
  std::mutex mutex;
  std::vector<std::weak_ptr<ParkingState>> states;
};

std::size_t bytes_in(const std::vector<AddressRange>& ranges) {
  std::size_t total = 0;
  for (const AddressRange& range : ranges) total += range.size;
  return total;
}

}  // namespace

std::shared_ptr<ParkingState> ParkingState::make(Device device) {
  auto state = make_state<ParkingState>(device);
  auto& registry = immortal<ParkingRegistry>();
  const std::lock_guard lock{registry.mutex};
  std::erase_if(registry.states, [](const auto& other) { return other.expired(); });
  registry.states.push_back(state);
  return state;
}

std::vector<std::shared_ptr<ParkingState>> ParkingState::all() {
  std::vector<std::shared_ptr<ParkingState>> alive;
  auto& registry = immortal<ParkingRegistry>();
  const std::lock_guard lock{registry.mutex};
  for (const auto& state : registry.states) {
    if (auto held = state.lock()) alive.push_back(std::move(held));
  }
  return alive;
}

ParkingState::ParkingState(Device device)
    : context(primary_context(device.id())), gpu(device.uuid()) {}

bool ParkingState::free() {
  set_parked(false);
  const RelaxedCapture relaxed;
  const ContextScope scope{*context};
  // One part's failure must not keep the others from being given back.
  std::exception_ptr failure;
  const auto attempt = [&failure](const auto& give_back) {
    try {
      give_back();
    } catch (const Error&) {
      failure = std::current_exception();
    }
  };
  for (auto& entry : segments_) attempt([&] { entry.second.destroy(); });
  attempt([this] { host_.release(); });
  if (failure) std::rethrow_exception(failure);
  return true;
}

std::uintptr_t ParkingState::allocate(std::size_t size, const Stream& stream) {
  const StreamScope on{stream};
  if (on.context->handle != context->handle) {
    fail<ValueError>("the stream is not in the primary context of device {}, as the resource is",
                     context->device);
  }
  if (size > kLargestParkable) fail<OutOfMemoryError>("cannot allocate {} bytes", size);
  on.refuse_capture("allocate parkable memory");
  const RelaxedCapture relaxed;
  const std::lock_guard lock{mutex_};
  if (is_parked) throw StateError("cannot allocate from a parked resource: unpark it first");
  if (const auto address = blocks_.take(size)) {
    try {
      segment_at(*address).order_after_frees(on);
    } catch (const Error&) {
      blocks_.give_back(*address);
      throw;
    }
    return *address;
  }
  try {
    return allocate_in_new_segment(size);
  } catch (const OutOfMemoryError&) {
    drop_empty_segments();
    return allocate_in_new_segment(size);
  }
}

std::uintptr_t ParkingState::allocate_in_new_segment(std::size_t size) {
  Segment segment{context->device, BlockMap::segment_for(size)};
  try {
    segment.map();
  } catch (const Error&) {
    segment.destroy();
    throw;
  }
  const BlockMap::Range range = segment.range();
  segments_.emplace(range.address, std::move(segment));
  blocks_.take_from_new(range, size);
  return range.address;
}

void ParkingState::deallocate(std::uintptr_t address, const Stream& stream) {
  const StreamScope on{stream};
  on.refuse_capture("free parkable memory");
  // An event is recorded in its own context only.
  const bool is_foreign = on.context->handle != context->handle;
  if (is_foreign) on.cuda.cuStreamSynchronize(on.handle);
  const std::lock_guard lock{mutex_};
  blocks_.check(address);
  if (!is_parked && !is_foreign) segment_at(address).note_free(on);
  blocks_.give_back(address);
}

void ParkingState::mark_scratch(std::uintptr_t address, bool is_scratch) {
  const std::lock_guard lock{mutex_};
  blocks_.mark_scratch(address, is_scratch);
}

void ParkingState::set_tenant(std::shared_ptr<checkpoint::Tenant> tenant) {
  const std::lock_guard lock{mutex_};
  if (!tenant_) tenant_.swap(tenant);
}

std::shared_ptr<checkpoint::Tenant> ParkingState::tenant() const {
  const std::lock_guard lock{mutex_};
  return tenant_;
}

std::vector<AddressRange> ParkingState::dropped_by_tenant(bool with_unused) const {
  const std::shared_ptr<checkpoint::Tenant> inner = tenant();
  if (!inner || is_all_scratch) return {};
  std::vector<AddressRange> ranges = inner->scratch();
  if (with_unused) std::ranges::copy(inner->unused(), std::back_inserter(ranges));
  std::ranges::sort(ranges, {}, &AddressRange::address);
  return ranges;
}

std::vector<AddressRange> ParkingState::kept(const std::vector<AddressRange>& dropped) const {
  std::vector<AddressRange> ranges;
  if (is_all_scratch) return ranges;
  auto hole = dropped.begin();
  for (const auto& entry : segments_) {
    for (const auto [address, size] : blocks_.kept_in(entry.second.range())) {
      std::uintptr_t start = address;
      for (; hole != dropped.end() && hole->address < address + size; ++hole) {
        if (hole->address > start) ranges.push_back({start, hole->address - start});
        start = std::max(start, hole->address + hole->size);
      }
      if (start < address + size) ranges.push_back({start, address + size - start});
    }
  }
  return ranges;
}

void ParkingState::park() {
  const ProfilerRange range{"park"};
  const ContextScope scope{*context};
  // First without the lock, which a host callback among the work may want.
  scope.cuda.cuCtxSynchronize();
  safe_point();
  const std::vector<AddressRange> dropped = dropped_by_tenant(true);
  const std::lock_guard lock{mutex_};
  if (!is_parked) {
    set_parked(true);
    try {
      scope.cuda.cuCtxSynchronize();
      copy_out(kept(dropped));
    } catch (...) {
      set_parked(false);
      throw;
    }
  }
  drop_empty_segments();
  for (auto& [address, segment] : segments_) segment.unmap();
}

void ParkingState::copy_out(const std::vector<AddressRange>& ranges) {
  const std::size_t needed = bytes_in(ranges);
  const std::size_t wanted = std::max(needed, host_reserved_);
  if (host_.size() < needed || host_.size() > wanted + wanted / 20 + 4096) host_.acquire(wanted);

  saved_.clear();
  std::uintptr_t next = host_.address();
  const Driver& cuda = driver();
  for (const AddressRange& range : ranges) {
    cuda.cuMemcpyAsync(next, range.address, range.size, CU_STREAM_PER_THREAD);
    saved_[segment_at(range.address).range().address].push_back({range, next});
    next += range.size;
  }
  cuda.cuStreamSynchronize(CU_STREAM_PER_THREAD);
}

void ParkingState::unpark() {
  const ProfilerRange profiled{"unpark"};
  const ContextScope scope{*context};
  safe_point();
  const RelaxedCapture relaxed;
  const std::lock_guard lock{mutex_};
  if (!is_parked) return;
  drop_empty_segments();
  try {
    // Each segment is mapped while the one before it fills.
    for (auto& [address, segment] : segments_) {
      segment.map();
      for (const auto& [range, host] : saved_[address]) {
        scope.cuda.cuMemcpyAsync(range.address, host, range.size, CU_STREAM_PER_THREAD);
      }
    }
    scope.cuda.cuStreamSynchronize(CU_STREAM_PER_THREAD);
  } catch (const Error&) {
    if (scope.cuda.cuStreamSynchronize.attempt(CU_STREAM_PER_THREAD) == CUDA_SUCCESS) {
      for (auto& [address, segment] : segments_) segment.unmap();
    }
    throw;
  }
  saved_.clear();
  set_parked(false);
}

void ParkingState::reserve_host_memory(std::size_t bytes) {
  const ContextScope scope{*context};
  const std::vector<AddressRange> dropped = dropped_by_tenant(true);
  const std::lock_guard lock{mutex_};
  if (is_parked) throw StateError("the host memory of a parked resource is in use");
  const std::size_t wanted = std::max(bytes, bytes_in(kept(dropped)));
  if (host_.size() < wanted) host_.acquire(wanted);
  host_reserved_ = bytes;
}

void ParkingState::trim() {
  const ContextScope scope{*context};
  scope.cuda.cuCtxSynchronize();
  safe_point();
  const std::lock_guard lock{mutex_};
  drop_empty_segments();
  if (is_parked) return;
  host_.release();
  host_reserved_ = 0;
}

void ParkingState::release_unused() {
  const ContextScope scope{*context};
  const std::lock_guard lock{mutex_};
  drop_empty_segments();
}

checkpoint::ParkingUsage ParkingState::usage() const {
  const std::vector<AddressRange> scratch = dropped_by_tenant(false);
  const std::lock_guard lock{mutex_};
  checkpoint::ParkingUsage usage{blocks_.allocated(), blocks_.allocated() - bytes_in(kept(scratch)),
                                 0, host_.size()};
  for (const auto& [address, segment] : segments_) {
    if (!is_parked || !blocks_.is_empty(segment.range())) usage.device += segment.range().size;
  }
  return usage;
}

Segment& ParkingState::segment_at(std::uintptr_t address) {
  return std::prev(segments_.upper_bound(address))->second;
}

void ParkingState::drop_empty_segments() {
  for (auto entry = segments_.begin(); entry != segments_.end();) {
    if (!blocks_.is_empty(entry->second.range())) {
      ++entry;
      continue;
    }
    // If this fails the segment is still whole, for the next try.
    entry->second.unmap();
    Segment segment = std::move(entry->second);
    entry = segments_.erase(entry);
    blocks_.remove_empty(segment.range());
    segment.destroy();
  }
}

void ParkingState::set_parked(bool parked) {
  if (is_parked.exchange(parked) != parked) parked_resources += parked ? 1 : -1;
}

}  // namespace cupola::detail
