#include <algorithm>

#include "api/compilers.hpp"
#include "api/toolkit.hpp"
#include "code/code_state.hpp"
#include "code/compile/compilation.hpp"
#include "code/compile/flags.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"

namespace cupola::detail {
namespace {

// NVRTC knows the type of a graph's condition, but not the function that sets one.
constexpr const char* kConditionsHeaderName = "cupola_graph_conditions.h";
constexpr const char* kConditionsHeader =
    "extern \"C\" __device__ __cudart_builtin__ void "
    "cudaGraphSetConditional(unsigned long long, unsigned);\n";

template <class GetSize, class Get>
std::string nvrtc_output(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check(get_size(program, &size), "reading NVRTC's output");
  std::string bytes(size, '\0');
  if (size > 0) check(get(program, bytes.data()), "reading NVRTC's output");
  return bytes;
}

std::string without_terminator(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

std::string advice_on_log(std::string_view log) {
  const auto mentions = [log](std::string_view text) { return log.find(text) != log.npos; };
  if (mentions("\n  \xEF\xBB\xBF")) {
    return "\nThe header named above starts with a byte-order mark, which NVRTC cannot read: save "
           "it as UTF-8 without one.";
  }
  if (mentions("\n  \xFF\xFE") || mentions("\n  \xFE\xFF")) {
    return "\nThe header named above is UTF-16 with a byte-order mark, which NVRTC cannot read: "
           "save it as UTF-8 without one.";
  }
  if (mentions("open source file") && !toolkit().missing_header_wheels.empty()) {
    return fmt::format("\nSome of the toolkit's headers are not installed. {}.", kToolkitAdvice);
  }
  return {};
}

std::vector<std::string> nvrtc_flags(const Compilation& compilation) {
  std::vector<std::string> flags = to_flags(compilation.options);
  if (compilation.source.find("cudaGraphSetConditional") != std::string_view::npos) {
    flags.push_back(std::string{"--pre-include="} + kConditionsHeaderName);
  }
  if (compilation.uses_toolkit_headers()) {
    for (const auto& folder : toolkit().include_folders) {
      flags.push_back("--include-path=" + folder.native());
    }
  }
  return flags;
}

/// PTX gives the layout, and the source or the mangled name the types. LTO-IR comes with no PTX.
std::vector<Signature> signatures_of(const Compilation& compilation, std::string_view ptx) {
  auto declared = signatures_in_source(compilation.source, compilation.options.define_macro);
  if (compilation.request.target == CodeType::LtoIr) return declared;

  std::vector<Signature> signatures = signatures_in_ptx(ptx);
  for (Signature& signature : signatures) {
    const auto names = std::ranges::find(declared, signature.symbol, &Signature::symbol);
    if (names != declared.end() && names->parameters.size() == signature.parameters.size()) {
      for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
        signature.parameters[i].type_name = names->parameters[i].type_name;
      }
    }
    apply_type_names(signature);
  }
  return signatures;
}

}  // namespace

NvrtcProgram create_nvrtc_program(std::string_view source, const std::string& name) {
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, std::string{source}.c_str(), name.c_str(), 1,
                                   &kConditionsHeader, &kConditionsHeaderName),
        "nvrtcCreateProgram");
  return {program, [](nvrtcProgram owned) {
            if (!exiting) nvrtc().nvrtcDestroyProgram(&owned);
          }};
}

ObjectCode run_nvrtc(const NvrtcProgram& owner, const Compilation& compilation) {
  const Nvrtc& api = nvrtc();
  nvrtcProgram program = owner.get();
  const CompileRequest& request = compilation.request;
  const std::string& name = compilation.options.name;
  for (const std::string& expression : request.name_expressions) {
    check(api.nvrtcAddNameExpression(program, expression.c_str()), "nvrtcAddNameExpression");
  }

  const std::vector<std::string> flags = nvrtc_flags(compilation);
  const nvrtcResult status =
      api.nvrtcCompileProgram(program, static_cast<int>(flags.size()), c_strings(flags).data());
  std::string log =
      without_terminator(nvrtc_output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (status != NVRTC_SUCCESS) {
    throw CompileError(fmt::format("{} did not compile ({}):\n{}{}", name,
                                   api.nvrtcGetErrorString(status), log, advice_on_log(log)),
                       {ErrorDomain::Nvrtc, status, "nvrtcCompileProgram", log});
  }

  CodeContents contents{.type = request.target, .name = name};
  const std::string ptx =
      without_terminator(nvrtc_output(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX));
  contents.code = request.target == CodeType::Ptx ? ptx
                  : request.target == CodeType::Cubin
                      ? nvrtc_output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                      : nvrtc_output(program, api.nvrtcGetLTOIRSize, api.nvrtcGetLTOIR);
  for (const std::string& expression : request.name_expressions) {
    const char* symbol = nullptr;
    check(api.nvrtcGetLoweredName(program, expression.c_str(), &symbol), "nvrtcGetLoweredName");
    contents.symbol_mapping.emplace(expression, symbol);
  }
  contents.signatures = signatures_of(compilation, ptx);
  contents.may_have_variables = ptx.empty() || ptx_has_variables(ptx);
  return make_object_code(std::move(contents), std::move(log));
}

PchStatus pch_status_of(const NvrtcProgram& program) {
  switch (nvrtc().nvrtcGetPCHCreateStatus(program.get())) {
    case NVRTC_SUCCESS: return PchStatus::Created;
    case NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED: return PchStatus::NotAttempted;
    default: return PchStatus::Failed;
  }
}

}  // namespace cupola::detail
