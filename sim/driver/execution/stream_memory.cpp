// Allocation and release in stream order.

#include "driver/execution/stream.hpp"
#include "driver/graph/memory_nodes.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

class OrderedFree final : public Operation {
 public:
  explicit OrderedFree(AllocationPtr allocation) : allocation_(std::move(allocation)) {}

  Lane lane() const override { return Lane::kInstant; }
  bool runs_after_fault() const override { return true; }
  void run(const RunScope& /*scope*/) const override {
    if (allocation_->pool) note_ordered_free(*allocation_->pool);
    free_allocation(allocation_);
  }

 private:
  AllocationPtr allocation_;
};

CUdeviceptr capture_allocation(const Pool& pool, size_t size, Stream& stream) {
  CUDA_MEM_ALLOC_NODE_PARAMS params{.bytesize = size};
  params.poolProps.allocType = pool.placement == Placement::kManaged
                                   ? CU_MEM_ALLOCATION_TYPE_MANAGED
                                   : CU_MEM_ALLOCATION_TYPE_PINNED;
  params.poolProps.location = pool.device != nullptr
                                  ? CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, pool.device->ordinal}
                                  : CUmemLocation{CU_MEM_LOCATION_TYPE_HOST, 0};
  std::vector<CUmemAccessDesc> access;
  access.reserve(pool.granted.size());
  for (const auto& [device, flags] : pool.granted) {
    access.push_back({{CU_MEM_LOCATION_TYPE_DEVICE, device}, flags});
  }
  params.accessDescs = access.data();
  params.accessDescCount = access.size();
  advance_capture(stream,
                  add_allocation_node(*captured_graph(stream), stream.captured.after, params));
  return params.dptr;
}

CUdeviceptr allocate_from_pool(const std::shared_ptr<Pool>& pool, size_t size, Stream& stream) {
  if (size == 0) return 0;
  if (stream.captured) return capture_allocation(*pool, size, stream);
  check_outside_capture(stream);
  check_unsafe_call();
  pool->take(size);
  try {
    return allocate({.placement = pool->placement,
                     .origin = Origin::kPool,
                     .size = size,
                     .device = pool->device != nullptr ? pool->device : stream.context->device,
                     .pool = pool})
        ->address;
  } catch (const std::exception&) {
    pool->give_back(size);
    throw;
  }
}

}  // namespace

extern "C" {

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream handle) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    const auto stream = get_stream(handle);
    result = allocate_from_pool(current_pool(*stream->context->device), size, *stream);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool pool,
                                 CUstream handle) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    result = allocate_from_pool(lookup<Pool>(pool), size, *get_stream(handle));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    if (address == 0) return;
    if (stream->captured) {
      return advance_capture(
          *stream, add_free_node(*captured_graph(*stream), stream->captured.after, address));
    }
    check_outside_capture(*stream);
    check_unsafe_call();
    const auto allocation = allocation_to_free(address);
    if (allocation->origin == Origin::kGraph) return submit(stream, free_graph_memory(*allocation));
    require(allocation->origin == Origin::kPool || (allocation->origin == Origin::kAlloc &&
                                                    allocation->placement == Placement::kDevice),
            "the memory at {:#x} cannot be freed in a stream", address);
    allocation->released = true;
    if (allocation->pool) allocation->pool->give_back(allocation->size);
    append(*stream, std::make_shared<OrderedFree>(allocation));
    throttle(*stream);
  });
}

}  // extern "C"
}  // namespace cupola::sim
