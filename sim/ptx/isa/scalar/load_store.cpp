#include <atomic>
#include <cstring>
#include <mutex>

#include "ptx/check/checks.hpp"
#include "ptx/exec/runs.hpp"
#include "ptx/isa/access.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

// Blocks race as they may on a GPU, so an access to global memory is a relaxed atomic one.
template <class T>
std::atomic_ref<T> element_at(std::byte* memory, unsigned index) {
  return std::atomic_ref<T>{reinterpret_cast<T*>(memory)[index]};
}

template <class T>
uint64_t load_element(std::byte* memory, unsigned index) {
  return to_bits(element_at<T>(memory, index).load(std::memory_order_relaxed));
}

/// `for_each_independent` would unroll a loop this short before it is vectorized.
template <class Value>
void fill_run(uint64_t* run, Value value_of) {
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (size_t lane = 0; lane < kRunLanes; ++lane) run[lane] = value_of(lane);
}

// Each of these three loads one element of a vector into the lanes of a run.

template <class T>
void load_repeated(std::byte* memory, uint64_t* run) {
  const uint64_t value = load_element<T>(memory, 0);
  fill_run(run, [=](size_t) { return value; });
}

template <class T, unsigned Count>
void load_consecutive(std::byte* memory, uint64_t* run) {
  for_each_independent<kRunLanes>(
      [=](size_t lane) { run[lane] = load_element<T>(memory, lane * Count); });
}

/// One host thread runs a whole cluster, so shared memory needs no atomics, and may move in
/// vectors.
template <class T, unsigned Count>
void load_consecutive_shared(const std::byte* memory, uint64_t* run) {
  using Element [[gnu::may_alias]] = T;
  const auto* values = reinterpret_cast<const Element*>(memory);
  fill_run(run, [=](size_t lane) { return to_bits(values[lane * Count]); });
}

template <class T, unsigned Count>
void load_runs(const Runs<sizeof(T) * Count>& runs, const std::array<uint64_t*, Count>& out) {
  const auto load_with = [&](auto load_run) {
    for (unsigned i = 0; i < Count; ++i) {
      runs.for_each([&](unsigned lane, std::byte* memory) {
        load_run(memory + i * sizeof(T), out[i] + lane);
      });
    }
  };
  if (runs.pattern() == Pattern::kRepeated) {
    load_with([](std::byte* memory, uint64_t* run) { load_repeated<T>(memory, run); });
  } else if (runs.is_in_shared_memory()) {
    load_with(
        [](std::byte* memory, uint64_t* run) { load_consecutive_shared<T, Count>(memory, run); });
  } else {
    load_with([](std::byte* memory, uint64_t* run) { load_consecutive<T, Count>(memory, run); });
  }
}

/// The registers that a load fills.
template <unsigned Count>
std::array<uint64_t*, Count> results_of(Warp& warp, const Instruction& load) {
  std::array<uint64_t*, Count> results{};
  for (unsigned i = 0; i < Count; ++i) results[i] = warp.result(load.operands[i]);
  return results;
}

template <class T, unsigned Count>
void load_scattered(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[Count]), instruction};
  const auto out = results_of<Count>(warp, instruction);
  Reach reach;
  for (Mask rest = warp.active(); rest != 0; rest &= ~reach.lanes) {
    locate<sizeof(T) * Count>(warp, instruction.modes.space, Access::kRead, rest, addresses, reach);
    if (warp.block().checker() != nullptr) check_load(warp, instruction, reach);
    reach.for_each([=](unsigned lane, std::byte* memory) {
      for (unsigned i = 0; i < Count; ++i) out[i][lane] = load_element<T>(memory, i);
    });
  }
}

template <class T, unsigned Count>
void load_elements(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[Count]), instruction};
  Runs<sizeof(T) * Count> runs;
  if (!runs.locate(warp, instruction.modes.space, Access::kRead, addresses)) [[unlikely]] {
    return vectorized<load_scattered<T, Count>>()(warp, instruction);
  }
  if (warp.block().checker() != nullptr) check_load(warp, instruction, runs.reach(addresses));
  load_runs<T, Count>(runs, results_of<Count>(warp, instruction));
}

/// A function that does one lane's part of a store, given the lane and its memory.
template <class T, unsigned Count>
auto lane_writer(const Warp& warp, const Instruction& store) {
  std::array<const uint64_t*, Count> values{};
  for (unsigned i = 0; i < Count; ++i) values[i] = warp.source(store.operands[1 + i]);
  return [values](size_t lane, std::byte* memory) {
    for (unsigned i = 0; i < Count; ++i) {
      element_at<T>(memory, i).store(static_cast<T>(values[i][lane]), std::memory_order_relaxed);
    }
  };
}

template <class T, unsigned Count>
void store_scattered(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[0]), instruction};
  Reach reach;
  for (Mask rest = warp.active(); rest != 0; rest &= ~reach.lanes) {
    locate<sizeof(T) * Count>(warp, instruction.modes.space, Access::kWrite, rest, addresses,
                              reach);
    if (warp.block().checker() != nullptr && check_store(warp, instruction, reach)) continue;
    reach.for_each(lane_writer<T, Count>(warp, instruction));
  }
}

template <class T, unsigned Count>
void store_elements(Warp& warp, const Instruction& instruction) {
  constexpr uint64_t kSize = sizeof(T) * Count;
  const Addresses addresses{warp.source(instruction.operands[0]), instruction};
  Runs<kSize> runs;
  if (!runs.locate(warp, instruction.modes.space, Access::kWrite, addresses) ||
      runs.pattern() != Pattern::kConsecutive) [[unlikely]] {
    return vectorized<store_scattered<T, Count>>()(warp, instruction);
  }
  if (warp.block().checker() != nullptr && check_store(warp, instruction, runs.reach(addresses))) {
    return;
  }
  runs.for_each(
      [write = lane_writer<T, Count>(warp, instruction)](size_t first, std::byte* memory) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < kRunLanes; ++lane) write(first + lane, memory + lane * kSize);
      });
}

[[gnu::noinline]] void report_bad_parameter(Warp& warp, const Instruction& instruction) {
  Accessor memory{warp, Space::kParam, Access::kRead, bytes_of(instruction.modes.type)};
  memory.at(first_lane(warp.active()), kKernelParamBase + instruction.immediate);
}

/// For a kernel's parameter, where all lanes read one place.
template <class T>
void load_uniform(Warp& warp, const Instruction& instruction) {
  const auto& parameters = warp.block().grid().parameters;
  const uint64_t offset = instruction.immediate;
  if (offset % sizeof(T) != 0 || offset + sizeof(T) > parameters.size()) [[unlikely]] {
    return report_bad_parameter(warp, instruction);
  }
  T value;
  std::memcpy(&value, parameters.data() + offset, sizeof value);
  broadcast(warp, instruction.operands[0], to_bits(value));
}

void full_fence(Warp& warp, const Instruction&) {
  warp.poll();
  note_release(warp, warp.active());
  note_acquire(warp, warp.active());
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

uint64_t no_policy(uint64_t zero) { return zero; }

void ordered_access(Warp& warp, const Instruction& instruction) {
  // Hardware moves a vector in one piece, and CUB's scans publish a flag and a value that way.
  std::unique_lock lock{wide_access_mutex, std::defer_lock};
  if (instruction.modes.count > 1) lock.lock();
  if (instruction.results > 0) warp.poll();
  std::atomic_thread_fence(std::memory_order_release);
  instruction.inner(warp, instruction);
  std::atomic_thread_fence(std::memory_order_acquire);
  if (instruction.results > 0) {
    note_acquire(warp, warp.active());
  } else {  // Within a warp, `volatile` alone orders nothing.
    note_release(warp, instruction.modes.is_volatile ? 0 : warp.active());
  }
}

template <class Choose>
Handler for_element(Type type, Choose choose) {
  if (bits_of(type) > 8) return for_integer(type, choose);
  return is_signed(type) ? choose(int8_t{}) : choose(uint8_t{});
}

/// Calls `choose<Count>()` for a vector of `count` elements, which has at most 16 bytes.
template <class T, class Choose>
Handler for_count(unsigned count, Choose choose) {
  if constexpr (sizeof(T) < 8) {
    if (count == 4) return choose.template operator()<4>();
  }
  return count == 2 ? choose.template operator()<2>() : choose.template operator()<1>();
}

/// Takes the modifiers of a load or store, and returns whether another thread may be watching.
bool take_access_modifiers(Decoder& decoder) {
  Modes& modes = decoder.modes;
  decoder.take_space();
  decoder.take_vector();
  modes.type = decoder.take_type(kByteTypes | kScalarTypes);
  if (modes.count > 4 || modes.count * bytes_of(modes.type) > 16) {
    decoder.unsupported("vectors of more than 4 elements or 16 bytes");
  }
  if (decoder.take("async")) decoder.unsupported("asynchronous stores");
  decoder.expect_arguments(2 + take_cache_hints(decoder));
  decoder.take_any({"weak", "mmio"});
  decoder.take_any({"ca", "cs", "lu", "wb"});
  modes.is_volatile = decoder.take("volatile");
  modes.ordered =
      take_ordering(decoder) || modes.is_volatile || decoder.take_any({"cg", "cv", "wt"});
  return modes.ordered;
}

void finish_access(Instruction& instruction, uint64_t offset, bool ordered) {
  instruction.immediate = offset;
  if (ordered) instruction.inner = std::exchange(instruction.execute, ordered_access);
}

}  // namespace

void decode_load(Decoder& decoder) {
  const Modes& modes = decoder.modes;
  const bool ordered = take_access_modifiers(decoder);
  decoder.take("nc");
  const auto [base, offset] = decoder.address(1);
  std::vector<Operand> results;
  for (const Argument& element : decoder.elements(0)) {
    results.push_back(decoder.result(element, modes.type, Decoder::Fit::kAtLeast));
  }
  const bool uniform = modes.space == Space::kParam && base == decoder.constant(kKernelParamBase) &&
                       offset < kKernelParamBase;
  const Handler handler = for_element(modes.type, [&]<class T>(T) -> Handler {
    if (modes.count == 1 && uniform) return vectorized<load_uniform<T>>();
    return for_count<T>(modes.count,
                        []<unsigned Count> { return vectorized<load_elements<T, Count>>(); });
  });
  finish_access(decoder.emit(handler, results, std::array{base}), offset, ordered);
}

void decode_store(Decoder& decoder) {
  const Modes& modes = decoder.modes;
  const bool ordered = take_access_modifiers(decoder);
  const auto [base, offset] = decoder.address(0);
  if (modes.space == Space::kConst) decoder.invalid("constant memory is read-only");
  std::vector<Operand> sources{base};
  for (const Argument& element : decoder.elements(1)) {
    sources.push_back(decoder.source(element, modes.type, Decoder::Fit::kAtLeast));
  }
  const Handler handler = for_element(modes.type, [&]<class T>(T) -> Handler {
    using Bits = std::make_unsigned_t<T>;
    return for_count<T>(modes.count,
                        []<unsigned Count> { return vectorized<store_elements<Bits, Count>>(); });
  });
  finish_access(decoder.emit(handler, std::span<const Operand>{}, sources), offset, ordered);
}

void decode_prefetch(Decoder& decoder) {
  decoder.take_space();
  decoder.take_any({"L1", "L2"});
  decoder.take("tensormap");
  take_cache_hints(decoder);
  decoder.expect_arguments(1);
  decoder.address(0);
}

void decode_fence(Decoder& decoder) {
  // Every kind is served by the strongest.
  const bool is_special = decoder.take_any({"proxy", "mbarrier_init"}).has_value();
  decoder.take_any({"alias", "async", "async::generic", "tensormap::generic"});
  decoder.take_any({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  decoder.take_space();
  if (!take_ordering(decoder) && !is_special) decoder.require("gl");
  if (!is_special) decoder.expect_arguments(0);
  decoder.emit(full_fence, {}, {});
}

void decode_createpolicy(Decoder& decoder) {
  decoder.ignore_modifiers();
  decoder.emit(lanewise<no_policy>, {decoder.result(0, Type::kB64)}, {decoder.constant(0)});
}

void decode_hint(Decoder& decoder) { decoder.ignore_modifiers(); }

}  // namespace cupola::sim::ptx
