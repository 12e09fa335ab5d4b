// Compiles C++, and learns each kernel's parameter types from the compiler.
//
// A mangled name nearly always spells them. For an extern "C" kernel or a template, the compile
// itself carries a probe. Only what that misses, such as a kernel named by a macro, costs another
// pass of the front end.

#include <algorithm>
#include <unordered_map>

#include "code/code_state.hpp"
#include "code/compile/passes.hpp"
#include "code/compile/source_text.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"
#include "code/signature/type_probe.hpp"

namespace cupola::detail {
namespace {

bool log_mentions(const CompileError& error, std::string_view text) {
  return error.log().find(text) != std::string::npos;
}

std::size_t errors_in(const CompileError& error) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = error.log().find(" error", at)) != std::string::npos; ++at)
    ++count;
  return count;
}

class CxxCompile {
 public:
  explicit CxxCompile(const Compilation& compilation)
      : compilation_(compilation),
        headers_(scan_headers(compilation, ScanPurpose::Compiling)),
        code_(users_code(compilation, headers_)) {}

  Compiled run() {
    const CompileRequest& request = compilation_.request;
    PassOutput output = main_pass();
    CodeContents contents{request.target, compilation_.options.name, std::move(output.code)};
    for (std::size_t i = 0; i < request.name_expressions.size(); ++i) {
      contents.symbol_mapping.emplace(request.name_expressions[i], output.symbols[i]);
    }
    if (output.ptx.empty() && request.target == CodeType::LtoIr && may_have_kernels()) {
      output.ptx = ptx_beside_lto_ir();
    }
    contents.may_have_variables = output.ptx.empty() || ptx_has_variables(output.ptx);
    contents.signatures = signatures_in_ptx(output.ptx);
    if (compilation_.needs_types) ask_what_is_missing(contents.signatures);
    for (Signature& signature : contents.signatures) apply_answer(signature);
    return {make_object_code(std::move(contents), std::move(output.log)), output.program};
  }

 private:
  PassOutput run_pass(std::optional<CodeType> target, const TypeProbe& probe) {
    Pass pass{target, compilation_.request.name_expressions, probe.epilogue(),
              has_implicit_headers_};
    const std::size_t users = pass.expressions.size();
    std::ranges::move(probe.expressions(), std::back_inserter(pass.expressions));
    const auto run = compilation_.compiler == Compiler::Nvcc ? run_nvcc : run_nvrtc;
    PassOutput output = run(compilation_, headers_, pass);
    for (TypeProbe::Answer& answer : probe.answers(std::span{output.symbols}.subspan(users))) {
      answers_[answer.symbol] = std::move(answer);
    }
    return output;
  }

  TypeProbe first_probe() const {
    TypeProbe probe{code_};
    // Debug information would describe the probe too.
    if (!compilation_.needs_types || compilation_.options.debug.value_or(false)) return probe;
    for (const std::string& expression : compilation_.request.name_expressions)
      probe.ask(expression);
    if (code_.find("\"C\"") != code_.npos) {
      for (std::string& name : likely_kernel_names(code_)) probe.ask(std::move(name));
    }
    return probe;
  }

  /// The user's errors are never mixed with any that the probe caused.
  PassOutput pass_with_probe_if_possible() {
    const TypeProbe probe = first_probe();
    try {
      return run_pass(compilation_.request.target, probe);
    } catch (const CompileError& error) {
      if (probe.is_empty() || !log_mentions(error, kOwnPrefix)) throw;
    }
    return run_pass(compilation_.request.target, TypeProbe{code_});
  }

  /// nvcc gives every file `INFINITY`, `M_PI`, `std::sqrt` and the like with no `#include`. NVRTC
  /// gets them only where a file fails without, since they take time and could clash with its own.
  PassOutput main_pass() {
    try {
      return pass_with_probe_if_possible();
    } catch (const CompileError& plain) {
      const bool lacks_a_name = log_mentions(plain, "is undefined") ||
                                log_mentions(plain, "\"std\" has no member") ||
                                log_mentions(plain, "more than one instance of overloaded");
      if (compilation_.compiler != Compiler::Nvrtc || !compilation_.uses_toolkit_headers() ||
          !lacks_a_name || asks_for_nvcc(plain.log())) {
        throw;
      }
      has_implicit_headers_ = true;
      try {
        return pass_with_probe_if_possible();
      } catch (const CompileError& with_headers) {
        if (errors_in(with_headers) < errors_in(plain) &&
            !log_mentions(with_headers, "catastrophic"))
          throw;
      }
      throw;
    }
  }

  bool may_have_kernels() const {
    return !compilation_.request.name_expressions.empty() ||
           find_word(code_, "__global__") != code_.npos;
  }

  /// LTO-IR cannot be read, so the same source is compiled to PTX to list its kernels.
  std::string ptx_beside_lto_ir() {
    try {
      return run_pass(CodeType::Ptx, TypeProbe{code_}).ptx;
    } catch (const CompileError&) {
      return {};  // The link will still know the kernels' sizes.
    }
  }

  bool is_answered(const Signature& signature) const {
    const auto answer = answers_.find(signature.symbol);
    return answer != answers_.end() && answer->second.types.size() == signature.parameters.size();
  }

  bool lacks_types(const Signature& signature) const {
    if (signature.parameters.empty() || is_answered(signature)) return false;
    const std::string text = demangle(signature.symbol);
    const auto types = parameter_types_in(text);
    if (!types || types->size() != signature.parameters.size()) return true;
    return signature.name().ends_with('>') && std::ranges::any_of(*types, may_be_an_alias);
  }

  void ask_what_is_missing(const std::vector<Signature>& signatures) {
    // A round may do no more than find the name of a kernel whose list then proves too long.
    for (int round = 0; round < 2; ++round) {
      TypeProbe probe{code_};
      for (const Signature& signature : signatures) {
        if (!lacks_types(signature)) continue;
        if (const auto named = answers_.find(signature.symbol); named != answers_.end()) {
          probe.ask_one_by_one(named->second.kernel, signature.parameters.size());
        } else if (round == 0) {
          ask_by_symbol(probe, signature);
        }
      }
      if (probe.is_empty()) return;
      try {
        run_pass(std::nullopt, probe);
      } catch (const CompileError&) {
        return;  // Some cannot be named, such as a lambda's. Their PTX and symbols still count.
      }
    }
  }

  void ask_by_symbol(TypeProbe& probe, const Signature& signature) const {
    const std::string name = as_expression(signature.name());
    if (!name.starts_with("_Z")) {
      if (name.find_first_of("{$") == name.npos) probe.ask(name);
      return;
    }
    for (std::string& likely : likely_kernel_names(code_)) probe.ask(std::move(likely));
  }

  void apply_answer(Signature& signature) const {
    if (is_answered(signature)) {
      const std::vector<std::string>& types = answers_.at(signature.symbol).types;
      for (std::size_t i = 0; i < types.size(); ++i) {
        signature.parameters[i].type_name = types[i];
        apply_type_name(signature.parameters[i]);
      }
    }
    apply_mangled_types(signature);
  }

  const Compilation& compilation_;
  const HeaderScan headers_;
  const std::string code_;
  bool has_implicit_headers_ = false;
  std::unordered_map<std::string, TypeProbe::Answer> answers_;
};

}  // namespace

Compiled compile_cxx(const Compilation& compilation) { return CxxCompile{compilation}.run(); }

}  // namespace cupola::detail
