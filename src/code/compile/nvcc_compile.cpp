#include <algorithm>

#include <cupola/core/file.hpp>

#include "api/toolkit.hpp"
#include "code/code_state.hpp"
#include "code/compile/clean_headers.hpp"
#include "code/compile/flags.hpp"
#include "code/compile/passes.hpp"
#include "code/compile/source_text.hpp"
#include "core/subprocess.hpp"

namespace cupola::detail {
namespace {

namespace fs = std::filesystem;

void write_scratch_file(const fs::path& path, std::string_view text) {
  std::error_code reported_by_open;
  fs::create_directories(path.parent_path(), reported_by_open);
  write_all(Descriptor::open(path, O_WRONLY | O_CREAT | O_TRUNC).number(), text, path.native());
}

/// One run's files, and the flags that every step of it takes.
class NvccRun {
 public:
  NvccRun(const Compilation& compilation, const HeaderScan& headers)
      : compilation_(compilation), program_(nvcc_path()) {
    CleanFiles files = clean_files(compilation, headers, [](const UserHeader&, std::size_t index) {
      return fmt::format("{}header_{}.h", kOwnPrefix, index);
    });
    source_ = line_directive(compilation.options.name) + files.source + compilation.epilogue;
    for (const auto& [name, text] : files.headers) {
      const fs::path path = (own_headers() / name).lexically_normal();
      if (path.native().starts_with(own_headers().native())) {
        write_scratch_file(path, line_directive(name) + text);
      } else if (compilation.options.headers.contains(name)) {
        fail<ValueError>("nvcc cannot be given the header '{}': use a plain relative name", name);
      }
    }
    sort_flags();
  }

  /// `kind` is "ptx", "cubin" or "ltoir".
  std::string translate(const std::string& input_name, std::string_view text, const char* kind) {
    const fs::path input = folder_.path() / input_name;
    const fs::path output = folder_.path() / (std::string{"output."} + kind);
    write_scratch_file(input, text);
    std::vector<std::string> command{program_, std::string{"--"} + kind, input, "-o", output};
    command.insert(command.end(), flags_.begin(), flags_.end());
    const ProgramResult result = run_program(
        command,
        {"NVCC_APPEND_FLAGS=", "NVCC_PREPEND_FLAGS=", "TMPDIR=" + folder_.path().native()});
    log += result.output;
    for (std::size_t at = 0; (at = log.find(input.native(), at)) != log.npos;) {
      log.replace(at, input.native().size(), compilation_.options.name);
    }
    if (!result.succeeded) {
      throw CompileError(fmt::format("{} did not compile with nvcc:\n{}{}",
                                     compilation_.options.name, log, advice_on_target(log)),
                         {ErrorDomain::Nvrtc, 0, "nvcc", log});
    }
    return read_file(output, kLargestCode);
  }

  /// nvcc has no name expressions. A variable that holds an address does the same: it makes the
  /// compiler instantiate the template, and its definition in the PTX shows the symbol.
  std::string source_for(const Pass& pass) const {
    std::string source = source_ + pass.epilogue + "\n\n#line 1 \"name expressions\"\n";
    for (std::size_t i = 0; i < pass.expressions.size(); ++i) {
      source += fmt::format("__device__ const void* {}name_{} = (const void*)({});\n", kOwnPrefix,
                            i, pass.expressions[i]);
    }
    return source;
  }

  std::string log;

 private:
  fs::path own_headers() const { return folder_.path() / "include/"; }

  /// nvcc splits its flags at commas and hands them to a shell. So what may hold any text, as paths
  /// and macros do, goes straight to the preprocessor in a file of arguments.
  void sort_flags() {
    ProgramOptions options = compilation_.options;
    std::string arguments;
    const auto add = [&](std::string_view flag, std::string_view value) {
      arguments += fmt::format("{} {}\n", flag, in_quotes(value));
    };
    add("-I", own_headers().native());
    if (!options.no_source_include.value_or(false)) {
      add("-iquote", fs::absolute(options.name).parent_path().native());
    }
    for (const std::string& folder : std::exchange(options.include_path, {})) add("-I", folder);
    for (const std::string& macro : std::exchange(options.define_macro, {})) add("-D", macro);
    for (const std::string& macro : std::exchange(options.undefine_macro, {})) add("-U", macro);
    for (const std::string& header : std::exchange(options.pre_include, {})) {
      source_.insert(0, fmt::format("#include \"{}\"\n", header));
    }
    add("-iquote", ".");  // Where NVRTC looks for `pre_include`.
    write_scratch_file(folder_.path() / "arguments", arguments);

    // These only lift limits of NVRTC's, or tune it.
    options.no_source_include = options.device_int128 = options.device_float128 = options.minimal =
        options.no_cache = options.builtin_move_forward = options.builtin_initializer_list = {};
    if (std::exchange(options.link_time_optimization, {}).value_or(false)) {
      options.relocatable_device_code = true;
    }
    flags_ = to_flags(options);
    // NVRTC allows both, and PyTorch's extensions count on them.
    flags_.insert(flags_.end(), {"--expt-relaxed-constexpr", "--extended-lambda", "-Xcompiler",
                                 in_quotes('@' + (folder_.path() / "arguments").native())});
  }

  const Compilation& compilation_;
  fs::path program_;
  ScratchFolder folder_;
  std::string source_;
  std::vector<std::string> flags_;
};

/// Takes Cupola's own variables out of `ptx`, and reads the symbols off them.
std::string without_own_variables(std::string_view ptx, std::vector<std::string>& symbols) {
  const std::string name_prefix = fmt::format(" {}name_", kOwnPrefix);
  std::string kept;
  while (!ptx.empty()) {
    const std::string_view line = ptx.substr(0, std::min(ptx.find('\n'), ptx.size() - 1) + 1);
    ptx.remove_prefix(line.size());
    const bool is_variable = line.starts_with('.') && line.find(".global ") != line.npos;
    if (!is_variable || line.find(kOwnPrefix) == line.npos) {
      kept += line;
    } else if (const std::size_t name = line.find(name_prefix); name != line.npos) {
      // As in "name_0 = symbol;" or "name_0 = generic(symbol);".
      std::string_view value = line.substr(line.find_last_of("=(") + 1);
      symbols.at(std::strtoul(&line[name + name_prefix.size()], nullptr, 10)) = take_word(value);
    }
  }
  return kept;
}

}  // namespace

PassOutput run_nvcc(const Compilation& compilation, const HeaderScan& headers, const Pass& pass) {
  NvccRun run{compilation, headers};
  // The name goes into the symbols of static variables, which should not vary.
  const std::string name = "source.cu";
  const std::string source = run.source_for(pass);
  PassOutput output;
  output.symbols.resize(pass.expressions.size());
  output.ptx = without_own_variables(run.translate(name, source, "ptx"), output.symbols);
  if (pass.target == CodeType::Ptx) output.code = output.ptx;
  if (pass.target == CodeType::Cubin) output.code = run.translate("code.ptx", output.ptx, "cubin");
  if (pass.target == CodeType::LtoIr) {
    // Nothing can be taken out of LTO-IR, so there the variables must not clash with another
    // unit's.
    std::string unit = source;
    const std::string variable = fmt::format("\n__device__ const void* {}name_", kOwnPrefix);
    for (std::size_t at = 0; (at = unit.find(variable, at)) != unit.npos;) {
      unit.insert(++at, "[[maybe_unused]] static ");
    }
    run.log.clear();
    output.code = run.translate(name, unit, "ltoir");
  }
  output.log = std::move(run.log);
  return output;
}

}  // namespace cupola::detail
