#pragma once

// Lifts a function of one thread's values to an instruction of a whole warp.

#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ptx/exec/warp.hpp"
#include "ptx/isa/vectorized.hpp"

namespace cupola::sim::ptx {

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else {
    return static_cast<T>(bits);
  }
}

inline uint64_t to_bits(float value) { return std::bit_cast<uint32_t>(value); }
inline uint64_t to_bits(double value) { return std::bit_cast<uint64_t>(value); }
uint64_t to_bits(std::integral auto value) { return static_cast<uint64_t>(value); }

/// Calls `visit(index)` for each index below `Count`. No call may touch what another writes.
template <size_t Count, class Visit>
[[gnu::always_inline]] inline void for_each_independent(Visit visit) {
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 8
#endif
  for (size_t index = 0; index < Count; ++index) visit(index);
}

/// Calls `visit(lane)`, which must touch no other lane's registers.
template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(Mask lanes, Visit visit) {
  if (lanes == kAllLanes) [[likely]] {
    return for_each_independent<kWarpSize>(visit);
  }
  for (const unsigned lane : Lanes{lanes}) visit(lane);
}

inline void broadcast(Warp& warp, Operand result, uint64_t value) {
  uint64_t* out = warp.result(result);
  for_each_lane(warp.active(), [=](unsigned lane) { out[lane] = value; });
}

namespace detail {

using HalfLane [[gnu::may_alias]] = uint32_t;

inline constexpr auto kLowerHalves = [] {
  std::array<uint32_t, 2 * kWarpSize> masks{};
  for (size_t index = 0; index < masks.size(); index += 2) masks[index] = ~uint32_t{0};
  return masks;
}();

template <class T>
struct Input {
  Input(const Warp& warp, const Instruction& instruction, size_t index)
      : lanes(warp.source(instruction.operands[index])) {}
  T operator[](unsigned lane) const { return from_bits<T>(lanes[lane]); }
  T half(size_t index) const {
    const uint32_t bits = reinterpret_cast<const HalfLane*>(lanes)[index];
    // An upper half could be a subnormal number, which is slow on some processors.
    return from_bits<T>(std::is_floating_point_v<T> ? bits & kLowerHalves[index] : bits);
  }

  const uint64_t* lanes;
};

template <>
struct Input<Modes> {
  Input(const Warp&, const Instruction& instruction, size_t) : modes(instruction.modes) {}
  Modes operator[](unsigned) const { return modes; }
  Modes half(size_t) const { return modes; }

  Modes modes;
};

template <auto Operation, class Signature = decltype(Operation)>
struct Lifted;

template <auto Operation, class Result, class... Sources>
struct Lifted<Operation, Result (*)(Sources...)> {
  template <size_t... I>
  static void run(Warp& warp, const Instruction& instruction, std::index_sequence<I...>) {
    uint64_t* out = warp.result(instruction.operands[0]);
    [&](const Input<Sources>... inputs) {
      for_each_lane(warp.active(),
                    [=](unsigned lane) { out[lane] = to_bits(Operation(inputs[lane]...)); });
    }(Input<Sources>{warp, instruction, I + 1}...);
  }

  template <size_t... I>
  static void run_on_halves(Warp& warp, const Instruction& instruction, std::index_sequence<I...>) {
    static_assert(sizeof(Result) <= 4 &&
                  ((sizeof(Sources) == 4 || std::same_as<Sources, Modes>) && ...));
    auto* out = reinterpret_cast<HalfLane*>(warp.result(instruction.operands[0]));
    [&](const Input<Sources>... inputs) {
      for_each_independent<2 * kWarpSize>(
          [&](size_t index) { out[index] = to_bits(Operation(inputs.half(index)...)); });
    }(Input<Sources>{warp, instruction, I + 1}...);
  }

  using Indices = std::index_sequence_for<Sources...>;
};

template <auto Operation>
void halfwise(Warp& warp, const Instruction& instruction) {
  const typename Lifted<Operation>::Indices indices;
  if (warp.active() != kAllLanes) [[unlikely]] {
    return Lifted<Operation>::run(warp, instruction, indices);
  }
  Lifted<Operation>::run_on_halves(warp, instruction, indices);
}

}  // namespace detail

/// The handler that computes `Operation` in each active lane. Its parameters say how to read the
/// sources; a last one of type `Modes` gets the instruction's modifiers.
template <auto Operation>
void lanewise(Warp& warp, const Instruction& instruction) {
  using Lifted = detail::Lifted<Operation>;
  Lifted::run(warp, instruction, typename Lifted::Indices{});
}

/// `lanewise`, for the instructions that inner loops are made of.
template <auto Operation>
Handler lanewise_hot() {
  return vectorized<lanewise<Operation>>();
}

/// `lanewise_hot` for a cheap operation on 32 bits. It also computes the meaningless upper half of
/// each lane, which is faster than packing the lower halves into vectors.
template <auto Operation>
Handler halfwise_hot() {
  return vectorized<detail::halfwise<Operation>>();
}

/// Calls `choose` with a value of the C++ type for an integer or bit type of 16 bits or more.
template <class Choose>
Handler for_integer(Type type, Choose choose) {
  switch (bits_of(type)) {
    case 16: return is_signed(type) ? choose(int16_t{}) : choose(uint16_t{});
    case 32: return is_signed(type) ? choose(int32_t{}) : choose(uint32_t{});
    default: return is_signed(type) ? choose(int64_t{}) : choose(uint64_t{});
  }
}

}  // namespace cupola::sim::ptx
