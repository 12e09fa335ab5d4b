// These plain names are the 32-bit functions of CUDA 3.1. A client that finds them with dlsym, as
// ctypes does, means their _v2, and is told so.

#include "driver/core/call.hpp"

namespace cupola::sim {
namespace {

CUresult refuse_narrow(const char* function) {
  return call(function, [&] {
    refuse(CUDA_ERROR_INVALID_CONTEXT, "{0} takes 32-bit addresses and sizes; call {0}_v2",
           function);
  });
}

}  // namespace

// The labels keep these apart from the declarations in cuda.h, whose arguments they never read.
#define CUPOLA_NARROW(name)                \
  CUresult narrow_##name() __asm__(#name); \
  CUresult narrow_##name() { return refuse_narrow(#name); }

CUPOLA_NARROW(cuDeviceTotalMem)
CUPOLA_NARROW(cuModuleGetGlobal)
CUPOLA_NARROW(cuMemGetInfo)
CUPOLA_NARROW(cuMemAlloc)
CUPOLA_NARROW(cuMemAllocPitch)
CUPOLA_NARROW(cuMemFree)
CUPOLA_NARROW(cuMemGetAddressRange)
CUPOLA_NARROW(cuMemAllocHost)
CUPOLA_NARROW(cuMemHostGetDevicePointer)
CUPOLA_NARROW(cuMemcpyHtoD)
CUPOLA_NARROW(cuMemcpyDtoH)
CUPOLA_NARROW(cuMemcpyDtoD)
CUPOLA_NARROW(cuMemcpyHtoDAsync)
CUPOLA_NARROW(cuMemcpyDtoHAsync)
CUPOLA_NARROW(cuMemcpyDtoDAsync)
CUPOLA_NARROW(cuMemsetD8)
CUPOLA_NARROW(cuMemsetD16)
CUPOLA_NARROW(cuMemsetD32)

}  // namespace cupola::sim
