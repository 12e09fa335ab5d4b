// The half of Decoder that turns arguments into operands.

#include <fmt/core.h>

#include "ptx/exec/block.hpp"
#include "ptx/isa/decoder.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/special.hpp"

namespace cupola::sim::ptx {
namespace {

// Each takes the symbol's index as its first source, and an offset as its immediate.

template <uint64_t (*Locate)(Warp&, uint32_t)>
void move_address(Warp& warp, const Instruction& instruction) {
  const auto index = static_cast<uint32_t>(warp.source(instruction.operands[1])[0]);
  broadcast(warp, instruction.operands[0], Locate(warp, index) + instruction.immediate);
}

uint64_t locate_global(Warp& warp, uint32_t index) {
  return warp.block().grid().launch.globals[index];
}
uint64_t locate_shared(Warp& warp, uint32_t index) {
  return warp.block().grid().kernel.shared_addresses.at(index);
}
uint64_t locate_in_frame(Warp& warp, uint32_t offset) { return warp.frame().base + offset; }
uint64_t locate_kernel_param(Warp&, uint32_t offset) { return kKernelParamBase + offset; }
uint64_t locate_function(Warp&, uint32_t index) { return function_address(index); }

bool negation(bool a) { return !a; }
uint64_t plus_constant(uint64_t a, uint64_t b) { return a + b; }
uint32_t plus_short_offset(uint32_t a, uint32_t b) { return a + b; }

Instruction step(Handler handler, Operand result, Operand source, uint64_t immediate = 0) {
  Instruction instruction{.execute = handler, .immediate = immediate, .results = 1};
  instruction.operands[0] = result;
  instruction.operands[1] = source;
  return instruction;
}

}  // namespace

void Decoder::expect_arguments(size_t count) const {
  if (argument_count() != count) {
    invalid(fmt::format("takes {} operands, {} were given", count, argument_count()));
  }
}

const Argument& Decoder::argument(size_t index) const {
  if (index >= argument_count()) invalid(fmt::format("operand {} is missing", index + 1));
  return statement_.arguments[index];
}

std::span<const Argument> Decoder::elements(size_t index) const {
  return items(index, modes.count);
}

Operand Decoder::register_operand(const Argument& argument, Symbol symbol, Type type,
                                  Fit fit) const {
  const unsigned bits = bits_of(symbol.type);
  const bool fits = fit == Fit::kExact ? bits == bits_of(type) : bits >= bits_of(type);
  const size_t element =
      argument.component.size() == 2 ? std::string_view{"xyzwrgba"}.find(argument.component[1]) : 0;
  const bool is_element =
      argument.component.size() == 2 && element < 8 && element % 4 < symbol.elements;
  if (!fits || (symbol.elements > 1 ? !is_element : !argument.component.empty())) {
    invalid(fmt::format("'{}' is a .{} register, where a .{} is needed", argument.name,
                        name_of(symbol.type), name_of(type)));
  }
  return symbol.index + element % 4;
}

std::span<const Argument> Decoder::items(size_t index, size_t count) const {
  const Argument& whole = argument(index);
  const auto all =
      whole.kind == Argument::Kind::kVector ? std::span{whole.items} : std::span{&whole, 1};
  if (all.empty() || (count != 0 && all.size() != count)) {
    invalid(fmt::format("operand {} must have {} elements", index + 1, std::max<size_t>(count, 1)));
  }
  return all;
}

std::vector<Operand> Decoder::results(size_t index, Type type, size_t count) {
  std::vector<Operand> all;
  for (const Argument& item : items(index, count)) all.push_back(result(item, type));
  return all;
}

size_t Decoder::append_sources(OperandList& list, size_t index, Type type, size_t count) {
  for (const Argument& item : items(index, count)) list.sources.push_back(source(item, type));
  return items(index, count).size();
}

Operand Decoder::result(const Argument& argument, Type type, Fit fit) {
  if (argument.kind != Argument::Kind::kName || argument.negated || argument.literal.bits != 0) {
    invalid("the result must be a register");
  }
  if (argument.name == "_") return temporary();
  const auto symbol = find(argument.name);
  if (!symbol || symbol->kind != Symbol::Kind::kRegister) {
    invalid(fmt::format("'{}' is not a declared register", argument.name));
  }
  return register_operand(argument, *symbol, type, fit);
}

std::array<Operand, 2> Decoder::result_pair(size_t index, Type type) {
  const Argument& whole = argument(index);
  if (whole.kind != Argument::Kind::kPair) return {result(whole, type), kNoOperand};
  return {result(whole.items[0], type), result(whole.items[1], Type::kPred)};
}

Operand Decoder::source(const Argument& argument, Type type, Fit fit) {
  if (argument.kind == Argument::Kind::kLiteral) {
    const auto bits = argument.literal.as(type);
    if (!bits) invalid(fmt::format("the constant is not a .{}", name_of(type)));
    return constant(*bits);
  }
  if (argument.kind != Argument::Kind::kName) invalid("expected a register or a constant");
  if (argument.negated && type != Type::kPred) invalid("only a predicate can be negated");

  const auto symbol = find(argument.name);
  const Operand value = symbol && symbol->kind == Symbol::Kind::kRegister
                            ? register_operand(argument, *symbol, type, fit)
                            : prepare(*read_name(argument, type, temporary()));
  if (symbol && symbol->kind == Symbol::Kind::kRegister && argument.literal.bits != 0) {
    if (is_float(type) || type == Type::kPred) invalid("only an integer can have a constant added");
    Instruction sum = step(lanewise<plus_constant>, temporary(), value);
    sum.operands[2] = constant(argument.literal.bits);
    return prepare(sum);
  }
  return argument.negated ? prepare(step(lanewise<negation>, temporary(), value)) : value;
}

std::optional<Instruction> Decoder::read_name(const Argument& argument, Type type, Operand result) {
  if (argument.kind != Argument::Kind::kName) return std::nullopt;
  const auto symbol = find(argument.name);
  if (!symbol) {
    const SpecialRegister special = find_special_register(*this, argument);
    return step(special.choose_reader(), result, kNoOperand, special.immediate);
  }

  Handler handler = nullptr;
  switch (symbol->kind) {
    case Symbol::Kind::kRegister: return std::nullopt;
    case Symbol::Kind::kTargets: invalid(fmt::format("'{}' has no address", argument.name));
    case Symbol::Kind::kFrame: handler = move_address<locate_in_frame>; break;
    case Symbol::Kind::kKernelParam: handler = move_address<locate_kernel_param>; break;
    case Symbol::Kind::kShared:
      builder_.function().shared_variables.push_back(symbol->index);
      handler = move_address<locate_shared>;
      break;
    case Symbol::Kind::kGlobal:
    case Symbol::Kind::kFunction:
      if (bits_of(type) != 64) unsupported(fmt::format("a short address of '{}'", argument.name));
      builder_.linker().reference(*symbol);
      handler = symbol->kind == Symbol::Kind::kGlobal ? move_address<locate_global>
                                                      : move_address<locate_function>;
  }
  return step(handler, result, constant(symbol->index), argument.literal.bits);
}

Operand Decoder::whole_address(size_t index, Space space) {
  modes.space = space;
  modes.short_address = false;
  const auto [base, offset] = address(index);
  const bool is_short = modes.short_address;
  modes.short_address = false;
  Instruction sum =
      step(is_short ? lanewise<plus_short_offset> : lanewise<plus_constant>, temporary(), base);
  // A variable's name gives an address in its own space.
  sum.operands[2] = constant(offset + (space == Space::kGeneric ? window_of(modes.space) : 0));
  modes.space = space;
  return prepare(sum);
}

Decoder::Address Decoder::address(size_t index) {
  accesses_memory_ = true;
  const Argument& whole = argument(index);
  if (whole.kind != Argument::Kind::kAddress) {
    invalid(fmt::format("operand {} must be an address in brackets", index + 1));
  }
  const uint64_t offset = whole.literal.bits;
  if (whole.name.empty()) return {constant(0), offset};

  const auto symbol = find(whole.name);
  if (symbol && symbol->kind == Symbol::Kind::kRegister) {
    if (bits_of(symbol->type) < 32) invalid("an address needs a 32-bit or a 64-bit register");
    modes.short_address = bits_of(symbol->type) == 32;
    return {symbol->index, offset};
  }
  if (symbol && modes.space == Space::kGeneric) modes.space = symbol->space;
  if (symbol && modes.space != symbol->space) {
    invalid(fmt::format("'{}' is in another state space", whole.name));
  }
  if (symbol && symbol->kind == Symbol::Kind::kKernelParam) {
    return {constant(kKernelParamBase), symbol->index + offset};
  }
  return {source(Argument{.name = whole.name}, Type::kU64), offset};
}

}  // namespace cupola::sim::ptx
