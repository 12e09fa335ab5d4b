#include "checkpoint/segment.hpp"

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

CUmemAllocationProp memory_of_device(int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  return properties;
}

unsigned long long id_of(const StreamScope& stream) {
  unsigned long long id = 0;
  stream.cuda.cuStreamGetId(stream.handle, &id);
  return id;
}

}  // namespace

Segment::Segment(int device, std::size_t bytes) : device_(device) {
  const CUmemAllocationProp properties = memory_of_device(device);
  std::size_t granularity = 0;
  driver().cuMemGetAllocationGranularity(&granularity, &properties,
                                         CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  const std::size_t size = round_up_to(bytes, granularity);
  CUdeviceptr address = 0;
  driver().cuMemAddressReserve(&address, size, 0, 0, 0);
  range_ = {address, size};
}

void Segment::map() {
  if (is_mapped_) return;
  const Driver& cuda = driver();
  const auto [address, size] = range_;
  const CUmemAllocationProp properties = memory_of_device(device_);
  CUmemGenericAllocationHandle memory = 0;
  cuda.cuMemCreate.check(cuda.cuMemCreate.attempt(&memory, size, &properties, 0),
                         fmt::format("cannot get {} MiB on device {}", size >> 20, device_));
  const CUresult mapped = cuda.cuMemMap.attempt(address, size, 0, memory, 0);
  // From here on the mapping alone holds the memory.
  const CUresult released = cuda.cuMemRelease.attempt(memory);
  cuda.cuMemMap.check(mapped);
  is_mapped_ = true;
  try {
    cuda.cuMemRelease.check(released);
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    cuda.cuMemSetAccess(address, size, &access, 1);
  } catch (const Error&) {
    unmap();
    throw;
  }
}

void Segment::unmap() {
  // Unlike a free, unmapping waits for nothing.
  for (; !last_frees_.empty(); last_frees_.erase(last_frees_.begin())) {
    driver().cuEventSynchronize(last_frees_.begin()->second);
    driver().cuEventDestroy(last_frees_.begin()->second);
  }
  if (is_mapped_) driver().cuMemUnmap(range_.address, range_.size);
  is_mapped_ = false;
}

void Segment::destroy() {
  unmap();
  driver().cuMemAddressFree(range_.address, range_.size);
}

void Segment::note_free(const StreamScope& stream) {
  const unsigned long long id = id_of(stream);
  if (!last_frees_.contains(id)) {
    CUevent event = nullptr;
    stream.cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    last_frees_[id] = event;
  }
  stream.cuda.cuEventRecord(last_frees_[id], stream.handle);
}

void Segment::order_after_frees(const StreamScope& stream) {
  if (last_frees_.empty()) return;
  const unsigned long long own = id_of(stream);
  std::erase_if(last_frees_, [&](const auto& entry) {
    const auto& [id, event] = entry;
    if (id == own) return false;
    if (stream.cuda.cuEventQuery.attempt(event) == CUDA_SUCCESS) {
      stream.cuda.cuEventDestroy(event);
      return true;
    }
    stream.cuda.cuStreamWaitEvent(stream.handle, event, 0);
    return false;
  });
}

}  // namespace cupola::detail
