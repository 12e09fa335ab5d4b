#pragma once

// Compiles a handler for the widest vectors that the host may have, and chooses when decoding.

#include "ptx/program.hpp"

namespace cupola::sim::ptx {
namespace detail {

template <Handler Run>
[[gnu::flatten, gnu::noinline]] void for_any_host(Warp& warp, const Instruction& instruction) {
  Run(warp, instruction);
}

#ifdef __x86_64__
template <Handler Run>
[[gnu::target("avx2,fma,bmi,bmi2"), gnu::flatten, gnu::noinline]] void for_avx2(
    Warp& warp, const Instruction& instruction) {
  Run(warp, instruction);
}

inline bool host_has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}
#endif

}  // namespace detail

/// `Run` with all that it calls inlined, for the instructions that inner loops are made of.
template <Handler Run>
Handler vectorized() {
#ifdef __x86_64__
  if (detail::host_has_avx2()) return detail::for_avx2<Run>;
#endif
  return detail::for_any_host<Run>;
}

}  // namespace cupola::sim::ptx
