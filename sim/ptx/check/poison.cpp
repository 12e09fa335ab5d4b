// Following undefined values from register to register.

#include "ptx/exec/warp.hpp"

namespace cupola::sim::ptx {

Poison Warp::poison_in(Operand operand) const {
  return operand < frame_->poison.size() ? frame_->poison[operand] : Poison{};
}

void Warp::set_poison(Operand result, Mask lanes, Poison poison) {
  if (result == kNoOperand || (poison.lanes == 0 && frame_->poison.empty())) return;
  frame_->poison.resize(frame_->function->registers);
  has_poison_ = true;
  Poison& held = frame_->poison[result];
  if ((poison.lanes & lanes) != 0) {
    held.site = poison.site;
    held.cause = poison.cause;
  }
  held.lanes = (held.lanes & ~lanes) | (poison.lanes & lanes);
  held.firm = (held.firm & ~lanes) | (poison.firm & lanes);
}

void Warp::clear_poison(Poison::Cause cause) {
  for (Poison& poison : frame_->poison) {
    if (poison.cause == cause) poison = {};
  }
}

void Warp::carry_poison(const Instruction& instruction) {
  const Flow flow = instruction.flow;
  if (frame_->poison.empty() || flow == Flow::kShuffle) return;
  const auto& operands = instruction.operands;
  Poison carried;
  const auto add = [&](Operand operand, Mask lanes) {
    const Poison poison = poison_in(operand);
    if ((poison.lanes & lanes) == 0) return;
    carried = {carried.lanes | (poison.lanes & lanes), carried.firm | (poison.firm & lanes),
               poison.site, poison.cause};
  };
  if (flow == Flow::kSelect) {
    const Mask takes_first = true_lanes(source(operands[3]));
    add(operands[1], active_ & takes_first);
    add(operands[2], active_ & ~takes_first);
  } else if (flow == Flow::kCopy || flow == Flow::kCompute) {
    for (size_t i = instruction.results; i < operands.size(); ++i) add(operands[i], active_);
    if (flow == Flow::kCompute) carried.firm = carried.lanes;
  }
  for (size_t i = 0; i < instruction.results; ++i) set_poison(operands[i], active_, carried);
}

}  // namespace cupola::sim::ptx
