#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace cupola::sim::ptx {

using Dim3 = std::array<uint32_t, 3>;

/// Why an image was refused. `what()` is a whole log line, with the line number if there is one.
class LoadError : public std::runtime_error {
 public:
  enum class Kind {
    kInvalidPtx,     ///< Malformed text, or a symbol that nothing defines.
    kUnsupported,    ///< Valid PTX that the simulator cannot run.
    kVersionTooNew,  ///< A `.version` above 9.0.
    kNoBinary,       ///< A binary with no PTX in it, or one built for another architecture.
    kInvalidImage,   ///< A damaged ELF file or fatbin.
  };

  LoadError(Kind kind, int line, const std::string& message)
      : std::runtime_error(line > 0 ? "line " + std::to_string(line) + ": " + message : message),
        kind_(kind),
        line_(line) {}

  Kind kind() const { return kind_; }
  /// Counted from 1; 0 if the error belongs to no line.
  int line() const { return line_; }

 private:
  Kind kind_;
  int line_;
};

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct KernelInfo {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t const_bytes = 0;
  uint32_t registers = 0;                ///< An estimate: only ptxas knows.
  std::optional<Dim3> max_threads;       ///< `.maxntid`
  std::optional<Dim3> required_threads;  ///< `.reqntid`
  std::optional<Dim3> required_cluster;  ///< `.reqnctapercluster`
  bool explicit_cluster = false;
  bool grid_counts_clusters = false;  ///< `.blocksareclusters`
  uint32_t max_cluster_rank = 0;
  int ptx_version = 0;  ///< 90 for `.version 9.0`.
  int target = 0;       ///< 75 for `.target sm_75`.
  /// Why it cannot be launched: it uses something that the simulator lacks.
  std::optional<std::string> refusal;
};

/// A variable in the global or the constant state space.
struct GlobalInfo {
  std::string name;
  uint64_t size = 0;
  uint32_t alignment = 1;
  bool constant = false;
  bool managed = false;
  /// Whether any code or initial value names it. Most of what CCCL declares is not, and such a
  /// variable needs no storage until the host asks for it.
  bool referenced = false;
};

struct LoadOptions {
  int compute_capability = 90;
  /// Also runs the PTX in cubins that the device itself could not run.
  bool takes_older_cubins = false;
};

struct Program;

/// Decoded code. It is immutable and holds no addresses, so contexts and threads may share it.
class Module {
 public:
  /// Loads NUL-terminated PTX, a cubin or a fatbin, whose size its own headers give.
  /// Throws LoadError.
  static Module load(const void* image, LoadOptions options = {});
  /// The same, reading nothing outside `image`.
  static Module load(std::span<const std::byte> image, LoadOptions options = {});

  std::span<const KernelInfo> kernels() const;
  std::span<const GlobalInfo> globals() const;

  /// Writes the initial value of `globals()[index]` to `storage`, which has its size.
  /// `addresses` holds the device address of each global; those not referenced may be 0.
  void initialize_global(size_t index, std::span<const uint64_t> addresses,
                         std::span<std::byte> storage) const;

  /// The source file and line of a `Span::site`.
  std::string place_of(uint32_t site) const;

  const Program& program() const { return *program_; }

 private:
  explicit Module(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

/// One image that loads as all of `images` linked together.
std::string bundle_images(std::span<const std::string> images);

/// "scale<float>(float*)" for a C++ symbol, and anything else as it is.
std::string demangled(const std::string& symbol);

/// The length of the image at `image`, with the NUL that ends PTX text. Throws LoadError.
size_t image_size(const void* image);

}  // namespace cupola::sim::ptx
