#pragma once

#include "runtime/call.hpp"

namespace cupola::sim::runtime {

CUDA_MEMCPY3D native_copy(const cudaMemcpy3DParms& copy);
cudaMemcpy3DParms linear_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind);
cudaMemcpy3DParms copy_to_symbol(const void* symbol, const void* from, size_t size, size_t offset,
                                 cudaMemcpyKind kind);
cudaMemcpy3DParms copy_from_symbol(void* to, const void* symbol, size_t size, size_t offset,
                                   cudaMemcpyKind kind);

}  // namespace cupola::sim::runtime
