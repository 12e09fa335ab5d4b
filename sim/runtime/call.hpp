// What every function of the runtime goes through.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <cstring>
#include <new>
#include <tuple>
#include <type_traits>

namespace cupola::sim::runtime {

/// Ends a call with an error.
struct Failure {
  cudaError_t code;
};

/// The two APIs give an error the same number.
inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw Failure{static_cast<cudaError_t>(result)};
}

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw Failure{otherwise};
}

template <class T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

inline thread_local cudaError_t last_error = cudaSuccess;
/// Set for the length of a call from a program that was built with per-thread default streams.
inline thread_local bool null_stream_is_per_thread = false;

/// The thread's context. If it has none, device 0's primary one becomes current.
CUcontext current_context();
CUcontext primary_context(int device);

/// Runs `body`, with the driver started. A failure becomes the result and the thread's last error.
template <class Body>
cudaError_t call_without_context(const Body& body) {
  try {
    check(cuInit(0));
    body();
    return cudaSuccess;
  } catch (const Failure& failure) {
    return failure.code == cudaErrorNotReady ? failure.code : last_error = failure.code;
  } catch (const std::bad_alloc&) {
    return last_error = cudaErrorMemoryAllocation;
  }
}

template <class Body>
cudaError_t call(const Body& body) {
  return call_without_context([&] {
    current_context();
    body();
  });
}

inline CUstream native(cudaStream_t stream) {
  return stream == nullptr && null_stream_is_per_thread ? CU_STREAM_PER_THREAD : stream;
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

/// The function behind the address of a kernel's stub, or behind a `cudaKernel_t`.
CUfunction function_of(const void* stub);
/// The reverse; for a function that has no stub, its kernel.
void* stub_of(CUkernel kernel);
/// The address of `size` bytes within a variable.
void* symbol_address(const void* symbol, size_t offset, size_t size);

/// An argument as the driver takes it. The types that pass this way have the same layout in both.
template <class To, class From>
To as(From value) {
  if constexpr (std::is_same_v<From, cudaStream_t>) {
    return native(value);
  } else if constexpr (std::is_same_v<To, CUfunction>) {
    return function_of(value);
  } else if constexpr (std::is_class_v<From>) {
    return std::bit_cast<To>(value);
  } else if constexpr (std::is_pointer_v<From>) {
    return (
        To)value;  // NOLINT(google-readability-casting): it may drop const, or become an address.
  } else {
    return static_cast<To>(value);
  }
}

template <class... Parameters, class... Arguments>
cudaError_t forward(CUresult (*function)(Parameters...), Arguments... arguments) {
  return call([&] { check(function(as<Parameters>(arguments)...)); });
}

}  // namespace cupola::sim::runtime
