#include <atomic>
#include <cstring>
#include <mutex>

#include "ptx/check/checks.hpp"
#include "ptx/exec/locate.hpp"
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

/// Writes four lanes at once, since the next instruction stalls if it reads a vector that was
/// written in pieces.
void write_quad(uint64_t* lanes, const Quad& values) { std::memcpy(lanes, &values, sizeof values); }

template <class T, unsigned Count>
void load_repeated(std::byte* memory, unsigned element, uint64_t* run) {
  const Quad values = Quad{} + load_element<T>(memory, element);
  for (unsigned lane = 0; lane < kRunLanes; lane += 4) write_quad(run + lane, values);
}

template <class T, unsigned Count>
void load_consecutive(std::byte* memory, unsigned element, uint64_t* run) {
  const auto read = [=](unsigned lane) { return load_element<T>(memory, lane * Count + element); };
#pragma GCC unroll 2
  for (unsigned lane = 0; lane < kRunLanes; lane += 4) {
    write_quad(run + lane, Quad{read(lane), read(lane + 1), read(lane + 2), read(lane + 3)});
  }
}

/// One host thread runs a whole cluster, so shared memory needs no atomics, and may move in
/// vectors.
template <class T, unsigned Count>
void load_consecutive_shared(std::byte* memory, unsigned element, uint64_t* run) {
  using Element [[gnu::may_alias]] = T;
  const auto* __restrict values = reinterpret_cast<const Element*>(memory);
  uint64_t* __restrict out = run;
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (size_t lane = 0; lane < kRunLanes; ++lane)
    out[lane] = to_bits(values[lane * Count + element]);
}

template <class T, unsigned Count>
void load_lanes(const Reach& reach, const std::array<uint64_t*, Count>& out) {
  const auto load_runs = [&]<auto LoadRun> {
    reach.for_each_run([=](unsigned first, std::byte* memory) {
#pragma GCC unroll 4
      for (unsigned i = 0; i < Count; ++i) LoadRun(memory, i, out[i] + first);
    });
  };
  if (reach.pattern == Pattern::kRepeated) {
    load_runs.template operator()<load_repeated<T, Count>>();
  } else if (reach.pattern == Pattern::kConsecutive && reach.region.block != nullptr) {
    load_runs.template operator()<load_consecutive_shared<T, Count>>();
  } else if (reach.pattern == Pattern::kConsecutive) {
    load_runs.template operator()<load_consecutive<T, Count>>();
  } else {
    reach.for_each([=](unsigned lane, std::byte* memory) {
      for (unsigned i = 0; i < Count; ++i) out[i][lane] = load_element<T>(memory, i);
    });
  }
}

template <class T, unsigned Count>
void load_elements(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[Count]), instruction};
  std::array<uint64_t*, Count> out{};
  for (unsigned i = 0; i < Count; ++i) out[i] = warp.result(instruction.operands[i]);
  Reach reach;
  for (Mask rest = warp.active(); rest != 0; rest &= ~reach.lanes) {
    locate<sizeof(T) * Count>(warp, instruction.modes.space, Access::kRead, rest, addresses, reach);
    if (warp.block().checker() != nullptr) check_load(warp, instruction, reach);
    load_lanes<T, Count>(reach, out);
  }
}

template <class T, unsigned Count>
void store_elements(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[0]), instruction};
  std::array<const uint64_t*, Count> values{};
  for (unsigned i = 0; i < Count; ++i) values[i] = warp.source(instruction.operands[1 + i]);
  Reach reach;
  for (Mask rest = warp.active(); rest != 0; rest &= ~reach.lanes) {
    locate<sizeof(T) * Count>(warp, instruction.modes.space, Access::kWrite, rest, addresses,
                              reach);
    if (warp.block().checker() != nullptr && check_store(warp, instruction, reach)) continue;
    const auto store = [=](unsigned lane, std::byte* memory) {
      for (unsigned i = 0; i < Count; ++i) {
        element_at<T>(memory, i).store(static_cast<T>(values[i][lane]), std::memory_order_relaxed);
      }
    };
    if (reach.pattern != Pattern::kConsecutive) {
      reach.for_each(store);
      continue;
    }
    reach.for_each_run([=](unsigned first, std::byte* memory) {
#pragma GCC unroll 8
      for (unsigned i = 0; i < kRunLanes; ++i) store(first + i, memory + i * Count * sizeof(T));
    });
  }
}

/// For a kernel's parameter, where all lanes read one place.
template <class T>
void load_uniform(Warp& warp, const Instruction& instruction) {
  Region region;
  const uint64_t address = kKernelParamBase + instruction.immediate;
  find_region(warp, Space::kParam, Access::kRead, sizeof(T), first_lane(warp.active()), address,
              region);
  T value;
  std::memcpy(&value, region.host + (address - region.begin), sizeof value);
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
