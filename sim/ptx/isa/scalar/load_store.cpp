#include <atomic>
#include <cstring>
#include <mutex>

#include "ptx/check/checks.hpp"
#include "ptx/isa/access.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

// Blocks race as they may on a GPU, so every access is a relaxed atomic one, which costs nothing.
template <class T>
std::atomic_ref<T> element_at(std::byte* memory, unsigned index) {
  return std::atomic_ref<T>{reinterpret_cast<T*>(memory)[index]};
}

template <class T, unsigned Count>
[[gnu::flatten]] void load_elements(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[Count]), instruction};
  const Accessor memory{warp, instruction.modes.space, Access::kRead, sizeof(T) * Count};
  std::array<uint64_t*, Count> out{};
  for (unsigned i = 0; i < Count; ++i) out[i] = warp.result(instruction.operands[i]);
  Reach reach;
  for (Mask rest = warp.active(); rest != 0; rest &= ~reach.lanes) {
    memory.locate(rest, addresses, reach);
    if (warp.block().checker() != nullptr) check_load(warp, instruction, reach);
    reach.for_each([=](unsigned lane, std::byte* data) {
      for (unsigned i = 0; i < Count; ++i) {
        out[i][lane] = to_bits(element_at<T>(data, i).load(std::memory_order_relaxed));
      }
    });
  }
}

template <class T, unsigned Count>
[[gnu::flatten]] void store_elements(Warp& warp, const Instruction& instruction) {
  const Addresses addresses{warp.source(instruction.operands[0]), instruction};
  const Accessor memory{warp, instruction.modes.space, Access::kWrite, sizeof(T) * Count};
  std::array<const uint64_t*, Count> values{};
  for (unsigned i = 0; i < Count; ++i) values[i] = warp.source(instruction.operands[1 + i]);
  Reach reach;
  for (Mask rest = warp.active(); rest != 0; rest &= ~reach.lanes) {
    memory.locate(rest, addresses, reach);
    if (warp.block().checker() != nullptr && check_store(warp, instruction, reach)) continue;
    reach.for_each([=](unsigned lane, std::byte* data) {
      for (unsigned i = 0; i < Count; ++i) {
        element_at<T>(data, i).store(static_cast<T>(values[i][lane]), std::memory_order_relaxed);
      }
    });
  }
}

/// For a kernel's parameter, where all lanes read one place.
template <class T>
void load_uniform(Warp& warp, const Instruction& instruction) {
  const auto& parameters = warp.block().grid().parameters;
  const uint64_t offset = instruction.immediate;
  if (offset % sizeof(T) != 0 || offset + sizeof(T) > parameters.size()) [[unlikely]] {
    return load_elements<T, 1>(warp, instruction);  // It reports the fault.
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
    if (modes.count == 1) return uniform ? load_uniform<T> : load_elements<T, 1>;
    return modes.count == 2 ? load_elements<T, 2> : load_elements<T, 4>;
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
    if (modes.count == 1) return store_elements<Bits, 1>;
    return modes.count == 2 ? store_elements<Bits, 2> : store_elements<Bits, 4>;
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
