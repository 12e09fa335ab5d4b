#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/load/declaration.hpp"
#include "ptx/load/linker.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

/// Hands out the registers, stack space and labels of the function being parsed.
class FunctionBuilder {
 public:
  FunctionBuilder(Function& function, Linker& linker) : function_(function), linker_(linker) {}

  Function& function() { return function_; }
  Linker& linker() { return linker_; }
  /// The function's place in the program, once it is declared.
  uint32_t index = 0;

  /// A parameter that is declared as a register, and passed through the frame like any other.
  struct RegisterParameter {
    Operand name;
    Parameter slot;
  };
  std::vector<RegisterParameter> register_arguments;
  std::vector<RegisterParameter> register_results;

  /// The first of `count` new registers.
  Operand add_registers(int line, uint32_t count = 1);
  /// The register that holds the carry flag.
  Operand carry(int line);
  /// `gaps` are within the variable, and add to its size.
  Symbol place_in_frame(const Declaration& variable, Space space,
                        std::span<const LocalGap> gaps = {});

  /// Labels and call parameters last until the matching `close_block`.
  void open_block();
  void close_block();
  void define_label(int line, std::string_view name);
  /// The index in `Function::branch_targets` that will hold the label's position.
  uint32_t refer_to_label(int line, std::string_view name);

  void finish();

 private:
  struct LabelUse {
    std::string_view name;
    int line;
    uint32_t slot;
  };

  struct OpenBlock {
    uint32_t frame_top;
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<LabelUse> uses;
  };

  Function& function_;
  Linker& linker_;
  std::vector<OpenBlock> blocks_;
  uint32_t frame_top_ = 0;
  uint32_t locals_end_ = 0;
  Operand carry_ = kNoOperand;
};

}  // namespace cupola::sim::ptx
