#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ptx/exec/lanes.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

/// Fills shared and local memory, so that code which counts on zeros does not get them.
inline constexpr std::byte kUninitialized{0xCD};

/// The lanes of a register that hold an undefined value. It is followed through arithmetic, and
/// reported only if it reaches global memory, since correct code often reads what it will not use.
struct Poison {
  enum class Cause : uint8_t { kNeverWritten, kOverrun, kShuffle, kNotAwaited, kLocalOverrun };

  Mask lanes = 0;
  /// Those whose value cannot be the padding of a struct that is only being copied.
  Mask firm = 0;
  uint32_t site = 0;
  Cause cause = Cause::kNeverWritten;
};

/// One call, made together by some lanes of a warp.
struct Frame {
  const Function* function = nullptr;
  std::vector<Row> registers;
  std::vector<Poison> poison;  ///< By register; empty until there is some.
  Frame* caller = nullptr;
  const CallSite* site = nullptr;
  uint32_t return_pc = 0;
  uint32_t depth = 0;
  uint32_t base = 0;  ///< Its part of each lane's local memory.
  uint32_t top = 0;
  uint32_t gap_bytes = 0;  ///< Below `top`. A GPU has no gaps, so they do not count as stack.
  Mask lanes = 0;          ///< Those that have not left it yet.
};

/// The frames and the local memory of a warp. Lanes that diverge make a tree of frames.
class Stack {
 public:
  /// A frame for `function`, above `caller` if there is one. Throws Trap when there is no room.
  Frame& push(const Function& function, Frame* caller, Mask lanes);
  /// Recycles the frame once its last lanes have left.
  void leave(Frame& frame, Mask lanes);

  std::byte* of(unsigned lane) { return memory_.data() + lane * stride_; }
  size_t stride() const { return stride_; }

 private:
  [[gnu::noinline]] void grow(size_t bytes);

  std::vector<std::unique_ptr<Frame>> frames_;
  std::vector<Frame*> spare_;
  std::vector<std::byte> memory_;
  size_t stride_ = 0;
};

}  // namespace cupola::sim::ptx
