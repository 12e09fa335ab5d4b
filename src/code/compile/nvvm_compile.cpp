#include "code/compile/nvvm_compile.hpp"

#include <cupola/code/linker.hpp>
#include <cupola/core/file.hpp>

#include "api/toolkit.hpp"
#include "code/code_state.hpp"
#include "code/compile/flags.hpp"
#include "code/signature/signature_readers.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace detail {
namespace {

/// The first of these files that a toolkit or a wheel has.
std::filesystem::path find_nvvm_part(std::initializer_list<const char*> places) {
  for (const std::filesystem::path& libraries : toolkit().library_folders) {
    for (const char* place : places) {
      std::error_code absent;
      if (auto path = libraries.parent_path() / place; exists(path, absent)) return path;
    }
  }
  fail<UnavailableError>("{} was not found beside {}. {}", *places.begin(),
                         toolkit().nvrtc.path().native(), advice_on_getting(ToolkitPart::Nvvm));
}

std::filesystem::path libdevice_path() {
  return find_nvvm_part({"nvvm/libdevice/libdevice.10.bc"});
}

/// The calls are declared here, since a build may lack nvvm.h. Each returns 0 or an `nvvmResult`.
class Nvvm {
 public:
  static const Nvvm& get() {
    static const Nvvm& loaded = *new Nvvm;
    return loaded;
  }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<Result (*)(Arguments...)>(library_->symbol(name));
    if (!function)
      fail<UnavailableError>("{} lacks {}. {}", path.native(), name,
                             advice_on_getting(ToolkitPart::Nvvm));
    return function(arguments...);
  }

  const std::filesystem::path path =
      find_nvvm_part({"nvvm/lib64/libnvvm.so.4", "lib/libnvvm.so.4", "nvvm/lib64/libnvvm.so"});

 private:
  Nvvm() {
    std::string reason;
    library_ = SharedLibrary::open(path, &reason);
    if (!library_)
      fail<UnavailableError>("libNVVM could not be loaded ({}). {}", reason,
                             advice_on_getting(ToolkitPart::Nvvm));
  }

  std::optional<SharedLibrary> library_;
};

class NvvmRun {
 public:
  explicit NvvmRun(std::string_view name) : name_(name) {}

  template <class... Arguments>
  void step(const char* call, Arguments... arguments) const {
    const int status = api_.call(call, program.get(), arguments...);
    if (status == 0) return;
    const std::string text = log();
    throw CompileError(fmt::format("{} did not compile: {} failed with {}\n{}", name_, call,
                                   api_.call<const char*>("nvvmGetErrorString", status), text),
                       {ErrorDomain::Nvrtc, status, call, text});
  }

  std::string result() const { return fetch("nvvmGetCompiledResultSize", "nvvmGetCompiledResult"); }
  std::string log() const {
    const std::string text = fetch("nvvmGetProgramLogSize", "nvvmGetProgramLog");
    return text.substr(0, text.find('\0'));
  }

  const NvrtcProgram program = create_nvvm_program();

 private:
  std::string fetch(const char* get_size, const char* get) const {
    std::size_t size = 0;
    if (api_.call(get_size, program.get(), &size) != 0) return {};
    std::string bytes(size, '\0');
    return api_.call(get, program.get(), bytes.data()) == 0 ? bytes : std::string{};
  }

  const Nvvm& api_ = Nvvm::get();
  std::string_view name_;
};

}  // namespace

NvrtcProgram create_nvvm_program() {
  _nvrtcProgram* program = nullptr;
  if (Nvvm::get().call("nvvmCreateProgram", &program) != 0) throw std::bad_alloc();
  return {program, [](_nvrtcProgram* own) {
            if (!exiting) Nvvm::get().call("nvvmDestroyProgram", &own);
          }};
}

std::string nvvm_fingerprint(bool with_libdevice) {
  return fmt::format("{}/{}", file_size(Nvvm::get().path),
                     with_libdevice ? file_size(libdevice_path()) : 0);
}

Compiled compile_nvvm(const Compilation& compilation) {
  const ProgramOptions& options = compilation.options;
  const CodeType target = compilation.request.target;
  const std::vector<std::string> flags = to_nvvm_flags(options);
  std::vector<const char*> words = c_strings(flags);

  const NvvmRun run{options.name};
  run.step("nvvmAddModuleToProgram", compilation.source.data(), compilation.source.size(),
           options.name.c_str());
  for (const auto& [name, text] : options.extra_sources) {
    if (text.empty()) fail<ValueError>("the extra source '{}' is empty", name);
    run.step("nvvmAddModuleToProgram", text.data(), text.size(), name.c_str());
  }
  run.step("nvvmVerifyProgram", static_cast<int>(words.size()), words.data());
  if (options.use_libdevice.value_or(false)) {
    // Added lazily, so that only the functions in use are kept.
    static const std::string& libdevice =
        *new std::string(read_file(libdevice_path(), kLargestCode));
    run.step("nvvmLazyAddModuleToProgram", libdevice.data(), libdevice.size(), "libdevice");
  }
  run.step("nvvmCompileProgram", static_cast<int>(words.size()), words.data());

  CodeContents contents{.type = target == CodeType::LtoIr ? target : CodeType::Ptx,
                        .name = options.name,
                        .code = run.result()};
  if (contents.type == CodeType::Ptx) {
    contents.code.resize(std::min(contents.code.size(), contents.code.find('\0')));
    contents.signatures = signatures_in(contents.type, contents.code, options.name);
  }
  ObjectCode code = make_object_code(std::move(contents), run.log());
  if (target != CodeType::Cubin) return {std::move(code), run.program};
  return {Linker{{std::move(code)}, {.name = options.name, .arch = options.arch}}.link(),
          run.program};
}

}  // namespace detail

std::vector<std::string> to_nvvm_flags(const ProgramOptions& options) {
  std::vector<std::string> flags;
  if (const std::string& arch = options.arch; !arch.empty())
    flags.push_back("-arch=compute_" + arch.substr(arch.find('_') + 1));
  const auto add_if = [&](bool is_wanted, const char* flag) {
    if (is_wanted) flags.emplace_back(flag);
  };
  add_if(options.debug.value_or(false), "-g");
  add_if(options.numba_debug.value_or(false), "-numba-debug");
  add_if(options.device_code_optimize == false, "-opt=0");
  add_if(options.device_code_optimize == true, "-opt=3");
  for (const auto& [value, flag] : {std::pair{options.ftz, "-ftz"},
                                    {options.prec_sqrt, "-prec-sqrt"},
                                    {options.prec_div, "-prec-div"},
                                    {options.fma, "-fma"}}) {
    if (value) flags.push_back(fmt::format("{}={:d}", flag, *value));
  }
  add_if(options.link_time_optimization.value_or(false), "-gen-lto");
  flags.insert(flags.end(), options.extra_flags.begin(), options.extra_flags.end());

  ProgramOptions rest = options;
  rest.debug = rest.numba_debug = rest.device_code_optimize = rest.ftz = rest.prec_sqrt =
      rest.prec_div = rest.fma = rest.link_time_optimization = rest.use_libdevice = std::nullopt;
  rest.arch.clear();
  rest.extra_flags.clear();
  rest.extra_sources.clear();
  if (const std::vector<std::string> others = to_flags(rest); !others.empty())
    detail::fail<ValueError>("these options have no meaning for NVVM IR: {}", detail::join(others));
  return flags;
}

}  // namespace cupola
