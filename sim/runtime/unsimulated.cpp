// Every function of NVIDIA's headers, so that any program links and loads. They are weak, so those
// that are simulated replace them. The labels keep them apart from their declarations.

#include <cstdio>

#include "runtime/call.hpp"

namespace cupola::sim::runtime {
namespace {

cudaError_t refuse_unsimulated(const char* function) {
  std::fprintf(stderr, "cupola simulator: %s is not simulated\n", function);
  return last_error = cudaErrorNotSupported;
}

}  // namespace

#define X(name)                                                  \
  [[gnu::weak]] cudaError_t unsimulated_##name() __asm__(#name); \
  cudaError_t unsimulated_##name() { return refuse_unsimulated(#name); }
#include "runtime_exports.def"
#undef X

}  // namespace cupola::sim::runtime
