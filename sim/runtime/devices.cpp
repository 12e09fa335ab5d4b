// Devices, contexts and errors.

#include <map>
#include <mutex>
#include <utility>

#include "runtime/call.hpp"

extern "C" CUresult cuProfilerStart();
extern "C" CUresult cuProfilerStop();

namespace cupola::sim::runtime {
namespace {

struct Primaries {
  std::mutex mutex;
  std::map<int, CUcontext> contexts;
};

Primaries& primaries() {
  static auto& all = *new Primaries;  // Destructors of the program's globals still make calls.
  return all;
}

int checked_device(int ordinal) {
  CUdevice device = 0;
  check(cuDeviceGet(&device, ordinal));
  return device;
}

int current_device() {
  CUcontext context = nullptr;
  CUdevice device = 0;
  check(cuCtxGetCurrent(&context));
  if (context != nullptr) check(cuCtxGetDevice(&device));
  return device;
}

/// For the errors that only the runtime has.
const char* own_error_text(cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidPitchValue: return "invalid pitch argument";
    case cudaErrorInvalidSymbol: return "invalid device symbol";
    case cudaErrorInvalidHostPointer: return "invalid host pointer";
    case cudaErrorInvalidDevicePointer: return "invalid device pointer";
    case cudaErrorInvalidMemcpyDirection: return "invalid copy direction for memcpy";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorMissingConfiguration: return "__global__ function call is not configured";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    default: return cudaGetErrorName(error);
  }
}

}  // namespace

CUcontext primary_context(int device) {
  const std::lock_guard lock{primaries().mutex};
  CUcontext& context = primaries().contexts[checked_device(device)];
  if (context == nullptr) check(cuDevicePrimaryCtxRetain(&context, device));
  return context;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  if (context == nullptr) check(cuCtxSetCurrent(context = primary_context(0)));
  return context;
}

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorName(cudaError_t error) {
#define X(name) \
  if (error == (name)) return #name;
#include "runtime_errors.def"
#undef X
  return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  return cuGetErrorString(static_cast<CUresult>(error), &text) == CUDA_SUCCESS
             ? text
             : own_error_text(error);
}

cudaError_t cudaDriverGetVersion(int* version) {
  return static_cast<cudaError_t>(cuDriverGetVersion(version));
}

cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  if (count != nullptr) *count = 0;
  return call_without_context([&] { check(cuDeviceGetCount(count)); });
}

cudaError_t cudaGetDevice(int* device) {
  return call_without_context([&] { deref(device) = current_device(); });
}

// Since Maxwell, banks have four bytes whatever a program asks for.
cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks) {
  return call([&] { deref(banks) = cudaSharedMemBankSizeFourByte; });
}
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig /*banks*/) {
  return call([] {});
}
cudaError_t cudaFuncSetSharedMemConfig(const void* /*kernel*/, cudaSharedMemConfig /*banks*/) {
  return call([] {});
}

cudaError_t cudaSetDevice(int device) {
  return call_without_context([&] { check(cuCtxSetCurrent(primary_context(device))); });
}

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
  return call_without_context([&] {
    if (flags == cudaInitDeviceFlagsAreValid)
      check(cuDevicePrimaryCtxSetFlags(checked_device(device), device_flags));
    primary_context(device);
  });
}

cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* wanted) {
  return call_without_context([&] {
    deref(wanted);
    deref(device) = 0;  // They are all alike.
  });
}

cudaError_t cudaDeviceSynchronize() { return forward(cuCtxSynchronize); }

cudaError_t cudaDeviceReset() {
  return call_without_context([] {
    const int device = current_device();
    check(cuDevicePrimaryCtxReset(device));
    const std::lock_guard lock{primaries().mutex};
    CUcontext& context = primaries().contexts[device];
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    last_error = cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call_without_context(
      [&] { check(cuDeviceGetAttribute(value, as<CUdevice_attribute>(attribute), device)); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  return call_without_context([&] {
    cudaDeviceProp& properties = deref(result) = {};
    check(cuDeviceGetName(properties.name, sizeof properties.name, device));
    check(cuDeviceGetUuid(&properties.uuid, device));
    check(cuDeviceTotalMem(&properties.totalGlobalMem, device));
    const auto read = [&](CUdevice_attribute attribute) {
      int value = 0;
      check(cuDeviceGetAttribute(&value, attribute, device));
      return value;
    };
#define X(field, attribute) properties.field = read(CU_DEVICE_ATTRIBUTE_##attribute);
#include "runtime/properties.def"
#undef X
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return call([&] { check(cuCtxEnablePeerAccess(primary_context(peer), flags)); });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return call([&] { check(cuCtxDisablePeerAccess(primary_context(peer))); });
}

cudaError_t cudaCtxResetPersistingL2Cache() { return forward(cuCtxResetPersistingL2Cache); }

cudaError_t cudaProfilerStart() { return forward(cuProfilerStart); }

cudaError_t cudaProfilerStop() { return forward(cuProfilerStop); }

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && null_stream_is_per_thread)
    flags = cudaEnablePerThreadDefaultStream;
  return forward(cuGetProcAddress, name, function, version, flags, status);
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return cudaGetDriverEntryPointByVersion(name, function, version, flags, status);
}

}  // extern "C"
}  // namespace cupola::sim::runtime
