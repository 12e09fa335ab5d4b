// The twins that a program calls if it was built with `--default-stream per-thread`.

#include <utility>

#include "runtime/call.hpp"

extern "C" cudaError_t __cudaLaunchKernel(  // NOLINT(bugprone-reserved-identifier)
    cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
    cudaStream_t stream);

namespace cupola::sim::runtime {
namespace {

template <auto Function>
struct PerThread;

template <class... Parameters, cudaError_t (*Function)(Parameters...)>
struct PerThread<Function> {
  static cudaError_t run(Parameters... arguments) {
    const bool outer = std::exchange(null_stream_is_per_thread, true);
    const cudaError_t result = Function(arguments...);
    null_stream_is_per_thread = outer;
    return result;
  }
};

}  // namespace

// A template cannot have a C name, so the loader is told where each name leads. It asks before any
// sanitizer has started.
#define X(name, suffix)                                                                        \
  extern "C" [[gnu::no_sanitize("address", "thread", "undefined")]] auto* find_twin_##name() { \
    return reinterpret_cast<void (*)()>(PerThread<name>::run);                                 \
  }                                                                                            \
  [[gnu::ifunc("find_twin_" #name)]] void twin_of_##name() __asm__(#name #suffix);
#include "runtime_per_thread.def"
X(__cudaLaunchKernel, _ptsz)
#undef X

}  // namespace cupola::sim::runtime
