#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ptx/exec/block.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

/// Calls `visit(value, lanes)` for each value that the active lanes hold in the bits of `mask`.
template <class Visit>
void for_each_value(Warp& warp, Operand operand, uint64_t mask, Visit visit) {
  const uint64_t* values = warp.source(operand);
  for (Mask rest = warp.active(); rest != 0;) {
    const uint64_t value = values[first_lane(rest)] & mask;
    Mask lanes = 0;
    for (const unsigned lane : Lanes{rest}) {
      if ((values[lane] & mask) == value) lanes |= lane_bit(lane);
    }
    rest &= ~lanes;
    visit(value, lanes);
  }
}

void branch(Warp& warp, const Instruction& instruction) {
  warp.jump(warp.active(), warp.frame().function->branch_targets[instruction.immediate]);
}

/// Sources: the index and the length of the table.
void branch_indexed(Warp& warp, const Instruction& instruction) {
  const uint64_t count = warp.source(instruction.operands[1])[0];
  for_each_value(warp, instruction.operands[0], low_bits(32), [&](uint64_t index, Mask lanes) {
    if (index >= count) {
      throw Trap{Fault::Kind::kInvalidPc, first_lane(lanes),
                 fmt::format("branch to entry {} of a table of {}", index, count)};
    }
    warp.jump(lanes, warp.frame().function->branch_targets[instruction.immediate + index]);
  });
}

void call_direct(Warp& warp, const Instruction& instruction) {
  const CallSite& site = warp.frame().function->calls[instruction.immediate];
  warp.call(warp.active(), warp.block().grid().program.functions[site.callee], site);
}

void call_indirect(Warp& warp, const Instruction& instruction) {
  const CallSite& site = warp.frame().function->calls[instruction.immediate];
  const auto& functions = warp.block().grid().program.functions;
  for_each_value(warp, instruction.operands[0], low_bits(64), [&](uint64_t address, Mask lanes) {
    const auto refuse = [&](std::string_view problem) {
      return Trap{Fault::Kind::kInvalidPc, first_lane(lanes),
                  fmt::format("call to {:#x}, {}", address, problem), address};
    };
    const uint64_t index = (address - kFunctionWindow) / kFunctionSpacing;
    if (index >= functions.size() || function_address(index) != address ||
        !functions[index].address_taken || functions[index].is_kernel) {
      throw refuse("which is not a device function of this module");
    }
    const Function& callee = functions[index];
    if (!callee.signature.matches(site.signature)) {
      throw refuse(fmt::format("where {} takes other parameters", callee.name));
    }
    warp.call(lanes, callee, site);
  });
}

void return_lanes(Warp& warp, const Instruction&) { warp.return_from_call(); }
void exit_lanes(Warp& warp, const Instruction&) { warp.exit(); }

void trap_lanes(Warp& warp, const Instruction&) {
  throw Trap{Fault::Kind::kTrap, first_lane(warp.active()), "the kernel executed 'trap'"};
}

void sleep_lanes(Warp& warp, const Instruction& instruction) {
  constexpr uint32_t kLongestSleep = 1'000'000;
  uint32_t shortest = kLongestSleep;
  for (const unsigned lane : Lanes{warp.active()}) {
    shortest = std::min<uint32_t>(shortest, warp.source(instruction.operands[0])[lane]);
  }
  warp.sleep(std::chrono::nanoseconds{shortest});
}

std::string_view expect_plain_name(Decoder& decoder, const Argument& argument) {
  if (argument.kind != Argument::Kind::kName) decoder.invalid("expected a name");
  return argument.name;
}

/// Moves a register to or from a parameter. The immediate is that `Parameter`.
template <bool ToFrame>
void move_parameter(Warp& warp, const Instruction& instruction) {
  const auto slot = std::bit_cast<Parameter>(instruction.immediate);
  for (const unsigned lane : Lanes{warp.active()}) {
    std::byte* place = warp.stack().of(lane) + warp.frame().base + slot.offset;
    if constexpr (ToFrame) {
      std::memcpy(place, &warp.source(instruction.operands[0])[lane], slot.size);
    } else {
      std::memcpy(&warp.result(instruction.operands[0])[lane], place, slot.size);
    }
  }
}

using RegisterParameters = std::vector<FunctionBuilder::RegisterParameter>;

void emit_stores(Decoder& decoder, const RegisterParameters& parameters) {
  for (const auto& [name, slot] : parameters) {
    decoder.emit(move_parameter<true>, {}, {name}).immediate = std::bit_cast<uint64_t>(slot);
  }
}

void emit_loads(Decoder& decoder, const RegisterParameters& parameters) {
  for (const auto& [name, slot] : parameters) {
    decoder.emit(move_parameter<false>, {name}, {}).immediate = std::bit_cast<uint64_t>(slot);
  }
}

/// The list at `next`, which then advances; nothing if there is none. Its registers and constants
/// get slots in the frame, and are added to `registers`. `declared` is empty for an indirect call.
std::vector<Parameter> take_call_list(Decoder& decoder, size_t& next, RegisterParameters& registers,
                                      std::span<const Parameter> declared, bool is_results) {
  std::vector<Parameter> parameters;
  if (next >= decoder.argument_count() || decoder.argument(next).kind != Argument::Kind::kList) {
    return parameters;
  }
  for (const Argument& item : decoder.argument(next++).items) {
    const auto symbol = decoder.find(item.name);
    if (symbol && symbol->kind == Symbol::Kind::kFrame) {
      parameters.push_back({symbol->index, symbol->size});
      continue;
    }
    const bool is_wide =
        parameters.size() < declared.size() && declared[parameters.size()].size == 8;
    const bool is_register = symbol && symbol->kind == Symbol::Kind::kRegister;
    const Type type = is_register                   ? symbol->type
                      : is_float(item.literal.type) ? (is_wide ? Type::kF64 : Type::kF32)
                                                    : (is_wide ? Type::kB64 : Type::kB32);
    const Symbol slot = decoder.builder().place_in_frame(
        {.line = decoder.line(), .alignment = 8, .size = bytes_of(type)}, Space::kParam);
    parameters.push_back({slot.index, slot.size});
    registers.push_back(
        {is_results ? decoder.result(item, type) : decoder.source(item, type), parameters.back()});
  }
  return parameters;
}

void emit_without_operands(Decoder& decoder, Handler handler) {
  decoder.expect_arguments(0);
  decoder.emit(handler, {}, {});
}

}  // namespace

void decode_bra(Decoder& decoder) {
  decoder.take("uni");
  decoder.expect_arguments(1);
  const std::string_view label = expect_plain_name(decoder, decoder.argument(0));
  decoder.emit(branch, {}, {}).immediate = decoder.builder().refer_to_label(decoder.line(), label);
}

void decode_brx(Decoder& decoder) {
  decoder.require("idx");
  decoder.take("uni");
  decoder.expect_arguments(2);
  const auto table = decoder.find(expect_plain_name(decoder, decoder.argument(1)));
  if (!table || table->kind != Symbol::Kind::kTargets)
    decoder.invalid("needs a .branchtargets list");
  decoder.emit(branch_indexed, {}, {decoder.source(0, Type::kU32), decoder.constant(table->size)})
      .immediate = table->index;
}

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  CallSite site{.line = decoder.line()};
  size_t next = 0;
  RegisterParameters results;
  RegisterParameters arguments;
  site.signature.results = take_call_list(decoder, next, results, {}, true);
  const Argument& target = decoder.argument(next++);
  const auto symbol = decoder.find(expect_plain_name(decoder, target));
  const bool is_direct = symbol && symbol->kind == Symbol::Kind::kFunction;
  const auto declared = is_direct ? decoder.builder().linker().signature_of(*symbol).arguments
                                  : std::vector<Parameter>{};
  site.signature.arguments = take_call_list(decoder, next, arguments, declared, false);
  emit_stores(decoder, arguments);

  std::vector<CallSite>& calls = decoder.builder().function().calls;
  if (is_direct) {
    decoder.expect_arguments(next);
    site.callee = symbol->index;
    decoder.emit(call_direct, {}, {}).immediate = calls.size();
  } else {
    const Operand address = decoder.source(target, Type::kU64);
    decoder.expect_arguments(next + 1);  // The last names the prototype.
    decoder.emit(call_indirect, {}, {address}).immediate = calls.size();
  }
  calls.push_back(std::move(site));
  emit_loads(decoder, results);
}

void decode_entry(Decoder& decoder) { emit_loads(decoder, decoder.builder().register_arguments); }

void decode_ret(Decoder& decoder) {
  decoder.take("uni");
  emit_stores(decoder, decoder.builder().register_results);
  emit_without_operands(decoder, return_lanes);
}

void decode_exit(Decoder& decoder) { emit_without_operands(decoder, exit_lanes); }

void decode_trap(Decoder& decoder) { emit_without_operands(decoder, trap_lanes); }

void decode_nanosleep(Decoder& decoder) {
  const Type type = decoder.take_type({Type::kU32});
  decoder.expect_arguments(1);
  decoder.emit(sleep_lanes, {}, {decoder.source(0, type)});
}

void decode_griddepcontrol(Decoder& decoder) {
  // A dependent kernel starts only once the one before it has ended, so there is nothing to do.
  decoder.require_any({"launch_dependents", "wait"});
  decoder.expect_arguments(0);
}

}  // namespace cupola::sim::ptx
