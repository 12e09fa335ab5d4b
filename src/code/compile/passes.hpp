#pragma once

#include "code/compile/compilation.hpp"
#include "code/compile/header_scan.hpp"

/// Single runs of a C++ compiler. One compile may take several: see `compile_cxx`.
namespace cupola::detail {

struct Pass {
  /// With none, only the symbols of `expressions` are wanted.
  std::optional<CodeType> target;
  std::vector<std::string> expressions{};
  /// Follows the source and the compilation's own epilogue.
  std::string epilogue{};
  /// Whether NVRTC first reads the C headers that nvcc gives every file.
  bool has_implicit_headers = false;
};

struct PassOutput {
  std::string code;
  /// Empty for NVRTC's LTO-IR.
  std::string ptx;
  std::string log;
  /// One for each expression.
  std::vector<std::string> symbols;
  NvrtcProgram program;
};

/// Both throw `CompileError`.
PassOutput run_nvrtc(const Compilation& compilation, const HeaderScan& headers, const Pass& pass);
PassOutput run_nvcc(const Compilation& compilation, const HeaderScan& headers, const Pass& pass);

NvrtcProgram create_nvrtc_program(const std::string& source, const std::string& name,
                                  const option::Files& headers = {});
PchStatus pch_status_of(const NvrtcProgram& program);

/// Whether NVRTC's log shows a file that was written for nvcc.
bool asks_for_nvcc(std::string_view log);

/// Every name that Cupola adds to a source starts so.
constexpr std::string_view kOwnPrefix = "__cupola_";

}  // namespace cupola::detail
