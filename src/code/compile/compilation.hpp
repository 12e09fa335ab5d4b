#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <cupola/code/program.hpp>

namespace cupola::detail {

enum class Compiler : std::uint8_t { Nvrtc, Nvcc };

/// One compile, with every default resolved: exactly what the compiler or the linker is given.
struct Compilation {
  std::string_view source;
  SourceType source_type;
  ProgramOptions options;
  CompileRequest request;
  Compiler compiler = Compiler::Nvrtc;
  /// Whether line information is there for the simulator alone, and the paths in it do not matter.
  bool embeds_ptx = false;
  /// Cupola's own code, to follow the source.
  std::string epilogue{};
  /// False for a compile that only answers a question, and whose kernels will never be launched.
  bool needs_types = true;

  bool uses_toolkit_headers() const { return options.use_bundled_headers.value_or(true); }
};

using NvrtcProgram = std::shared_ptr<_nvrtcProgram>;

struct Compiled {
  ObjectCode code;
  /// Null unless NVRTC has just made the code.
  NvrtcProgram program{};
};

/// Fills in the defaults, and refuses what contradicts itself.
Compilation resolve(const Program& program, const ProgramOptions& options,
                    const CompileRequest& request);

/// Through the request's cache, and with the compiler that the options ask for or allow.
/// Throws `CompileError`.
Compiled compile(const Compilation& compilation);

/// C++ to code with exact signatures, by `compilation.compiler` and with no cache.
Compiled compile_cxx(const Compilation& compilation);

/// Whether the compile reads or writes files that a cache entry cannot stand for.
bool touches_other_files(const ProgramOptions& options);

/// See `Program::cache_key`.
std::optional<std::string> key_of(const Compilation& compilation,
                                  std::optional<std::string_view> extra = {});

}  // namespace cupola::detail
