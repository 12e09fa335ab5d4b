#include "checkpoint/segment.hpp"

#include "memory/resources/device_pages.hpp"

namespace cupola::detail {
namespace {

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
  if (!is_mapped_) map_device_pages(device_, range_);
  is_mapped_ = true;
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
