#include <iterator>

#include "runtime/copies.hpp"

extern "C" CUresult cuMemcpy3D_v2_ptds(const CUDA_MEMCPY3D* copy);
extern "C" CUresult cuMemsetD2D8_v2_ptds(CUdeviceptr to, size_t pitch, unsigned char value,
                                         size_t width, size_t height);

namespace cupola::sim::runtime {
namespace {

cudaMemcpy3DParms pitched_copy(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                               size_t width, size_t height, cudaMemcpyKind kind) {
  require(height <= 1 || (width <= to_pitch && width <= from_pitch), cudaErrorInvalidPitchValue);
  return {.srcPtr = {const_cast<void*>(from), from_pitch, width, height},
          .dstPtr = {to, to_pitch, width, height},
          .extent = {width, height, 1},
          .kind = kind};
}

cudaMemcpy3DParms without_devices(const cudaMemcpy3DPeerParms& copy) {
  return {copy.srcArray, copy.srcPos, copy.srcPtr, copy.dstArray,
          copy.dstPos,   copy.dstPtr, copy.extent, cudaMemcpyDefault};
}

cudaError_t run_fill(cudaPitchedPtr to, int value, cudaExtent extent, MaybeStream stream = {}) {
  return call([&] {
    const auto fill = null_stream_is_per_thread ? cuMemsetD2D8_v2_ptds : cuMemsetD2D8;
    for (size_t slice = 0; slice < extent.depth && extent.width > 0 && extent.height > 0; ++slice) {
      const CUdeviceptr first = address_of(to.ptr) + slice * to.ysize * to.pitch;
      check(stream ? cuMemsetD2D8Async(first, to.pitch, value, extent.width, extent.height,
                                       native(*stream))
                   : fill(first, to.pitch, value, extent.width, extent.height));
    }
  });
}

/// No bytes give a null pointer, where the driver would refuse.
cudaError_t allocate(void** pointer, size_t size, const auto& from_driver) {
  return call([&] {
    deref(pointer) = nullptr;
    if (size > 0) check(from_driver(reinterpret_cast<CUdeviceptr*>(pointer)));
  });
}

}  // namespace

CUDA_MEMCPY3D native_copy(const cudaMemcpy3DParms& copy) {
  require(static_cast<unsigned>(copy.kind) <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  // Where an array takes part, its place and the width count elements.
  const auto unit = [](cudaArray_t array) { return array != nullptr ? element_size(array) : 1; };
  // A side that is said to be on the device must be; one that is said to be on the host may be
  // anywhere.
  const auto type = [&](cudaArray_t array, cudaMemcpyKind with_host) {
    if (array != nullptr) return CU_MEMORYTYPE_ARRAY;
    return copy.kind == with_host || copy.kind == cudaMemcpyDeviceToDevice ? CU_MEMORYTYPE_DEVICE
                                                                           : CU_MEMORYTYPE_UNIFIED;
  };
  return {.srcXInBytes = copy.srcPos.x * unit(copy.srcArray),
          .srcY = copy.srcPos.y,
          .srcZ = copy.srcPos.z,
          .srcMemoryType = type(copy.srcArray, cudaMemcpyDeviceToHost),
          .srcDevice = address_of(copy.srcPtr.ptr),
          .srcArray = as<CUarray>(copy.srcArray),
          .srcPitch = copy.srcPtr.pitch,
          .srcHeight = copy.srcPtr.ysize,
          .dstXInBytes = copy.dstPos.x * unit(copy.dstArray),
          .dstY = copy.dstPos.y,
          .dstZ = copy.dstPos.z,
          .dstMemoryType = type(copy.dstArray, cudaMemcpyHostToDevice),
          .dstDevice = address_of(copy.dstPtr.ptr),
          .dstArray = as<CUarray>(copy.dstArray),
          .dstPitch = copy.dstPtr.pitch,
          .dstHeight = copy.dstPtr.ysize,
          .WidthInBytes =
              copy.extent.width * unit(copy.srcArray != nullptr ? copy.srcArray : copy.dstArray),
          .Height = copy.extent.height,
          .Depth = copy.extent.depth};
}

cudaError_t run_copy(const std::function<cudaMemcpy3DParms()>& describe, MaybeStream stream) {
  return call([&] {
    const CUDA_MEMCPY3D copy = native_copy(describe());
    if (copy.WidthInBytes == 0 || copy.Height == 0 || copy.Depth == 0) return;
    if (stream) return check(cuMemcpy3DAsync(&copy, native(*stream)));
    check(null_stream_is_per_thread ? cuMemcpy3D_v2_ptds(&copy) : cuMemcpy3D(&copy));
  });
}

cudaMemcpy3DParms linear_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return pitched_copy(to, size, from, size, size, 1, kind);
}

cudaMemcpy3DParms copy_to_symbol(const void* symbol, const void* from, size_t size, size_t offset,
                                 cudaMemcpyKind kind) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost,
          cudaErrorInvalidMemcpyDirection);
  return linear_copy(symbol_address(symbol, offset, size), from, size, kind);
}

cudaMemcpy3DParms copy_from_symbol(void* to, const void* symbol, size_t size, size_t offset,
                                   cudaMemcpyKind kind) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice,
          cudaErrorInvalidMemcpyDirection);
  return linear_copy(to, symbol_address(symbol, offset, size), size, kind);
}

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return allocate(pointer, size, [&](CUdeviceptr* address) { return cuMemAlloc(address, size); });
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size,
                  [&](CUdeviceptr* address) { return cuMemAllocManaged(address, size, flags); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size,
                  [&](CUdeviceptr*) { return cuMemHostAlloc(pointer, size, flags); });
}

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  if (pitch != nullptr) *pitch = 0;
  return allocate(pointer, width == 0 ? 0 : height, [&](CUdeviceptr* address) {
    return cuMemAllocPitch(address, pitch, width, height, 4);
  });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* result, cudaExtent extent) {
  size_t rows = 0;
  if (result == nullptr || __builtin_mul_overflow(extent.height, extent.depth, &rows))
    return last_error = cudaErrorInvalidValue;
  *result = {nullptr, 0, extent.width, extent.height};
  return cudaMallocPitch(&result->ptr, &result->pitch, extent.width, rows);
}

cudaError_t cudaFree(void* pointer) {
  return call([&] { check(pointer != nullptr ? cuMemFree(address_of(pointer)) : CUDA_SUCCESS); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return call([&] { check(pointer != nullptr ? cuMemFreeHost(pointer) : CUDA_SUCCESS); });
}

// The host and the device may use managed memory at the same time, so attaching changes nothing.
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* /*pointer*/, size_t /*size*/,
                                     unsigned /*flags*/) {
  unsigned flags = 0;
  return cudaStreamGetFlags(stream, &flags);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  return call([&] {
    cudaPointerAttributes& facts = deref(result) = {};
    unsigned is_managed = 0;
    CUpointer_attribute names[]{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                CU_POINTER_ATTRIBUTE_HOST_POINTER, CU_POINTER_ATTRIBUTE_IS_MANAGED};
    void* places[]{&facts.type, &facts.device, static_cast<void*>(&facts.devicePointer),
                   static_cast<void*>(&facts.hostPointer), &is_managed};
    check(cuPointerGetAttributes(std::size(names), names, places, address_of(pointer)));
    if (is_managed != 0) facts.type = cudaMemoryTypeManaged;
    if (facts.type == cudaMemoryTypeUnregistered)
      facts = {.device = cudaInvalidDeviceId, .hostPointer = const_cast<void*>(pointer)};
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return run_copy([&] { return linear_copy(to, from, size, kind); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return run_copy([&] { return linear_copy(to, from, size, kind); }, stream);
}

cudaError_t cudaMemcpyPeer(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                           size_t size) {
  return run_copy([&] { return linear_copy(to, from, size, cudaMemcpyDeviceToDevice); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t size, cudaStream_t stream) {
  return run_copy([&] { return linear_copy(to, from, size, cudaMemcpyDeviceToDevice); }, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                               cudaMemcpyKind kind) {
  return run_copy([&] { return copy_to_symbol(symbol, from, size, offset, kind); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return run_copy([&] { return copy_to_symbol(symbol, from, size, offset, kind); }, stream);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                                 cudaMemcpyKind kind) {
  return run_copy([&] { return copy_from_symbol(to, symbol, size, offset, kind); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return run_copy([&] { return copy_from_symbol(to, symbol, size, offset, kind); }, stream);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return run_copy(
      [&] { return pitched_copy(to, to_pitch, from, from_pitch, width, height, kind); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return run_copy([&] { return pitched_copy(to, to_pitch, from, from_pitch, width, height, kind); },
                  stream);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) {
  return run_copy([&] { return deref(copy); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return run_copy([&] { return deref(copy); }, stream);
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* copy) {
  return run_copy([&] { return without_devices(deref(copy)); });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* copy, cudaStream_t stream) {
  return run_copy([&] { return without_devices(deref(copy)); }, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return run_fill({to, size}, value, {size, 1, 1});
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return run_fill({to, size}, value, {size, 1, 1}, stream);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return run_fill({to, pitch}, value, {width, height, 1});
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return run_fill({to, pitch}, value, {width, height, 1}, stream);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return run_fill(to, value, extent);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return run_fill(to, value, extent, stream);
}

}  // extern "C"
}  // namespace cupola::sim::runtime
