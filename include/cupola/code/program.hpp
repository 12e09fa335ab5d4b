#pragma once

#include <exception>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <cupola/code/object_code.hpp>
#include <cupola/code/options.hpp>
#include <cupola/core/error.hpp>
#include <cupola/core/installation.hpp>

struct _nvrtcProgram;

namespace cupola {

class ProgramCache;

namespace detail {
struct ProgramState;
}

enum class SourceType { Cxx, Ptx, Nvvm };

enum class PchStatus { Created, NotAttempted, Failed };

/// What to make of a program, as opposed to how.
struct CompileRequest {
  /// `Cubin`, `Ptx` or `LtoIr`.
  CodeType target = CodeType::Cubin;
  /// Template kernels and variables to instantiate, such as "scale<float>".
  std::vector<std::string> name_expressions{};
  ProgramCache* cache = nullptr;
  /// Heavy headers are kept in the folder of `cache` if it has one, and else in the default
  /// cache's.
  bool uses_precompiled_headers = true;
};

/// Source code. Compiling it for a named architecture needs no driver.
class Program : public Handle<detail::ProgramState> {
 public:
  /// Takes 8-bit text, or UTF-16 that starts with a byte-order mark, with any line ends.
  explicit Program(std::string source, SourceType type = SourceType::Cxx);
  /// The path is the default for `ProgramOptions::name`, so headers beside the file are found.
  static Program from_file(const std::filesystem::path& path, SourceType type = SourceType::Cxx);

  /// Throws `CompileError`. The toolkit's and the standard headers need no include path.
  ObjectCode compile(const ProgramOptions& options = {}, const CompileRequest& request = {}) const;

  /// A key that changes with the source, the flags, the compiler, and the contents of every header
  /// that the compile could read. Empty where those cannot be established; nothing is cached then.
  ///
  /// `extra` is hashed too, and stands in for whatever could not be established.
  std::optional<std::string> cache_key(const ProgramOptions& options = {},
                                       const CompileRequest& request = {},
                                       std::optional<std::string_view> extra = {}) const;

  const std::string& source() const;
  SourceType source_type() const;
  /// What became of the precompiled header that the last compile was asked to make, if any.
  std::optional<PchStatus> pch_status() const;
  /// NVRTC's or libNVVM's program, as of the last compile; null for PTX, and once closed.
  _nvrtcProgram* handle() const;
};

struct CompileJob {
  Program program;
  ProgramOptions options{};
  CompileRequest request{};
};

struct CompileAllOptions {
  /// The most compiles at a time; 0 for as many as the processors and the memory allow.
  unsigned threads = 0;
  /// A counter on stderr; by default, only if that is a terminal.
  std::optional<bool> show_progress{};
  /// Called on the caller's thread, several times a second. Throwing stops the compiles.
  std::function<void(std::size_t done, std::size_t total)> on_progress{};
};

/// Whether headers can be precompiled and used again here, and if not, why. It tries with a small
/// one.
Component inspect_precompiled_headers();

/// Either code or a failure.
struct CompileOutcome {
  /// Throws the failure, if there was one.
  const ObjectCode& value() const;

  std::optional<ObjectCode> code;
  std::exception_ptr failure;
};

/// The earliest failure of a batch, with what became of all its programs.
struct BatchError : CompileError {
  BatchError(const CompileError& earliest, std::vector<CompileOutcome> all)
      : CompileError(earliest), outcomes(std::move(all)) {}

  std::vector<CompileOutcome> outcomes;
};

/// Compiles in worker processes, and returns the outcomes in order.
std::vector<CompileOutcome> compile_each(std::span<const CompileJob> jobs,
                                         const CompileAllOptions& options = {});

/// Like `compile_each`, but once all jobs have ended it throws if any failed: `BatchError` if
/// that one did not compile.
std::vector<ObjectCode> compile_all(std::span<const CompileJob> jobs,
                                    const CompileAllOptions& options = {});

}  // namespace cupola
