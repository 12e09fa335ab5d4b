#pragma once

#include <functional>
#include <optional>

#include "runtime/call.hpp"

namespace cupola::sim::runtime {

/// Without a stream, the call is one of the synchronous ones.
using MaybeStream = std::optional<cudaStream_t>;

/// `describe` may fail.
cudaError_t run_copy(const std::function<cudaMemcpy3DParms()>& describe, MaybeStream stream = {});
size_t element_size(cudaArray_const_t array);
CUDA_MEMCPY3D native_copy(const cudaMemcpy3DParms& copy);
cudaMemcpy3DParms linear_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind);
cudaMemcpy3DParms copy_to_symbol(const void* symbol, const void* from, size_t size, size_t offset,
                                 cudaMemcpyKind kind);
cudaMemcpy3DParms copy_from_symbol(void* to, const void* symbol, size_t size, size_t offset,
                                   cudaMemcpyKind kind);

}  // namespace cupola::sim::runtime
