#include <mutex>

#include <cupola/code/linker.hpp>
#include <cupola/code/program_cache.hpp>
#include <cupola/core/file.hpp>

#include "code/compile/compilation.hpp"
#include "code/compile/flags.hpp"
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
  const bool is_cxx = compilation.source_type == SourceType::Cxx;
  if (is_cxx ? target != CodeType::Cubin && target != CodeType::Ptx && target != CodeType::LtoIr
             : target != CodeType::Cubin) {
    fail<ValueError>("Unsupported target_type \"{}\": this source compiles to {}",
                     to_string(target), is_cxx ? "cubin, ptx or ltoir" : "cubin");
  }
  if (!is_cxx && !compilation.request.name_expressions.empty()) {
    throw ValueError("name expressions have no meaning for PTX source");
  }
  const ProgramOptions& options = compilation.options;
  if (target == CodeType::Cubin && options.arch.starts_with("compute_")) {
    fail<ValueError>("a cubin needs a real architecture, such as sm_90, not {}", options.arch);
  }
  if (is_cxx && options.link_time_optimization.value_or(false) != (target == CodeType::LtoIr)) {
    throw ValueError(
        "link_time_optimization and the ltoir target go together: neither works alone");
  }
}

Compilation resolve(const ProgramState& program, const ProgramOptions& given,
                    const CompileRequest& request) {
  Compilation compilation{program.source, program.type, given, request};
  ProgramOptions& options = compilation.options;
  if (options.name.empty()) options.name = program.default_name;
  options.arch = arch_or_current(options.arch);
  if (request.target == CodeType::LtoIr && !options.link_time_optimization) {
    options.link_time_optimization = true;
  }
  if (should_embed_ptx() && !options.debug.value_or(false) && !options.lineinfo.value_or(false)) {
    options.lineinfo = compilation.embeds_ptx = true;
  }
  require_reachable_target(compilation);
  return compilation;
}

ObjectCode compile_afresh(ProgramState& program, const Compilation& compilation) {
  const ProgramOptions& options = compilation.options;
  if (program.type == SourceType::Ptx) {
    auto ptx = ObjectCode::from_bytes(CodeType::Ptx, program.source, {.name = options.name});
    return Linker{{std::move(ptx)}, to_linker_options(options)}.link();
  }
  NvrtcProgram native = create_nvrtc_program(program.source, options.name);
  ObjectCode code = run_nvrtc(native, compilation);
  std::optional<PchStatus> pch_status;
  if (options.pch.value_or(false) || !options.create_pch.empty())
    pch_status = pch_status_of(native);

  const std::lock_guard lock{program.mutex};
  program.last.swap(native);
  program.pch_status = pch_status;
  return code;
}

/// A cache that fails costs a compile, and nothing else.
template <class Use>
auto ignoring_failure(Use use) -> decltype(use()) {
  try {
    return use();
  } catch (const std::exception&) {
    return decltype(use())();
  }
}

}  // namespace
}  // namespace detail

using detail::state_of;

Program::Program(std::string source, SourceType type)
    : Handle(std::make_shared<detail::ProgramState>()) {
  state_->source = detail::normalize_source(std::move(source), "the source");
  state_->type = type;
}

Program Program::from_file(const std::filesystem::path& path, SourceType type) {
  Program program{detail::normalize_source(read_file(path, detail::kLargestSource), path.native()),
                  type};
  program.state_->default_name = path;
  return program;
}

ObjectCode Program::compile(const ProgramOptions& options, const CompileRequest& request) const {
  detail::ProgramState& state = state_of(*this);
  const detail::Compilation compilation = detail::resolve(state, options, request);
  const auto key = request.cache ? key_of(compilation) : std::nullopt;
  if (!key) return detail::compile_afresh(state, compilation);

  if (auto hit = detail::ignoring_failure([&] { return request.cache->find(*key); })) return *hit;
  ObjectCode code = detail::compile_afresh(state, compilation);
  // A header saved during the compile would file the new code under the old key.
  if (key_of(compilation) == key)
    detail::ignoring_failure([&] { request.cache->store(*key, code); });
  return code;
}

std::optional<std::string> Program::cache_key(const ProgramOptions& options,
                                              const CompileRequest& request,
                                              std::optional<std::string_view> extra) const {
  return key_of(detail::resolve(state_of(*this), options, request), extra);
}

SourceType Program::source_type() const { return state_of(*this).type; }

std::optional<PchStatus> Program::pch_status() const {
  const std::lock_guard lock{state_of(*this).mutex};
  return state_->pch_status;
}

_nvrtcProgram* Program::handle() const {
  if (!state_ || state_->type != SourceType::Cxx) return nullptr;
  const std::lock_guard lock{state_->mutex};
  if (!state_->last)
    state_->last = detail::create_nvrtc_program(state_->source, state_->default_name);
  return state_->last.get();
}

}  // namespace cupola
