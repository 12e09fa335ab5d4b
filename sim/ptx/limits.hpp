#pragma once

#include <cstdint>

namespace cupola::sim::ptx {

inline constexpr int kNewestVersion = 90;
/// A driver runs the cubins of every compiler of its major release, though not their PTX.
inline constexpr int kNewestVersionInCubin = 99;

// What a module may hold.
inline constexpr uint64_t kMaxImageBytes = uint64_t{256} << 20;
inline constexpr uint64_t kMaxInitialBytes = uint64_t{256} << 20;
inline constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 40;
inline constexpr uint32_t kMaxAlignment = 1 << 16;
inline constexpr uint32_t kMaxNesting = 64;
inline constexpr uint32_t kMaxRegisters = 1 << 20;

// The limits of compute capability 9.0.
inline constexpr uint32_t kMaxParameterBytes = 32764;
inline constexpr uint32_t kMaxConstBytes = 64 << 10;
inline constexpr uint32_t kMaxStaticSharedBytes = 227 << 10;
inline constexpr uint32_t kMaxStackBytes = 512 << 10;
inline constexpr uint32_t kBarriers = 16;
/// Where a kernel's parameters start in their constant bank, from whose start they are aligned.
inline constexpr uint32_t kParameterBankOffset = 0x210;

inline constexpr uint32_t kMaxCallDepth = 1024;

}  // namespace cupola::sim::ptx
