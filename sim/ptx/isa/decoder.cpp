// Modifiers and emitting. Operands are in operands.cpp.

#include "ptx/isa/decoder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace cupola::sim::ptx {

namespace {

/// Operations on bits are left out: they also serve to put a value together from its parts.
Flow flow_of(std::string_view opcode) {
  constexpr auto kArithmetic = std::to_array<std::string_view>(
      {"abs", "add", "cos", "cvt", "div", "ex2",   "fma", "lg2",  "mad", "max",
       "min", "mul", "neg", "rcp", "rem", "rsqrt", "sin", "sqrt", "sub", "tanh"});
  if (opcode == "ld") return Flow::kLoad;
  if (opcode == "st") return Flow::kStore;
  if (opcode == "mov") return Flow::kCopy;
  if (opcode == "selp") return Flow::kSelect;
  if (opcode == "shfl") return Flow::kShuffle;
  return std::ranges::binary_search(kArithmetic, opcode) ? Flow::kCompute : Flow::kOther;
}

}  // namespace

Decoder::Decoder(const Statement& statement, const Scope& scope, FunctionBuilder& builder)
    : statement_(statement), scope_(scope), builder_(builder), modifiers_(statement.modifiers) {}

void Decoder::run(DecodeFunction decode) {
  decode(*this);
  if (!modifiers_.empty()) unsupported(fmt::format("the modifier .{}", modifiers_.front()));
}

void Decoder::invalid(const std::string& problem) const {
  throw_invalid(line(), fmt::format("{}: {}", statement_.mnemonic(), problem));
}

void Decoder::unsupported(std::string_view feature) const {
  throw_unsupported(line(), fmt::format("{} in '{}'", feature, statement_.mnemonic()));
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<uint8_t> Decoder::take_any(Names modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (take(modifier)) return &modifier - modifiers.begin();
  }
  return std::nullopt;
}

uint8_t Decoder::require_any(Names modifiers) {
  if (const auto index = take_any(modifiers)) return *index;
  std::string choices;
  for (const std::string_view modifier : modifiers) choices.append(" .").append(modifier);
  invalid((modifiers.size() > 1 ? "needs one of" : "needs") + choices);
}

Type Decoder::take_type(TypeSet allowed) {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = type_named(modifier)) {
      if (!allowed.contains(*type)) invalid(fmt::format("the type cannot be .{}", modifier));
      take(modifier);
      return *type;
    }
  }
  invalid("a type is missing");
}

bool Decoder::take_rounding() {
  const auto index = take_any({"rn", "rz", "rm", "rp"});
  if (index) modes.rounding = static_cast<Rounding>(*index);
  return index.has_value();
}

void Decoder::take_space() {
  if (const auto index = take_any({"global", "shared", "local", "const", "param"})) {
    modes.space = static_cast<Space>(*index);
  } else if (take_any({"shared::cta", "shared::cluster"})) {
    modes.space = Space::kShared;
  } else if (take_any({"param::entry", "param::func"})) {
    modes.space = Space::kParam;
  }
}

void Decoder::take_vector() {
  if (const auto index = take_any({"v2", "v4", "v8"})) modes.count = 2 << *index;
}

Instruction& Decoder::emit(Instruction instruction) {
  if (const auto& guard = statement_.guard) {
    instruction.guard = source(Argument{.name = guard->name}, Type::kPred);
    instruction.guard_negated = guard->negated;
  }
  instruction.modes = modes;
  instruction.line = line();
  instruction.flow = flow_of(opcode());
  if (accesses_memory_ || instruction.flow == Flow::kShuffle || opcode() == "wgmma") {
    instruction.site = builder_.linker().add_site({builder_.index, line()});
  }
  instruction.counted = !std::exchange(counted_, true);
  return builder_.function().code.emplace_back(instruction);
}

Instruction& Decoder::emit(Handler handler, std::span<const Operand> results,
                           std::span<const Operand> sources) {
  Instruction instruction{.execute = handler, .results = static_cast<uint8_t>(results.size())};
  if (results.size() + sources.size() > Instruction::kMaxOperands) invalid("too many operands");
  std::copy(sources.begin(), sources.end(),
            std::copy(results.begin(), results.end(), instruction.operands.begin()));
  return emit(instruction);
}

Instruction& Decoder::emit(Handler handler, OperandList list) {
  std::vector<OperandList>& lists = builder_.function().lists;
  lists.push_back(std::move(list));
  return emit({.execute = handler, .list = static_cast<uint32_t>(lists.size() - 1)});
}

Instruction& Decoder::emit_simple(Handler handler, Type result_type,
                                  std::initializer_list<Type> sources) {
  expect_arguments(1 + sources.size());
  Instruction instruction{.execute = handler, .results = 1};
  instruction.operands[0] = result(0, result_type);
  for (size_t i = 1; i <= sources.size(); ++i) {
    instruction.operands[i] = source(i, sources.begin()[i - 1]);
  }
  return emit(instruction);
}

Instruction& Decoder::emit_uniform(Handler handler, size_t sources) {
  const Type type = modes.type;
  if (sources == 1) return emit_simple(handler, type, {type});
  if (sources == 2) return emit_simple(handler, type, {type, type});
  return emit_simple(handler, type, {type, type, type});
}

Operand Decoder::prepare(Instruction instruction) {
  instruction.line = line();
  return builder_.function().code.emplace_back(instruction).operands[0];
}

}  // namespace cupola::sim::ptx
