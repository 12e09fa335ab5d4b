#include <mutex>

#include <cupola/core/file.hpp>
#include <cupola/core/installation.hpp>

#include "code/binary/binary_info.hpp"
#include "code/compile/flags.hpp"
#include "code/compile/nvvm_compile.hpp"
#include "code/compile/passes.hpp"
#include "code/compile/source_text.hpp"
#include "core/access.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace detail {

struct ProgramState {
  static constexpr const char* kKind = "Program";

  std::string source;
  SourceType type = SourceType::Cxx;
  std::string default_name = "default_program";

  std::mutex mutex;
  NvrtcProgram last;
  std::optional<PchStatus> pch_status;
};

namespace {

void require_reachable_target(const Compilation& compilation) {
  const CodeType target = compilation.request.target;
  const bool is_ptx = compilation.source_type == SourceType::Ptx;
  if (!is_ptx ? target != CodeType::Cubin && target != CodeType::Ptx && target != CodeType::LtoIr
              : target != CodeType::Cubin) {
    fail<ValueError>("Unsupported target_type \"{}\": this source compiles to {}",
                     to_string(target), is_ptx ? "cubin" : "cubin, ptx or ltoir");
  }
  if (compilation.source_type != SourceType::Cxx && !compilation.request.name_expressions.empty()) {
    throw ValueError("name expressions have a meaning only for C++");
  }
  const ProgramOptions& options = compilation.options;
  if (target == CodeType::Cubin && options.arch.starts_with("compute_")) {
    fail<ValueError>("a cubin needs a real architecture, such as sm_90, not {}", options.arch);
  }
  if (!is_ptx && options.link_time_optimization.value_or(false) != (target == CodeType::LtoIr)) {
    throw ValueError(
        "link_time_optimization and the ltoir target go together: neither works alone");
  }
}

/// LLVM's bitcode, bare or wrapped, is no text.
std::string read_source(std::string bytes, SourceType type, const std::string& name) {
  const bool is_bitcode = bytes.starts_with("BC\xC0\xDE") || bytes.starts_with("\xDE\xC0\x17\x0B");
  return type == SourceType::Nvvm && is_bitcode ? std::move(bytes)
                                                : normalize_source(std::move(bytes), name);
}

Compiler compiler_named(const std::string& name) {
  if (name == "nvcc") return Compiler::Nvcc;
  if (name.empty() || name == "nvrtc" || name == "auto") return Compiler::Nvrtc;
  fail<ValueError>("Unsupported compiler '{}': choose from nvrtc, nvcc, auto", name);
}

/// PTX runs on any GPU from its target on, unless that is one such as sm_90a.
std::string arch_for_ptx(std::string_view ptx) {
  std::string own = arch_of(ptx);
  const bool keeps_own = is_specific_arch(own) || (!own.empty() && !is_available());
  return keeps_own ? own : arch_or_current("");
}

}  // namespace

Compilation resolve(const Program& handle, const ProgramOptions& given,
                    const CompileRequest& request) {
  const ProgramState& program = state_of(handle);
  Compilation compilation{program.source, program.type, given, request,
                          compiler_named(given.compiler)};
  ProgramOptions& options = compilation.options;
  hoist_known_flags(options);
  for (auto& [name, text] : options.headers) text = normalize_source(std::move(text), name);
  if (options.name.empty()) options.name = program.default_name;
  if (options.arch.empty()) {
    options.arch =
        program.type == SourceType::Ptx ? arch_for_ptx(program.source) : arch_or_current("");
  }
  if (request.target == CodeType::LtoIr && !options.link_time_optimization) {
    options.link_time_optimization = true;
  }
  if (program.type != SourceType::Nvvm && should_embed_ptx() && !options.debug.value_or(false) &&
      !options.lineinfo.value_or(false)) {
    options.lineinfo = compilation.embeds_ptx = true;
  }
  require_reachable_target(compilation);
  return compilation;
}

}  // namespace detail

using detail::state_of;

Program::Program(std::string source, SourceType type)
    : Handle(std::make_shared<detail::ProgramState>()) {
  state_->source = detail::read_source(std::move(source), type, "the source");
  state_->type = type;
}

Program Program::from_file(const std::filesystem::path& path, SourceType type) {
  Program program{detail::read_source(read_file(path, detail::kLargestSource), type, path.native()),
                  type};
  program.state_->default_name = path;
  return program;
}

ObjectCode Program::compile(const ProgramOptions& options, const CompileRequest& request) const {
  const Program kept = *this;  // The compilation borrows its source.
  auto [code, native] = detail::compile(detail::resolve(kept, options, request));
  if (!native) return code;

  std::optional<PchStatus> pch_status;
  if (kept.state_->type == SourceType::Cxx &&
      (options.pch.value_or(false) || !options.create_pch.empty())) {
    pch_status = detail::pch_status_of(native);
  }
  const std::lock_guard lock{kept.state_->mutex};
  kept.state_->last.swap(native);
  kept.state_->pch_status = pch_status;
  return code;
}

std::optional<std::string> Program::cache_key(const ProgramOptions& options,
                                              const CompileRequest& request,
                                              std::optional<std::string_view> extra) const {
  return key_of(detail::resolve(*this, options, request), extra);
}

const std::string& Program::source() const { return state_of(*this).source; }

SourceType Program::source_type() const { return state_of(*this).type; }

std::optional<PchStatus> Program::pch_status() const {
  const std::lock_guard lock{state_of(*this).mutex};
  return state_->pch_status;
}

_nvrtcProgram* Program::handle() const {
  if (!state_ || state_->type == SourceType::Ptx) return nullptr;
  const std::lock_guard lock{state_->mutex};
  if (!state_->last && state_->type == SourceType::Nvvm)
    state_->last = detail::create_nvvm_program();
  if (!state_->last)
    state_->last = detail::create_nvrtc_program(state_->source, state_->default_name);
  return state_->last.get();
}

}  // namespace cupola
