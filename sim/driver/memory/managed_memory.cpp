// Advice, prefetches and discards. Managed memory never moves here, so they only keep the books,
// except that a discard spoils the contents.

#include <unistd.h>

#include <algorithm>

#include "driver/memory/address_space.hpp"
#include "driver/memory/batch.hpp"
#include "driver/memory/transfer.hpp"

namespace cupola::sim {
namespace {

constexpr unsigned kDiscardedByte = 0xDD;

/// The advice for the whole pages that a range touches, as runs of pages that have the same.
std::vector<Advice*> advice_for(uint64_t address, uint64_t size) {
  const auto allocation = find_allocation(address);
  require(allocation && allocation->placement == Placement::kManaged, "{:#x} is not managed memory",
          address);
  require(size > 0 && size <= allocation->end() - address,
          "the {} bytes at {:#x} are not within one allocation", size, address);
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  auto& runs = allocation->advice;
  runs.try_emplace(0);
  const auto split = [&](uint64_t at) {
    return runs.try_emplace(at, std::prev(runs.upper_bound(at))->second).first;
  };
  const auto end = split(round_up(address + size, page));
  std::vector<Advice*> found;
  for (auto run = split(address / page * page); run != end; ++run) found.push_back(&run->second);
  return found;
}

CUdevice processor_at(CUmemLocation location) {
  if (location.type == CU_MEM_LOCATION_TYPE_NONE) return CU_DEVICE_INVALID;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

CUdevice accessor_at(CUmemLocation location) {
  require(
      location.type == CU_MEM_LOCATION_TYPE_DEVICE || location.type == CU_MEM_LOCATION_TYPE_HOST,
      "only a device or the whole host can be said to access memory");
  return processor_at(checked_location(location));
}

void apply_advice(Advice& run, CUmem_advise advice, CUmemLocation location) {
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY: run.read_mostly = true; return;
    case CU_MEM_ADVISE_UNSET_READ_MOSTLY: run.read_mostly = false; return;
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION: run.preferred = checked_location(location); return;
    case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION: run.preferred = {}; return;
    case CU_MEM_ADVISE_SET_ACCESSED_BY: run.accessed_by.insert(accessor_at(location)); return;
    case CU_MEM_ADVISE_UNSET_ACCESSED_BY: run.accessed_by.erase(accessor_at(location)); return;
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "there is no advice {}", static_cast<int>(advice));
}

/// What all the pages of a range agree on.
Advice common_advice(const std::vector<Advice*>& runs) {
  Advice common = *runs.front();
  const auto keep_if_same = [](CUmemLocation& kept, CUmemLocation other) {
    if (kept.type != other.type || kept.id != other.id) kept = {};
  };
  for (const Advice* run : runs) {
    common.read_mostly &= run->read_mostly;
    keep_if_same(common.preferred, run->preferred);
    keep_if_same(common.prefetched, run->prefetched);
    std::erase_if(common.accessed_by, [&](CUdevice id) { return !run->accessed_by.contains(id); });
  }
  return common;
}

int range_attribute(const Advice& advice, CUmem_range_attribute attribute) {
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY: return advice.read_mostly;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION: return processor_at(advice.preferred);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE: return advice.preferred.type;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID: return advice.preferred.id;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION: return processor_at(advice.prefetched);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE: return advice.prefetched.type;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID: return advice.prefetched.id;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE, "there is no range attribute {}",
             static_cast<int>(attribute));
  }
}

/// `targets` is empty, or has a place for each range. Nothing is done unless all is in order.
void migrate(Stream& stream, const CUdeviceptr* addresses, const size_t* sizes, size_t count,
             bool discards, std::vector<CUmemLocation> targets) {
  require(addresses != nullptr && sizes != nullptr, "the addresses or the sizes are null");
  for (size_t i = 0; i < count; ++i) advice_for(addresses[i], sizes[i]);
  for (CUmemLocation& target : targets) target = checked_location(target);
  for (size_t i = 0; i < count; ++i) {
    const CUDA_MEMSET_NODE_PARAMS spoil{addresses[i], 0, kDiscardedByte, 1, sizes[i], 1};
    append(stream, discards ? std::make_shared<Fill>(spoil, stream.context) : nullptr);
    if (targets.empty()) continue;
    for (Advice* run : advice_for(addresses[i], sizes[i])) run->prefetched = targets[i];
  }
  throttle(stream);
}

}  // namespace

extern "C" {

CUresult cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                        CUmemLocation location) {
  return call(__func__, [&] {
    current_context();
    for (Advice* run : advice_for(address, size)) apply_advice(*run, advice, location);
  });
}

CUresult cuMemRangeGetAttribute(void* data, size_t data_size, CUmem_range_attribute attribute,
                                CUdeviceptr address, size_t size) {
  return call(__func__, [&] {
    current_context();
    const Advice advice = common_advice(advice_for(address, size));
    const std::span result(&deref(static_cast<int*>(data)), data_size / sizeof(int));
    const bool is_list = attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY;
    require(data_size % sizeof(int) == 0 && (is_list ? !result.empty() : result.size() == 1),
            "{} bytes do not suit the attribute", data_size);
    std::ranges::fill(result, is_list ? CU_DEVICE_INVALID : range_attribute(advice, attribute));
    if (!is_list) return;
    std::copy_n(advice.accessed_by.begin(), std::min(advice.accessed_by.size(), result.size()),
                result.begin());
  });
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation location,
                               unsigned flags, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    require_flags(flags, 0);
    check_outside_capture(*stream);
    migrate(*stream, &address, &size, 1, false, {location});
  });
}

CUresult cuMemPrefetchBatchAsync(CUdeviceptr* addresses, size_t* sizes, size_t count,
                                 CUmemLocation* locations, size_t* firsts, size_t runs,
                                 unsigned long long flags, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = stream_for_batch(handle, count);
    require_flags(flags, 0);
    migrate(*stream, addresses, sizes, count, false,
            spread_over_batch(locations, firsts, runs, count));
  });
}

CUresult cuMemDiscardBatchAsync(CUdeviceptr* addresses, size_t* sizes, size_t count,
                                unsigned long long flags, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = stream_for_batch(handle, count);
    require_flags(flags, 0);
    migrate(*stream, addresses, sizes, count, true, {});
  });
}

CUresult cuMemDiscardAndPrefetchBatchAsync(CUdeviceptr* addresses, size_t* sizes, size_t count,
                                           CUmemLocation* locations, size_t* firsts, size_t runs,
                                           unsigned long long flags, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = stream_for_batch(handle, count);
    require_flags(flags, 0);
    migrate(*stream, addresses, sizes, count, true,
            spread_over_batch(locations, firsts, runs, count));
  });
}

}  // extern "C"
}  // namespace cupola::sim
