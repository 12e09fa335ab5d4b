#include <algorithm>
#include <atomic>
#include <cmath>

#include "ptx/check/checks.hpp"
#include "ptx/isa/access.hpp"
#include "ptx/isa/float_format.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

enum class Update : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kExch, kCas, kInc, kDec };

uint64_t updated_halves(uint64_t old, uint64_t b, Modes modes) {
  const FloatFormat format = FloatFormat::of(modes.type);
  const auto update = static_cast<Update>(modes.variant);
  uint64_t result = 0;
  for (unsigned shift = 0; shift < bits_of(modes.type); shift += 16) {
    const uint64_t x = old >> shift;
    const uint64_t y = b >> shift;
    result |=
        (update == Update::kAdd ? narrow_fma(format, format.decode(x), 1, format.decode(y), {})
                                : float_extreme(format, x, y, {.variant = update == Update::kMax}))
        << shift;
  }
  return result;
}

uint64_t updated_float(uint64_t old, uint64_t b, Modes modes, Space space) {
  if (modes.type == Type::kF64) return to_bits(from_bits<double>(old) + from_bits<double>(b));
  if (modes.type != Type::kF32) return updated_halves(old, b, modes);
  // Global memory's adder flushes subnormals, and shared memory's does not.
  constexpr FloatFormat kSingle = FloatFormat::of(Type::kF32);
  const auto flush = [&](uint64_t bits) {
    return space == Space::kShared ? bits : kSingle.flush(bits);
  };
  const float sum = from_bits<float>(flush(old)) + from_bits<float>(flush(b));
  return std::isnan(sum) ? kSingle.nan() : flush(to_bits(sum));
}

template <class T>
T updated(T old, T b, T c, Modes modes, Space space) {
  using Signed = std::make_signed_t<T>;
  if (is_float(modes.type)) return updated_float(old, b, modes, space);
  const bool less =
      is_signed(modes.type) ? static_cast<Signed>(old) < static_cast<Signed>(b) : old < b;
  switch (static_cast<Update>(modes.variant)) {
    case Update::kAdd: return old + b;
    case Update::kMin: return less ? old : b;
    case Update::kMax: return less ? b : old;
    case Update::kAnd: return old & b;
    case Update::kOr: return old | b;
    case Update::kXor: return old ^ b;
    case Update::kExch: return b;
    case Update::kCas: return old == b ? c : old;
    case Update::kInc: return less ? old + 1 : 0;
    default: return old == 0 || old > b ? b : old - 1;
  }
}

/// Operands: the old value (unless it is `red`), the address, and two sources.
template <class T>
void update_memory(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const Addresses addresses{warp.source(operands[1]), instruction};
  Accessor memory{warp, instruction.modes.space, Access::kAtomic, sizeof(T)};
  const bool is_read = operands[0] != kNoOperand && instruction.unread == 0;
  const bool is_checked = warp.block().checker() != nullptr;
  const auto update = static_cast<Update>(instruction.modes.variant);
  const AtomicUse use = update == Update::kAdd ? AtomicUse::kCounter
                        : update == Update::kExch || update == Update::kCas
                            ? AtomicUse::kReplacement
                            : AtomicUse::kOtherUpdate;
  if (is_read) warp.poll();
  for (const unsigned lane : Lanes{warp.active()}) {
    std::byte* place = memory.at(lane, addresses[lane]);
    if (is_checked) check_atomic(warp, instruction, lane, memory.region(), place, use);
    const std::atomic_ref<T> cell{*reinterpret_cast<T*>(place)};
    const auto next = [&](T old) {
      return updated<T>(old, warp.source(operands[2])[lane], warp.source(operands[3])[lane],
                        instruction.modes, memory.region().space);
    };
    T old = cell.load();
    if (memory.region().space == Space::kShared) {  // One host thread runs the whole block.
      cell.store(next(old), std::memory_order_relaxed);
    } else {
      T value = next(old);
      while (value != old && !cell.compare_exchange_weak(old, value)) value = next(old);
    }
    if (operands[0] != kNoOperand) warp.result(operands[0])[lane] = old;
  }
  // A counter whose value nobody reads orders nothing without a fence.
  if (is_read || use != AtomicUse::kCounter || instruction.modes.ordered)
    note_release(warp, warp.active());
  if (!is_read) return;
  note_acquire(warp, warp.active());
  if (memory.region().mapping != nullptr)
    warp.block().grid().has_polled.store(true, std::memory_order_relaxed);
}

/// `atom.exch.b128` and `atom.cas.b128`. Sources: the address, the new value, and any to compare.
void replace_wide(Warp& warp, const Instruction& instruction) {
  const auto& [results, sources] = warp.list(instruction);
  const Addresses addresses{warp.source(sources[0]), instruction};
  Accessor memory{warp, instruction.modes.space, Access::kAtomic, 16};
  warp.poll();
  const std::lock_guard lock{wide_access_mutex};
  for (const unsigned lane : Lanes{warp.active()}) {
    std::byte* place = memory.at(lane, addresses[lane]);
    note_written(memory.region(), place, 16);
    const auto half = [&](size_t i) {
      return std::atomic_ref{reinterpret_cast<uint64_t*>(place)[i]};
    };
    const auto given = [&](size_t i) { return warp.source(sources[i])[lane]; };
    const std::array old{half(0).load(), half(1).load()};
    if (sources.size() == 3 || old == std::array{given(3), given(4)}) {
      half(0) = given(1);
      half(1) = given(2);
    }
    for (const size_t i : {0, 1}) warp.result(results[i])[lane] = old[i];
  }
  note_release(warp, warp.active());
  note_acquire(warp, warp.active());
}

void decode_wide_atomic(Decoder& decoder, bool compares) {
  decoder.expect_arguments(3 + compares + take_cache_hints(decoder));
  const auto [base, offset] = decoder.address(1);
  OperandList list{decoder.results(0, Type::kB64, 2), {base}};
  decoder.append_sources(list, compares ? 3 : 2, Type::kB64, 2);
  if (compares) decoder.append_sources(list, 2, Type::kB64, 2);
  decoder.emit(replace_wide, std::move(list)).immediate = offset;
}

TypeSet types_for(Update update) {
  switch (update) {
    case Update::kAdd: return kWordTypes | kLongTypes | kFloatTypes | kHalfTypes;
    case Update::kMin:
    case Update::kMax: return kWordTypes | kLongTypes | kHalfTypes;
    case Update::kInc:
    case Update::kDec: return {Type::kU32};
    case Update::kCas: return kBitTypes;
    default: return {Type::kB32, Type::kB64};
  }
}

}  // namespace

void decode_atomic(Decoder& decoder) {
  Modes& modes = decoder.modes;
  const size_t results = decoder.opcode() == "atom" ? 1 : 0;
  modes.variant =
      decoder.require_any({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  const bool compares = static_cast<Update>(modes.variant) == Update::kCas;
  const Type type = modes.type = decoder.take_type(types_for(static_cast<Update>(modes.variant)));
  if (kHalfTypes.contains(type)) decoder.require("noftz");
  decoder.take_space();
  if (is_float(type)) decoder.take_vector();
  modes.ordered = decoder.take_any({"release", "acq_rel"}).has_value();
  take_ordering(decoder);
  if (results != 0 && type == Type::kB64 && decoder.take("v2"))
    return decode_wide_atomic(decoder, compares);
  decoder.expect_arguments(results + 2 + compares + take_cache_hints(decoder));
  const auto [base, offset] = decoder.address(results);
  if (!(modes.space == Space::kGlobal || modes.space == Space::kShared ||
        modes.space == Space::kGeneric)) {
    decoder.invalid("needs global or shared memory");
  }

  const Handler handler = for_integer(
      type, []<class T>(T) -> Handler { return update_memory<std::make_unsigned_t<T>>; });
  // Each element of a vector is atomic by itself.
  for (size_t i = 0; i < modes.count; ++i) {
    const Operand old = results != 0 ? decoder.result(decoder.elements(0)[i], type) : kNoOperand;
    const Operand b = decoder.source(decoder.elements(results + 1)[i], type);
    const Operand c = compares ? decoder.source(results + 2, type) : b;
    decoder.emit(handler, {old}, {base, b, c}).immediate = offset + i * bytes_of(type);
  }
}

}  // namespace cupola::sim::ptx
