#include "ptx/load/registers.hpp"

#include <vector>

namespace cupola::sim::ptx {
namespace {

struct Lifetime {
  bool seen = false;
  bool is_read = false;
  /// Written before it is read, with no label between its first and last use.
  bool temporary = false;
  uint32_t first = 0;
  uint32_t last = 0;
  Operand row = kNoOperand;
};

/// Calls `visit(operand, is_result)` for each register, sources first.
template <class Visit>
void for_each_register(Instruction& instruction, Visit visit) {
  if (instruction.guard < kConstantBit) visit(instruction.guard, false);
  for (size_t i = Instruction::kMaxOperands; i-- > 0;) {
    Operand& operand = instruction.operands[i];
    if (operand < kConstantBit) visit(operand, i < instruction.results);
  }
}

template <class Visit>
void for_each_listed(Function& function, Visit visit) {
  for (OperandList& list : function.lists) {
    for (auto* operands : {&list.results, &list.sources}) {
      for (Operand& operand : *operands) {
        if (operand < kConstantBit) visit(operand);
      }
    }
  }
}

std::vector<Lifetime> find_lifetimes(Function& function) {
  std::vector<bool> is_target(function.code.size());
  for (const uint32_t target : function.branch_targets) is_target[target] = true;

  std::vector<Lifetime> lifetimes(function.registers);
  uint32_t last_label = 0;
  for (uint32_t pc = 0; pc < function.code.size(); ++pc) {
    if (is_target[pc]) last_label = pc;
    const bool guarded = function.code[pc].guard != kNoOperand;
    for_each_register(function.code[pc], [&](Operand name, bool is_result) {
      Lifetime& life = lifetimes[name];
      if (!life.seen) life = {.seen = true, .temporary = is_result && !guarded, .first = pc};
      if (life.first < last_label) life.temporary = false;
      life.last = pc;
      life.is_read |= !is_result;
    });
  }
  for_each_listed(function,
                  [&](Operand name) { lifetimes[name] = {.seen = true, .is_read = true}; });
  return lifetimes;
}

}  // namespace

void pack_registers(Function& function) {
  std::vector<Lifetime> lifetimes = find_lifetimes(function);
  std::vector<Operand> free_rows;
  std::vector<Operand> ending;
  function.registers = 0;
  for_each_listed(function, [&](Operand& name) {
    Operand& row = lifetimes[name].row;
    if (row == kNoOperand) row = function.registers++;
    name = row;
  });
  for (uint32_t pc = 0; pc < function.code.size(); ++pc) {
    Instruction& instruction = function.code[pc];
    for (size_t i = 0; i < instruction.results; ++i) {
      const Operand name = instruction.operands[i];
      if (name < kConstantBit && !lifetimes[name].is_read) instruction.unread |= 1 << i;
    }
    for_each_register(function.code[pc], [&](Operand& name, bool) {
      Lifetime& life = lifetimes[name];
      if (life.row == kNoOperand && life.temporary && !free_rows.empty()) {
        life.row = free_rows.back();
        free_rows.pop_back();
      } else if (life.row == kNoOperand) {
        life.row = function.registers++;
      }
      if (life.temporary && life.last == pc) {
        life.temporary = false;  // It may appear twice in this instruction.
        ending.push_back(life.row);
      }
      name = life.row;
    });
    free_rows.insert(free_rows.end(), ending.begin(), ending.end());
    ending.clear();
  }
}

}  // namespace cupola::sim::ptx
