#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/module.hpp"
#include "ptx/texture.hpp"

namespace cupola::sim::ptx {

/// Generic addresses of shared, local and parameter memory, and of functions, lie in this range.
/// No allocation may.
inline constexpr uint64_t kReservedBegin = 0xF000'0000'0000;
inline constexpr uint64_t kReservedEnd = 0xF400'0000'0000;

enum WordState : uint8_t {
  kNeverWritten,
  kWritten,
  /// Updated in place without having been written, as by a launch that only warms up. That is a
  /// fault once the value is used.
  kUndefined,
};

/// One allocation, as a kernel sees it.
struct Mapping {
  uint64_t address = 0;
  uint64_t size = 0;
  std::byte* host = nullptr;  ///< Must be congruent to `address` modulo 16.
  bool writable = true;
  /// Keeps `host` valid while the mapping is cached, should the allocation be freed meanwhile.
  std::shared_ptr<const void> owner;
  /// For each 4 bytes, a `WordState`; null if all  have been written, or if nobody knows.
  std::shared_ptr<uint8_t> written;
};

/// Addresses that a launch has surely touched.
struct Span {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint32_t site = 0;
  bool is_write = false;
};

/// What a running kernel needs from the driver. Called from several threads at once.
class Environment {
 public:
  virtual ~Environment() = default;

  /// The live allocation that contains `address`, if this device may access one. Answers are
  /// cached until the launch ends or the kernel calls `free`.
  virtual std::optional<Mapping> find(uint64_t address) = 0;
  /// Ends a fault's message: "4 bytes past the end of the 400-byte allocation at 0x7000".
  virtual std::string describe(uint64_t address) = 0;
  /// The texture or surface object with this handle, if it and its memory are alive.
  virtual std::optional<Texture> find_texture(uint64_t /*handle*/) { return {}; }

  /// Says who first left a word of this allocation `kUndefined`.
  virtual void blame_undefined(uint64_t /*address*/, const std::string& /*place*/) {}

  /// Device-side `malloc`: 16-byte aligned, or 0 when the heap is full.
  virtual uint64_t allocate(uint64_t size) = 0;
  /// Device-side `free`; false if `allocate` did not return `address`.
  virtual bool release(uint64_t address) = 0;

  /// The text of one `printf`, for standard output.
  virtual void print(std::string_view text) = 0;
  /// The text of one failed `assert`, for standard error.
  virtual void print_assertion(std::string_view text) = 0;
  /// `cudaGraphSetConditional`; false if the handle is not one of the running graph's.
  virtual bool set_conditional(uint64_t handle, uint32_t value) = 0;
};

/// The caller has checked the shape against the device's and the kernel's limits.
struct Launch {
  size_t kernel = 0;  ///< An index into `Module::kernels()`.
  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  std::optional<Dim3> cluster;  ///< It divides `grid`.
  uint32_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;  ///< Laid out as `KernelInfo::parameters` says.
  std::span<const uint64_t> globals;      ///< As for `Module::initialize_global`.
  /// Keeps all blocks alive together and provides the workspace of `grid.sync()`.
  bool cooperative = false;
  uint32_t multiprocessors = 1;  ///< `%nsmid`
  /// Set it to abandon the launch, which then returns `Fault::Kind::kCancelled`.
  const std::atomic<bool>* cancel = nullptr;
  /// The most host threads to use, the caller included; 0 means one per core.
  unsigned workers = 0;
  /// Look for races, reads of memory that was never written, and overruns of shared arrays.
  bool checks = true;
};

struct Fault {
  enum class Kind {
    kIllegalAddress,
    kMisalignedAddress,
    kInvalidAddressSpace,  ///< An atomic on local memory, say.
    kInvalidPc,            ///< A call through a bad pointer, or a branch index out of range.
    kIllegalInstruction,   ///< Operands that the ISA forbids, such as a lane outside its own mask.
    kStackOverflow,
    kAssert,
    kTrap,
    kDeadlock,  ///< A barrier that can never complete.
    kRace,
    kUndefinedValue,
    kOutOfMemory,
    kCancelled,
  };

  Kind kind = Kind::kTrap;
  std::string kernel;
  Dim3 block{};
  Dim3 thread{};
  uint64_t address = 0;
  std::string message;  ///< Says all of the above, and the line of source or of PTX.
};

struct Outcome {
  std::optional<Fault> fault;
  uint64_t thread_instructions = 0;
  /// A sample of its plain accesses to global memory, if it was checked.
  std::vector<Span> spans;
  /// Whether it read flags, through which it may have waited for another stream or for the host.
  bool has_polled = false;
};

/// Runs a kernel to its end. The calling thread executes blocks itself, helped by a shared pool,
/// so launches from different threads always progress together. Does not throw.
Outcome run(const Module& module, const Launch& launch, Environment& environment);

}  // namespace cupola::sim::ptx
