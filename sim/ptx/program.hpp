#pragma once

// A module once it is decoded: what load/ produces and exec/ runs.

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ptx/launch.hpp"
#include "ptx/load/source_lines.hpp"
#include "ptx/types.hpp"

namespace cupola::sim::ptx {

inline constexpr unsigned kWarpSize = 32;

// Where the other state spaces appear among generic addresses.
inline constexpr uint64_t kWindowSize = uint64_t{1} << 40;
inline constexpr uint64_t kSharedWindow = kReservedBegin;
inline constexpr uint64_t kLocalWindow = kSharedWindow + kWindowSize;
inline constexpr uint64_t kParamWindow = kLocalWindow + kWindowSize;
inline constexpr uint64_t kFunctionWindow = kParamWindow + kWindowSize;
inline constexpr uint64_t kFunctionSpacing = 16;

/// As on hardware, shared variables follow a kilobyte that belongs to the system.
inline constexpr uint32_t kSharedBase = 1024;
/// The address of another block's shared memory has that block's rank, plus one, from this bit up.
inline constexpr unsigned kRankShift = 24;
/// A kernel's parameters start here. Lower parameter addresses are a function's, on the stack.
inline constexpr uint32_t kKernelParamBase = 1 << 30;

/// One register of a whole warp. The bits above the register's width mean nothing, so every reader
/// truncates, and one 64-bit `add` or `and` serves all widths.
struct alignas(64) Row {
  std::array<uint64_t, kWarpSize> lanes;
};

/// The index of a register in the frame or, with `kConstantBit`, of one of `Program::constants`.
using Operand = uint32_t;
inline constexpr Operand kConstantBit = 1U << 31;
inline constexpr Operand kNoOperand = ~Operand{0};

/// An instruction's modifiers.
struct Modes {
  Type type = Type::kB32;
  Type source_type = Type::kB32;
  Space space = Space::kGeneric;
  Rounding rounding = Rounding::kNearestEven;
  uint8_t variant = 0;  ///< Which comparison, shuffle, atomic operation and so on.
  uint8_t count = 1;    ///< The length of a vector.
  bool ftz : 1 = false;
  bool saturate : 1 = false;
  bool relu : 1 = false;
  bool finite : 1 = false;    ///< `.satfinite`
  bool keep_nan : 1 = false;  ///< `.NaN`
  bool xorsign : 1 = false;
  bool integral : 1 = false;  ///< `.rni` and its kin.
  bool short_address : 1 = false;
  bool ordered : 1 = false;  ///< An access that is meant to be seen by other threads.
  bool is_volatile : 1 = false;
  bool is_stored_next : 1 =
      false;  ///< A load whose value goes into the next store, with no branch between.
  bool rewrites : 1 = false;     ///< A store to an address that the function has just loaded.
  bool accumulates : 1 = false;  ///< And of a value that was computed from that load.
};

/// What an instruction does with values, for the checks that follow undefined ones.
enum class Flow : uint8_t {
  kOther,  ///< Its results count as defined.
  kCopy,
  kCompute,
  kSelect,
  kShuffle,
  kLoad,
  kStore,
};

/// Operands of any number. Such registers are never packed, so results may arrive late.
struct OperandList {
  std::vector<Operand> results;
  std::vector<Operand> sources;
};

/// A statement that a report may name.
struct Site {
  uint32_t function = 0;
  int line = 0;
};

class Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&);

struct Instruction {
  static constexpr size_t kMaxOperands = 6;

  Handler execute = nullptr;
  /// The real work, where `execute` only sets a rounding mode, orders memory or gathers lanes.
  Handler inner = nullptr;
  /// Results first, then sources.
  std::array<Operand, kMaxOperands> operands{kNoOperand, kNoOperand, kNoOperand,
                                             kNoOperand, kNoOperand, kNoOperand};
  /// An address's offset, or an index into a table of the function or the program.
  uint64_t immediate = 0;
  Operand guard = kNoOperand;
  uint32_t list = 0;  ///< An index into `Function::lists`, for those that have one.
  uint32_t site = 0;  ///< An index into `Program::sites`, for those that access memory or shuffle.
  Modes modes;
  Flow flow = Flow::kOther;
  uint8_t results = 0;
  uint8_t unread = 0;  ///< A bit for each result that nothing reads.
  bool guard_negated = false;
  /// False for the extra steps that some statements decode into.
  bool counted = false;
  int line = 0;
};

/// Parameters by their place in the stack frame.
struct Signature {
  std::vector<Parameter> results;
  std::vector<Parameter> arguments;

  bool matches(const Signature& other) const {
    const auto same_sizes = [](const std::vector<Parameter>& a, const std::vector<Parameter>& b) {
      bool same = a.size() == b.size();
      for (size_t i = 0; same && i < a.size(); ++i) same = a[i].size == b[i].size;
      return same;
    };
    return same_sizes(results, other.results) && same_sizes(arguments, other.arguments);
  }
};

struct CallSite {
  static constexpr uint32_t kIndirect = ~uint32_t{0};

  uint32_t callee = kIndirect;
  Signature signature;
  int line = 0;
};

/// Unused local memory after a variable, where an overrun is caught. Offsets are in the frame.
struct LocalGap {
  uint32_t variable = 0;  ///< Where that begins.
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Function {
  std::string name;
  int line = 0;
  bool is_kernel = false;
  bool address_taken = false;
  uint32_t unit = 0;
  /// Why it cannot run: it uses something that the simulator lacks.
  std::optional<std::string> refusal;
  Signature signature;
  std::vector<Instruction> code;  ///< Empty until the function is defined.
  std::vector<uint32_t> branch_targets;
  std::vector<CallSite> calls;
  std::vector<OperandList> lists;
  std::vector<uint32_t> shared_variables;  ///< Those that it names.
  uint32_t registers = 0;
  uint32_t frame_bytes = 0;
  uint32_t frame_alignment = 16;
  uint32_t local_bytes = 0;          ///< The part of the frame that is not parameters or gaps.
  std::vector<LocalGap> local_gaps;  ///< In the order of their offsets.
  uint32_t gap_bytes = 0;
};

/// An address within an initial value: `size` bytes of `(address + addend) >> shift`.
struct Relocation {
  uint64_t offset = 0;
  uint64_t addend = 0;
  uint32_t target = 0;
  bool is_function = false;
  uint8_t size = 8;
  uint8_t shift = 0;
};

struct InitialValue {
  std::vector<std::byte> bytes;  ///< The rest is zero.
  std::vector<Relocation> relocations;
};

/// Unused shared memory after a variable, where an overrun is caught.
struct Gap {
  uint32_t begin = 0;
  uint32_t end = 0;
  std::string variable;
};

struct Kernel {
  uint32_t function = 0;
  std::unordered_map<uint32_t, uint32_t> shared_addresses;  ///< By variable.
  uint32_t dynamic_shared_address = kSharedBase;
  std::vector<Gap> gaps;
};

struct Program {
  std::deque<Function> functions;
  std::vector<Row> constants;
  std::vector<KernelInfo> kernel_infos;
  std::vector<Kernel> kernels;
  std::vector<GlobalInfo> globals;
  std::vector<InitialValue> initial_values;
  std::vector<Site> sites{Site{}};
  std::vector<SourceLines> sources;  ///< By unit.
  bool uses_reserved_shared = false;

  /// Such as "scan.cu:12", or "PTX line 80" for code without line information.
  std::string place_of(const Function& function, int line) const;
  std::string place_of(uint32_t site) const;
};

constexpr uint64_t function_address(uint32_t index) {
  return kFunctionWindow + index * kFunctionSpacing;
}

}  // namespace cupola::sim::ptx
