#include <algorithm>

#include "driver/core/call.hpp"

namespace cupola::sim {
namespace {

struct ResultText {
  int code;
  const char* name;
  const char* description;
};

#define CUPOLA_RESULT(code, description) {code, #code, description}
constexpr ResultText kResults[] = {
    CUPOLA_RESULT(CUDA_SUCCESS, "no error"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    CUPOLA_RESULT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    CUPOLA_RESULT(CUDA_ERROR_DEINITIALIZED, "driver shutting down"),
    CUPOLA_RESULT(CUDA_ERROR_PROFILER_DISABLED,
                  "profiler disabled while using external profiling tool"),
    CUPOLA_RESULT(CUDA_ERROR_PROFILER_NOT_INITIALIZED,
                  "profiler not initialized: call cudaProfilerInitialize()"),
    CUPOLA_RESULT(CUDA_ERROR_PROFILER_ALREADY_STARTED, "profiler already started"),
    CUPOLA_RESULT(CUDA_ERROR_PROFILER_ALREADY_STOPPED, "profiler already stopped"),
    CUPOLA_RESULT(CUDA_ERROR_STUB_LIBRARY, "CUDA driver is a stub library"),
    CUPOLA_RESULT(CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
                  "API call is not supported in the installed CUDA driver"),
    CUPOLA_RESULT(CUDA_ERROR_DEVICE_UNAVAILABLE,
                  "CUDA-capable device(s) is/are busy or unavailable"),
    CUPOLA_RESULT(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    CUPOLA_RESULT(CUDA_ERROR_DEVICE_NOT_LICENSED, "device doesn't have valid Grid license"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    CUPOLA_RESULT(CUDA_ERROR_CONTEXT_ALREADY_CURRENT, "context already current"),
    CUPOLA_RESULT(CUDA_ERROR_MAP_FAILED, "mapping of buffer object failed"),
    CUPOLA_RESULT(CUDA_ERROR_UNMAP_FAILED, "unmapping of buffer object failed"),
    CUPOLA_RESULT(CUDA_ERROR_ARRAY_IS_MAPPED, "array is mapped"),
    CUPOLA_RESULT(CUDA_ERROR_ALREADY_MAPPED, "resource already mapped"),
    CUPOLA_RESULT(CUDA_ERROR_NO_BINARY_FOR_GPU,
                  "no kernel image is available for execution on the device"),
    CUPOLA_RESULT(CUDA_ERROR_ALREADY_ACQUIRED, "resource already acquired"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_MAPPED, "resource not mapped"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_MAPPED_AS_ARRAY, "resource not mapped as array"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_MAPPED_AS_POINTER, "resource not mapped as pointer"),
    CUPOLA_RESULT(CUDA_ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error encountered"),
    CUPOLA_RESULT(CUDA_ERROR_UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
    CUPOLA_RESULT(CUDA_ERROR_CONTEXT_ALREADY_IN_USE,
                  "exclusive-thread device already in use by a different thread"),
    CUPOLA_RESULT(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
                  "peer access is not supported between these two devices"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_GRAPHICS_CONTEXT, "invalid OpenGL or DirectX context"),
    CUPOLA_RESULT(CUDA_ERROR_NVLINK_UNCORRECTABLE,
                  "uncorrectable NVLink error detected during the execution"),
    CUPOLA_RESULT(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "PTX JIT compiler library not found"),
    CUPOLA_RESULT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                  "the provided PTX was compiled with an unsupported toolchain."),
    CUPOLA_RESULT(CUDA_ERROR_JIT_COMPILATION_DISABLED, "PTX JIT compilation was disabled"),
    CUPOLA_RESULT(CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY,
                  "the provided execution affinity is not supported"),
    CUPOLA_RESULT(CUDA_ERROR_UNSUPPORTED_DEVSIDE_SYNC,
                  "the provided PTX contains unsupported call to cudaDeviceSynchronize"),
    CUPOLA_RESULT(CUDA_ERROR_CONTAINED,
                  "Invalid access of peer GPU memory over nvlink or a hardware error"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_SOURCE, "device kernel image is invalid"),
    CUPOLA_RESULT(CUDA_ERROR_FILE_NOT_FOUND, "file not found"),
    CUPOLA_RESULT(CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND, "shared object symbol not found"),
    CUPOLA_RESULT(CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, "shared object initialization failed"),
    CUPOLA_RESULT(CUDA_ERROR_OPERATING_SYSTEM,
                  "OS call failed or operation not supported on this OS"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    CUPOLA_RESULT(CUDA_ERROR_ILLEGAL_STATE,
                  "the operation cannot be performed in the present state"),
    CUPOLA_RESULT(CUDA_ERROR_LOSSY_QUERY, "attempted introspection would be semantically lossy"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_READY, "device not ready"),
    CUPOLA_RESULT(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    CUPOLA_RESULT(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    CUPOLA_RESULT(CUDA_ERROR_LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    CUPOLA_RESULT(CUDA_ERROR_LAUNCH_INCOMPATIBLE_TEXTURING,
                  "launch uses incompatible texturing mode"),
    CUPOLA_RESULT(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    CUPOLA_RESULT(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled"),
    CUPOLA_RESULT(CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE,
                  "cannot set while device is active in this process"),
    CUPOLA_RESULT(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    CUPOLA_RESULT(CUDA_ERROR_ASSERT, "device-side assert triggered"),
    CUPOLA_RESULT(CUDA_ERROR_TOO_MANY_PEERS, "peer mapping resources exhausted"),
    CUPOLA_RESULT(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                  "part or all of the requested memory range is already mapped"),
    CUPOLA_RESULT(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
                  "pointer does not correspond to a registered memory region"),
    CUPOLA_RESULT(CUDA_ERROR_HARDWARE_STACK_ERROR, "hardware stack error"),
    CUPOLA_RESULT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    CUPOLA_RESULT(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_ADDRESS_SPACE,
                  "operation not supported on global/shared address space"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_PC, "invalid program counter"),
    CUPOLA_RESULT(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    CUPOLA_RESULT(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
    CUPOLA_RESULT(CUDA_ERROR_TENSOR_MEMORY_LEAK, "tensor memory not completely freed"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_PERMITTED, "operation not permitted"),
    CUPOLA_RESULT(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    CUPOLA_RESULT(CUDA_ERROR_SYSTEM_NOT_READY, "system not yet initialized"),
    CUPOLA_RESULT(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
                  "system has unsupported display driver / cuda driver combination"),
    CUPOLA_RESULT(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
                  "forward compatibility was attempted on non supported HW"),
    CUPOLA_RESULT(CUDA_ERROR_MPS_CONNECTION_FAILED,
                  "MPS client failed to connect to the MPS control daemon or the MPS server"),
    CUPOLA_RESULT(CUDA_ERROR_MPS_RPC_FAILURE,
                  "the remote procedural call between the MPS server and the MPS client failed"),
    CUPOLA_RESULT(CUDA_ERROR_MPS_SERVER_NOT_READY,
                  "MPS server is not ready to accept new MPS client requests"),
    CUPOLA_RESULT(CUDA_ERROR_MPS_MAX_CLIENTS_REACHED,
                  "the hardware resources required to create MPS client have been exhausted"),
    CUPOLA_RESULT(
        CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED,
        "the hardware resources required to support device connections have been exhausted"),
    CUPOLA_RESULT(CUDA_ERROR_MPS_CLIENT_TERMINATED,
                  "the MPS client has been terminated by the server"),
    CUPOLA_RESULT(CUDA_ERROR_CDP_NOT_SUPPORTED,
                  "is using CUDA Dynamic Parallelism, but the current configuration, like MPS, "
                  "does not support it"),
    CUPOLA_RESULT(CUDA_ERROR_CDP_VERSION_MISMATCH,
                  "unsupported interaction between different versions of CUDA Dynamic Parallelism"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "operation not permitted when stream is capturing"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                  "operation failed due to a previous error during capture"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_MERGE,
                  "operation would result in a merge of separate capture sequences"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                  "capture was not ended in the same stream as it began"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                  "dependency created on uncaptured work in another stream"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                  "operation would make the legacy stream depend on a capturing blocking stream"),
    CUPOLA_RESULT(CUDA_ERROR_CAPTURED_EVENT,
                  "operation not permitted on an event last recorded in a capturing stream"),
    CUPOLA_RESULT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                  "attempt to terminate a thread-local capture sequence from another thread"),
    CUPOLA_RESULT(CUDA_ERROR_TIMEOUT, "wait operation timed out"),
    CUPOLA_RESULT(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
                  "the graph update was not performed because it included changes which violated "
                  "constraints specific to instantiated graph update"),
    CUPOLA_RESULT(CUDA_ERROR_EXTERNAL_DEVICE,
                  "an async error has occured in external entity outside of CUDA"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                  "a kernel launch error has occurred due to cluster misconfiguration"),
    CUPOLA_RESULT(
        CUDA_ERROR_FUNCTION_NOT_LOADED,
        "the function handle is not loaded when calling an API that requires a loaded function"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_RESOURCE_TYPE,
                  "one or more resources passed in are not valid resource types for the operation"),
    CUPOLA_RESULT(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION,
                  "one or more resources are insufficient or non-applicable for the operation"),
    CUPOLA_RESULT(CUDA_ERROR_KEY_ROTATION, "an error happened during the key rotation sequence"),
    CUPOLA_RESULT(CUDA_ERROR_UNKNOWN, "unknown error"),
};

const ResultText* find_result(int code) {
  const auto* found = std::ranges::find(kResults, code, &ResultText::code);
  return found != std::end(kResults) ? found : nullptr;
}

CUresult get_result_text(int code, const char** text, const char* ResultText::* field) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const ResultText* result = find_result(code);
  *text = result != nullptr ? result->*field : nullptr;
  return result != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

const char* result_name(int code) {
  const ResultText* result = find_result(code);
  return result != nullptr ? result->name : nullptr;
}

extern "C" {

CUresult cuGetErrorName(CUresult code, const char** text) {
  return get_result_text(code, text, &ResultText::name);
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return get_result_text(code, text, &ResultText::description);
}

}  // extern "C"
}  // namespace cupola::sim
