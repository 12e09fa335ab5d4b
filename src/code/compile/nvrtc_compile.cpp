#include <algorithm>

#include "api/compilers.hpp"
#include "api/toolkit.hpp"
#include "code/compile/clean_headers.hpp"
#include "code/compile/flags.hpp"
#include "code/compile/passes.hpp"
#include "code/precompiled/header_files.hpp"
#include "core/failure.hpp"
#include "core/process.hpp"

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
  if (log.find("open source file") != log.npos && !toolkit().missing_header_wheels.empty()) {
    return fmt::format("\nSome of the toolkit's headers are not installed. {}.",
                       advice_on_getting());
  }
  if (asks_for_nvcc(log)) {
    return "\nNVRTC compiles device code only. For a file that has host code or includes a host "
           "library, set the option compiler to \"nvcc\".";
  }
  return advice_on_target(log);
}

std::vector<std::string> nvrtc_flags(const Compilation& compilation, const Pass& pass) {
  std::vector<std::string> flags;
  if (pass.has_implicit_headers) {
    for (const char* name : {"cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdlib"}) {
      flags.push_back("--pre-include=" + (toolkit().stand_in_folder / name).native());
    }
  }
  std::ranges::move(to_flags(compilation.options), std::back_inserter(flags));
  if (pass.target != CodeType::LtoIr && std::erase(flags, "--dlink-time-opt") > 0) {
    std::erase(flags, "--gen-opt-lto");
    std::erase_if(flags, [](auto& flag) { return flag.starts_with("--relocatable-device-code"); });
    flags.emplace_back("--relocatable-device-code=true");
  }
  if (toolkit().version < kHasOwnCache) std::erase(flags, "--no-cache");
  if (!pass.target) {
    std::erase_if(flags, [](const std::string& flag) {
      return flag.starts_with("--create-pch") || flag.starts_with("--time=") ||
             flag.starts_with("--fdevice-");
    });
    flags.emplace_back("--fdevice-syntax-only");
  }
  if (compilation.source.find("cudaGraphSetConditional") != std::string_view::npos) {
    flags.push_back(std::string{"--pre-include="} + kConditionsHeaderName);
  }
  if (compilation.uses_toolkit_headers()) {
    flags.push_back("--include-path=" + toolkit().stand_in_folder.native());
    for (const auto& folder : toolkit().include_folders) {
      flags.push_back("--include-path=" + folder.native());
    }
  }
  return flags;
}

}  // namespace

bool asks_for_nvcc(std::string_view log) {
  const auto mentions = [log](std::string_view text) { return log.find(text) != log.npos; };
  // A missing header in quotes is the user's own, and nvcc would miss it too.
  return (mentions("open source file") && mentions("include <")) || mentions("in JIT mode");
}

NvrtcProgram create_nvrtc_program(const std::string& source, const std::string& name,
                                  const option::Files& headers) {
  std::vector<const char*> names{kConditionsHeaderName};
  std::vector<const char*> texts{kConditionsHeader};
  for (const auto& [header, text] : headers) {
    names.push_back(header.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, source.c_str(), name.c_str(),
                                   static_cast<int>(names.size()), texts.data(), names.data()),
        "nvrtcCreateProgram");
  return {program, [](nvrtcProgram owned) {
            if (!exiting) nvrtc().nvrtcDestroyProgram(&owned);
          }};
}

NvrtcResult run_here(const NvrtcJob& job) {
  const Nvrtc& api = nvrtc();
  NvrtcResult result{
      .output = {.program = create_nvrtc_program(job.source, job.name, job.headers)}};
  PassOutput& output = result.output;
  nvrtcProgram program = output.program.get();
  for (const std::string& expression : job.expressions) {
    check(api.nvrtcAddNameExpression(program, expression.c_str()), "nvrtcAddNameExpression");
  }
  result.status = api.nvrtcCompileProgram(program, static_cast<int>(job.flags.size()),
                                          c_strings(job.flags).data());
  output.log =
      without_terminator(nvrtc_output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (result.status != NVRTC_SUCCESS) return result;

  for (const std::string& expression : job.expressions) {
    const char* symbol = nullptr;
    check(api.nvrtcGetLoweredName(program, expression.c_str(), &symbol), "nvrtcGetLoweredName");
    output.symbols.emplace_back(symbol);
  }
  if (!job.target) return result;
  output.ptx = without_terminator(nvrtc_output(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX));
  output.code = job.target == CodeType::Ptx ? output.ptx
                : job.target == CodeType::Cubin
                    ? nvrtc_output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                    : nvrtc_output(program, api.nvrtcGetLTOIRSize, api.nvrtcGetLTOIR);
  return result;
}

PassOutput run_nvrtc(const Compilation& compilation, const HeaderScan& headers, const Pass& pass) {
  const std::string& name = compilation.options.name;
  // NVRTC takes a header from memory in place of the file of that name.
  CleanFiles files = clean_files(compilation, headers,
                                 [](const UserHeader& header, std::size_t) { return header.path; });
  const NvrtcJob job{std::move(files.source) + compilation.epilogue + pass.epilogue,
                     name,
                     std::move(files.headers),
                     pass.expressions,
                     nvrtc_flags(compilation, pass),
                     pass.target};
  auto [status, output] = run_job(compilation, headers, job);
  if (status != NVRTC_SUCCESS) {
    throw CompileError(fmt::format("{} did not compile ({}):\n{}{}", name,
                                   nvrtc().nvrtcGetErrorString(static_cast<nvrtcResult>(status)),
                                   output.log, advice_on_log(output.log)),
                       {ErrorDomain::Nvrtc, status, "nvrtcCompileProgram", output.log});
  }
  return std::move(output);
}

PchStatus pch_status_of(const NvrtcProgram& program) {
  if (!nvrtc().nvrtcGetPCHCreateStatus) return PchStatus::NotAttempted;
  switch (nvrtc().nvrtcGetPCHCreateStatus(program.get())) {
    case NVRTC_SUCCESS: return PchStatus::Created;
    case NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED: return PchStatus::NotAttempted;
    default: return PchStatus::Failed;
  }
}

}  // namespace cupola::detail
