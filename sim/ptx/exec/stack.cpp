#include "ptx/exec/stack.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/exec/trap.hpp"
#include "ptx/limits.hpp"

namespace cupola::sim::ptx {
namespace {

[[noreturn, gnu::noinline]] void refuse_overflow(const Function& function, Mask lanes,
                                                 uint32_t depth, uint32_t bytes) {
  throw Trap{Fault::Kind::kStackOverflow, first_lane(lanes),
             fmt::format("stack overflow in a call to {}, {} calls deep with {} bytes in use",
                         function.name, depth, bytes)};
}

}  // namespace

Frame& Stack::push(const Function& function, Frame* caller, Mask lanes) {
  const uint32_t depth = caller != nullptr ? caller->depth + 1 : 0;
  const uint32_t base = caller != nullptr ? align_up(caller->top, function.frame_alignment) : 0;
  const uint32_t top = base + function.frame_bytes;
  const uint32_t gap_bytes = (caller != nullptr ? caller->gap_bytes : 0) + function.gap_bytes;
  if (depth > kMaxCallDepth || top - gap_bytes > kMaxStackBytes) {
    refuse_overflow(function, lanes, depth, top - gap_bytes);
  }
  if (top > stride_) grow(top);

  if (spare_.empty()) spare_.push_back(frames_.emplace_back(std::make_unique<Frame>()).get());
  Frame& frame = *spare_.back();
  spare_.pop_back();
  if (frame.registers.size() < function.registers) frame.registers.resize(function.registers);
  frame.poison.clear();
  frame.function = &function;
  frame.caller = caller;
  frame.depth = depth;
  frame.base = base;
  frame.top = top;
  frame.gap_bytes = gap_bytes;
  frame.lanes = lanes;
  return frame;
}

void Stack::leave(Frame& frame, Mask lanes) {
  frame.lanes &= ~lanes;
  if (frame.lanes == 0) spare_.push_back(&frame);
}

void Stack::grow(size_t bytes) {
  const size_t stride = align_up(std::max(bytes, 2 * stride_), 16);
  std::vector<std::byte> memory(stride * kWarpSize, kUninitialized);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    std::copy_n(of(lane), stride_, &memory[lane * stride]);
  }
  memory_ = std::move(memory);
  stride_ = stride;
}

}  // namespace cupola::sim::ptx
