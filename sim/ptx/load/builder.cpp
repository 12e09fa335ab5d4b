#include "ptx/load/builder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/check/checks.hpp"
#include "ptx/limits.hpp"
#include "ptx/load/registers.hpp"

namespace cupola::sim::ptx {

Operand FunctionBuilder::add_registers(int line, uint32_t count) {
  if (count > kMaxRegisters - function_.registers) {
    throw_invalid(line, fmt::format("'{}' has more than the limit of {} registers", function_.name,
                                    kMaxRegisters));
  }
  function_.registers += count;
  return function_.registers - count;
}

Operand FunctionBuilder::carry(int line) {
  if (carry_ == kNoOperand) carry_ = add_registers(line);
  return carry_;
}

Symbol FunctionBuilder::place_in_frame(const Declaration& variable, Space space,
                                       std::span<const LocalGap> gaps) {
  const uint64_t offset = align_up(frame_top_, variable.alignment);
  if (offset + variable.size > kMaxStackBytes + function_.gap_bytes) {
    throw_invalid(variable.line, fmt::format("'{}' needs more than {} bytes of local memory",
                                             function_.name, kMaxStackBytes));
  }
  frame_top_ = offset + variable.size;
  for (const auto& [before, begin, end] : gaps) {
    const auto base = static_cast<uint32_t>(offset);
    function_.local_gaps.push_back({base + before, base + begin, base + end});
    function_.gap_bytes += end - begin;
    frame_top_ += end - begin;
  }
  if (space == Space::kLocal) {
    locals_end_ = frame_top_;
    function_.local_bytes += variable.size;
  }
  function_.frame_bytes = std::max(function_.frame_bytes, frame_top_);
  function_.frame_alignment = std::max(function_.frame_alignment, variable.alignment);
  return {.kind = Symbol::Kind::kFrame,
          .index = static_cast<uint32_t>(offset),
          .size = static_cast<uint32_t>(variable.size),
          .space = space};
}

void FunctionBuilder::open_block() { blocks_.push_back({.frame_top = frame_top_}); }

void FunctionBuilder::close_block() {
  const OpenBlock block = std::move(blocks_.back());
  blocks_.pop_back();
  frame_top_ = std::max(block.frame_top, locals_end_);
  for (const LabelUse& use : block.uses) {
    if (const auto label = block.labels.find(use.name); label != block.labels.end()) {
      function_.branch_targets[use.slot] = label->second;
    } else if (blocks_.empty()) {
      throw_invalid(use.line, fmt::format("the label '{}' is not defined", use.name));
    } else {
      blocks_.back().uses.push_back(use);
    }
  }
}

void FunctionBuilder::define_label(int line, std::string_view name) {
  if (!blocks_.back().labels.emplace(name, function_.code.size()).second) {
    throw_invalid(line, fmt::format("the label '{}' is defined twice", name));
  }
}

uint32_t FunctionBuilder::refer_to_label(int line, std::string_view name) {
  const auto slot = static_cast<uint32_t>(function_.branch_targets.size());
  function_.branch_targets.push_back(0);
  blocks_.back().uses.push_back({name, line, slot});
  return slot;
}

void FunctionBuilder::finish() {
  mark_rewrites(function_);
  pack_registers(function_);
  function_.code.shrink_to_fit();
}

}  // namespace cupola::sim::ptx
