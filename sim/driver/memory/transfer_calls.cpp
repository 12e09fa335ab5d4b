// The many spellings of a copy and of a fill, and which of them block the caller.

#include <bit>
#include <optional>

#include "driver/core/settings.hpp"
#include "driver/memory/batch.hpp"
#include "driver/memory/transfer.hpp"

namespace cupola::sim {
namespace {

/// The stream of an Async function; the others have none and use the default stream.
using AsyncStream = std::optional<CUstream>;

void submit_copy(const CUDA_MEMCPY3D& params, AsyncStream async) {
  const auto stream = get_stream(async.value_or(nullptr));
  if (params.WidthInBytes == 0 || params.Height == 0 || params.Depth == 0) return;
  const auto copy = std::make_shared<Copy>(params, stream->context);
  if (!async) check_outside_capture(*stream);
  if (stream->captured) return submit(stream, copy);
  const Memory from = copy->source.memory;
  const Memory to = copy->destination.memory;
  const bool blocks =
      async ? to == Memory::kPageable || (from != Memory::kDevice && to != Memory::kDevice)
            : from != Memory::kDevice || to != Memory::kDevice;
  if (!blocks && from == Memory::kPageable && !settings().reads_pageable) copy->stage_source();
  submit(stream, copy);
  if (blocks) synchronize(stream);
}

struct LinearEnd {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
};

LinearEnd on_host(const void* pointer) { return {CU_MEMORYTYPE_HOST, pointer, 0}; }
LinearEnd on_device(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, nullptr, address}; }
LinearEnd anywhere(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, nullptr, address}; }

CUDA_MEMCPY3D linear_copy(LinearEnd to, LinearEnd from, size_t size) {
  return {.srcMemoryType = from.type,
          .srcHost = from.host,
          .srcDevice = from.device,
          .dstMemoryType = to.type,
          .dstHost = const_cast<void*>(to.host),
          .dstDevice = to.device,
          .WidthInBytes = size,
          .Height = 1,
          .Depth = 1};
}

void check_copy_attributes(const CUmemcpyAttributes& attributes) {
  require(attributes.srcAccessOrder >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM &&
              attributes.srcAccessOrder <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY,
          "each copy needs an order of access to its source");
  require_flags(attributes.flags, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
  for (const CUmemLocation hint : {attributes.srcLocHint, attributes.dstLocHint}) {
    if (hint.type != CU_MEM_LOCATION_TYPE_NONE) checked_location(hint);
  }
}

CUresult copy_bytes(const char* function, LinearEnd to, LinearEnd from, size_t size,
                    AsyncStream async = {}) {
  return call(function, [&] { submit_copy(linear_copy(to, from, size), async); });
}

CUresult copy_rows(const char* function, const CUDA_MEMCPY2D* params, AsyncStream async = {}) {
  return call(function, [&] {
    const CUDA_MEMCPY2D& rows = deref(params);
    submit_copy({.srcXInBytes = rows.srcXInBytes,
                 .srcY = rows.srcY,
                 .srcMemoryType = rows.srcMemoryType,
                 .srcHost = rows.srcHost,
                 .srcDevice = rows.srcDevice,
                 .srcArray = rows.srcArray,
                 .srcPitch = rows.srcPitch,
                 .dstXInBytes = rows.dstXInBytes,
                 .dstY = rows.dstY,
                 .dstMemoryType = rows.dstMemoryType,
                 .dstHost = rows.dstHost,
                 .dstDevice = rows.dstDevice,
                 .dstArray = rows.dstArray,
                 .dstPitch = rows.dstPitch,
                 .WidthInBytes = rows.WidthInBytes,
                 .Height = rows.Height,
                 .Depth = 1},
                async);
  });
}

template <class Element>
CUresult fill_rows(const char* function, CUdeviceptr address, size_t pitch, Element value,
                   size_t width, size_t height, AsyncStream async = {}) {
  return call(function, [&] {
    const auto stream = get_stream(async.value_or(nullptr));
    if (width == 0 || height == 0) return;
    const auto fill = std::make_shared<Fill>(
        CUDA_MEMSET_NODE_PARAMS{address, pitch, value, sizeof value, width, height},
        stream->context);
    if (!async) check_outside_capture(*stream);
    submit(stream, fill);
    if (!async && fill->destination.memory == Memory::kPinned) synchronize(stream);
  });
}

/// The two structs differ only in the contexts, which the addresses already tell.
CUDA_MEMCPY3D without_contexts(CUDA_MEMCPY3D_PEER params) {
  params.srcContext = params.dstContext = nullptr;
  return std::bit_cast<CUDA_MEMCPY3D>(params);
}

}  // namespace

extern "C" {

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_bytes(__func__, anywhere(to), anywhere(from), size);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_bytes(__func__, anywhere(to), anywhere(from), size, stream);
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                               CUmemcpyAttributes* attributes, size_t* firsts, size_t runs,
                               CUstream handle) {
  return call(__func__, [&] {
    const auto stream = stream_for_batch(handle, count);
    require(to != nullptr && from != nullptr && sizes != nullptr, "an array is null");
    const auto each = spread_over_batch(attributes, firsts, runs, count);
    std::vector<ActionPtr> copies;
    // No order is promised, so they run in the one that is least expected.
    for (size_t i = count; i-- > 0;) {
      check_copy_attributes(each[i]);
      const auto copy = std::make_shared<Copy>(
          linear_copy(anywhere(to[i]), anywhere(from[i]), sizes[i]), stream->context);
      if (each[i].srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL)
        copy->stage_source();
      copies.push_back(copy);
    }
    for (const ActionPtr& copy : copies) append(*stream, copy);
    throttle(*stream);
  });
}

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                            CUmemcpyAttributes* attributes, size_t* firsts, size_t runs,
                            size_t* failed, CUstream handle) {
  set_if_wanted(failed, SIZE_MAX);  // Which says that a failure is not that of any one copy.
  return cuMemcpyBatchAsync_v2(to, from, sizes, count, attributes, firsts, runs, handle);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return copy_bytes(__func__, on_device(to), on_host(from), size);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy_bytes(__func__, on_device(to), on_host(from), size, stream);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return copy_bytes(__func__, on_host(to), on_device(from), size);
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_bytes(__func__, on_host(to), on_device(from), size, stream);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_bytes(__func__, on_device(to), on_device(from), size);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_bytes(__func__, on_device(to), on_device(from), size, stream);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                      CUcontext /*from_context*/, size_t size) {
  return copy_bytes(__func__, on_device(to), on_device(from), size);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                           CUcontext /*from_context*/, size_t size, CUstream stream) {
  return copy_bytes(__func__, on_device(to), on_device(from), size, stream);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* params) { return copy_rows(__func__, params); }

CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D* params) { return copy_rows(__func__, params); }

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* params, CUstream stream) {
  return copy_rows(__func__, params, stream);
}

CUresult cuMemcpy3D_v2(const CUDA_MEMCPY3D* params) {
  return call(__func__, [&] { submit_copy(deref(params), {}); });
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* params, CUstream stream) {
  return call(__func__, [&] { submit_copy(deref(params), stream); });
}

CUresult cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER* params) {
  return call(__func__, [&] { submit_copy(without_contexts(deref(params)), {}); });
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* params, CUstream stream) {
  return call(__func__, [&] { submit_copy(without_contexts(deref(params)), stream); });
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t count) {
  return fill_rows(__func__, address, 0, value, count, 1);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return fill_rows(__func__, address, 0, value, count, 1, stream);
}

CUresult cuMemsetD2D8_v2(CUdeviceptr address, size_t pitch, unsigned char value, size_t width,
                         size_t height) {
  return fill_rows(__func__, address, pitch, value, width, height);
}

CUresult cuMemsetD2D8Async(CUdeviceptr address, size_t pitch, unsigned char value, size_t width,
                           size_t height, CUstream stream) {
  return fill_rows(__func__, address, pitch, value, width, height, stream);
}

CUresult cuMemsetD16_v2(CUdeviceptr address, unsigned short value, size_t count) {
  return fill_rows(__func__, address, 0, value, count, 1);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count,
                          CUstream stream) {
  return fill_rows(__func__, address, 0, value, count, 1, stream);
}

CUresult cuMemsetD2D16_v2(CUdeviceptr address, size_t pitch, unsigned short value, size_t width,
                          size_t height) {
  return fill_rows(__func__, address, pitch, value, width, height);
}

CUresult cuMemsetD2D16Async(CUdeviceptr address, size_t pitch, unsigned short value, size_t width,
                            size_t height, CUstream stream) {
  return fill_rows(__func__, address, pitch, value, width, height, stream);
}

CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count) {
  return fill_rows(__func__, address, 0, value, count, 1);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return fill_rows(__func__, address, 0, value, count, 1, stream);
}

CUresult cuMemsetD2D32_v2(CUdeviceptr address, size_t pitch, unsigned value, size_t width,
                          size_t height) {
  return fill_rows(__func__, address, pitch, value, width, height);
}

CUresult cuMemsetD2D32Async(CUdeviceptr address, size_t pitch, unsigned value, size_t width,
                            size_t height, CUstream stream) {
  return fill_rows(__func__, address, pitch, value, width, height, stream);
}

}  // extern "C"
}  // namespace cupola::sim
