#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <cupola/code/program.hpp>

namespace cupola::detail {

/// One compile, with every default resolved: exactly what the compiler or the linker is given.
struct Compilation {
  std::string_view source;
  SourceType source_type;
  ProgramOptions options;
  const CompileRequest& request;
  /// Whether line information is there for the simulator alone, and the paths in it do not matter.
  bool embeds_ptx = false;

  bool uses_toolkit_headers() const { return options.use_bundled_headers.value_or(true); }
};

using NvrtcProgram = std::shared_ptr<_nvrtcProgram>;

NvrtcProgram create_nvrtc_program(std::string_view source, const std::string& name);

/// Throws `CompileError`.
ObjectCode run_nvrtc(const NvrtcProgram& program, const Compilation& compilation);
PchStatus pch_status_of(const NvrtcProgram& program);

/// See `Program::cache_key`.
std::optional<std::string> key_of(const Compilation& compilation,
                                  std::optional<std::string_view> extra = {});

}  // namespace cupola::detail
