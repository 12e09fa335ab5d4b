#include "code/compile/compilation.hpp"

#include <cupola/code/linker.hpp>
#include <cupola/code/program_cache.hpp>

#include "api/toolkit.hpp"
#include "code/compile/flags.hpp"
#include "code/compile/nvvm_compile.hpp"
#include "code/compile/passes.hpp"
#include "core/failure.hpp"
#include "core/profiler_range.hpp"

namespace cupola::detail {
namespace {

/// A cache that fails costs a compile, and nothing else.
template <class Use>
auto ignoring_failure(Use use) -> decltype(use()) {
  try {
    return use();
  } catch (const std::exception&) {
    return decltype(use())();
  }
}

/// A compilation's place in its cache, if it has one.
class CacheSlot {
 public:
  explicit CacheSlot(const Compilation& compilation)
      : compilation_(compilation),
        cache_(compilation.request.cache),
        key_(cache_ ? key_of(compilation) : std::nullopt) {}

  std::optional<ObjectCode> find() const {
    return key_ ? ignoring_failure([&] { return cache_->find(*key_); }) : std::nullopt;
  }

  Compiled fill() const {
    Compiled compiled = compile_afresh();
    // A header saved during the compile would file the new code under the old key.
    if (key_ && key_of(compilation_) == key_) {
      ignoring_failure([&] { cache_->store(*key_, compiled.code); });
    }
    return compiled;
  }

 private:
  Compiled compile_afresh() const {
    if (compilation_.source_type == SourceType::Cxx) return compile_cxx(compilation_);
    if (compilation_.source_type == SourceType::Nvvm) return compile_nvvm(compilation_);
    const ProgramOptions& options = compilation_.options;
    auto ptx = ObjectCode::from_bytes(CodeType::Ptx, std::string{compilation_.source},
                                      {.name = options.name});
    return {Linker{{std::move(ptx)}, to_linker_options(options)}.link()};
  }

  const Compilation& compilation_;
  ProgramCache* cache_;
  std::optional<std::string> key_;
};

Compiled compile_with_either(const CacheSlot& with_nvrtc, Compilation for_nvcc) {
  for_nvcc.compiler = Compiler::Nvcc;
  std::optional<CacheSlot> with_nvcc;
  if (find_nvcc()) with_nvcc.emplace(for_nvcc);
  if (auto hit = with_nvcc ? with_nvcc->find() : std::nullopt) return {*hit};
  try {
    return with_nvrtc.fill();
  } catch (const CompileError& nvrtc_error) {
    const bool is_for_nvcc = asks_for_nvcc(nvrtc_error.log());
    if (!with_nvcc && is_for_nvcc) {
      throw CompileError(fmt::format("{} needs nvcc, which was not found. {}. NVRTC said:\n{}",
                                     for_nvcc.options.name, advice_on_getting(ToolkitPart::Nvcc),
                                     nvrtc_error.log()),
                         nvrtc_error.details());
    }
    if (!with_nvcc || !advice_on_target(nvrtc_error.log()).empty()) throw;
    try {
      return with_nvcc->fill();
    } catch (const CompileError&) {
      if (is_for_nvcc) throw;
    }
    throw;
  }
}

}  // namespace

Compiled compile(const Compilation& compilation) {
  const ProfilerRange range{"compile", compilation.options.name.c_str()};
  const CacheSlot slot{compilation};
  if (auto hit = slot.find()) return {*hit};
  const bool may_use_either =
      compilation.options.compiler == "auto" && compilation.source_type == SourceType::Cxx;
  return may_use_either ? compile_with_either(slot, compilation) : slot.fill();
}

}  // namespace cupola::detail
