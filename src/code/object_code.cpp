#include <algorithm>

#include <cupola/code/linker.hpp>
#include <cupola/core/file.hpp>

#include "code/binary/binary_info.hpp"
#include "code/binary/cubin.hpp"
#include "code/binary/fatbin.hpp"
#include "code/code_state.hpp"
#include "code/compile/source_text.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"
#include "device/capture.hpp"

namespace cupola {
namespace detail {
namespace {

constexpr std::array<std::string_view, 6> kCodeTypeNames{"cubin", "ptx",    "fatbin",
                                                         "ltoir", "object", "library"};

std::vector<std::string> kernel_symbols(ObjectCodeState& state) {
  CUlibrary library = state.library();
  std::vector<std::string> symbols;
  if (state.contents.type != CodeType::Fatbin) {
    for (const Signature& signature : state.contents.signatures)
      symbols.push_back(signature.symbol);
    return symbols;
  }
  const Driver& cuda = driver();
  unsigned count = 0;
  cuda.cuLibraryGetKernelCount(&count, library);
  std::vector<CUkernel> kernels(count);
  if (count > 0) cuda.cuLibraryEnumerateKernels(kernels.data(), count, library);
  for (CUkernel kernel : kernels) {
    const char* name = nullptr;
    cuda.cuKernelGetName(&name, kernel);
    symbols.emplace_back(name);
  }
  return symbols;
}

/// Null if the code has no such symbol.
KernelState* find_kernel(ObjectCodeState& state, const std::string& symbol) {
  CUlibrary library = state.library();
  const std::lock_guard lock{state.mutex};
  if (const auto found = state.kernels.find(symbol); found != state.kernels.end()) {
    return found->second.get();
  }
  const std::vector<Signature>& signatures = state.contents.signatures;
  const auto known = std::ranges::find(signatures, symbol, &Signature::symbol);
  // The driver would not know a C++ name, and compute-sanitizer would count the question as an
  // error.
  const auto has_that_name = [&](const Signature& each) { return each.name() == symbol; };
  if (known == signatures.end() && std::ranges::any_of(signatures, has_that_name)) return nullptr;

  const Driver& cuda = driver();
  CUkernel handle = nullptr;
  const CUresult status = cuda.cuLibraryGetKernel.attempt(&handle, library, symbol.c_str());
  if (status == CUDA_ERROR_NOT_FOUND &&
      (known == signatures.end() || state.contents.type == CodeType::Fatbin))
    return nullptr;
  if (status != CUDA_SUCCESS) state.fail_to_load(status, cuda.cuLibraryGetKernel.name);

  std::unique_ptr<KernelState> kernel;
  try {
    kernel = make_kernel_state(handle, known == signatures.end() ? Signature{symbol, {}} : *known);
  } catch (const Error& error) {
    // Asking for the parameters is what loads the code into a context.
    if (error.domain() != ErrorDomain::Driver) throw;
    state.fail_to_load(static_cast<CUresult>(error.code()), cuda.cuKernelGetParamInfo.name);
  }
  kernel->code = &state;
  return state.kernels.emplace(symbol, std::move(kernel)).first->second.get();
}

KernelState& find_kernel_by_cxx_name(ObjectCodeState& state, std::string_view name) {
  std::vector<std::string> matches;
  std::vector<std::string> all;
  for (const std::string& symbol : kernel_symbols(state)) {
    if (Signature{symbol, {}}.name() == name) matches.push_back(symbol);
    const std::string readable = demangle(symbol);
    all.push_back(readable == symbol ? symbol : fmt::format("{} [{}]", readable, symbol));
  }
  if (matches.size() == 1) {
    if (KernelState* kernel = find_kernel(state, matches[0])) return *kernel;
  }
  throw Error(
      fmt::format("{} has {} named '{}' (CUDA_ERROR_NOT_FOUND). {}", state.label(),
                  matches.size() > 1 ? "several kernels" : "no kernel", name,
                  all.empty() ? "It has no kernels at all; a template needs a name expression"
                              : "Its kernels are: " + join(all)),
      {ErrorDomain::Driver, CUDA_ERROR_NOT_FOUND, "cuLibraryGetKernel"});
}

std::string symbol_for(const ObjectCodeState& state, std::string_view name) {
  if (name.find('\0') != name.npos) throw ValueError("a name cannot hold a NUL character");
  const auto mapped = state.contents.symbol_mapping.find(name);
  return mapped == state.contents.symbol_mapping.end() ? std::string{name} : mapped->second;
}

}  // namespace

const CodeContents& ObjectCodeState::completed() {
  if (is_complete.load(std::memory_order_acquire)) return contents;
  const std::lock_guard lock{mutex};
  if (!is_complete) {
    require_complete(contents.code, label());
    contents.signatures = signatures_in(contents.type, contents.code, label());
    is_complete = true;
  }
  return contents;
}

std::string ObjectCodeState::label() const {
  return !contents.name.empty() ? contents.name : !path.empty() ? path.native() : "the code";
}

ObjectCode make_object_code(CodeContents contents, std::string log) {
  auto state = make_state<ObjectCodeState>();
  state->contents = std::move(contents);
  state->log = std::move(log);
  return Access::wrap<ObjectCode>(std::move(state));
}

}  // namespace detail

using detail::Access;
using detail::state_of;

std::string_view to_string(CodeType type) {
  return detail::kCodeTypeNames.at(static_cast<std::size_t>(type));
}

CodeType parse_code_type(std::string_view name) {
  const auto& names = detail::kCodeTypeNames;
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    detail::fail<ValueError>("Unsupported code type '{}': choose from {}", name,
                             detail::join(names));
  }
  return static_cast<CodeType>(found - names.begin());
}

ObjectCode ObjectCode::from_bytes(CodeType type, std::string code, ObjectCodeOptions options) {
  ObjectCode result = detail::make_object_code(
      {type, std::move(options.name), std::move(code), std::move(options.symbol_mapping)});
  result.state_->is_complete = false;
  return result;
}

ObjectCode ObjectCode::from_file(CodeType type, std::filesystem::path path,
                                 ObjectCodeOptions options) {
  if (path.empty()) throw ValueError("the path of the code is empty");
  ObjectCode result = from_bytes(type, read_file(path, detail::kLargestCode), std::move(options));
  result.state_->path = std::move(path);
  return result;
}

CodeType ObjectCode::type() const { return state_of(*this).contents.type; }

const std::string& ObjectCode::name() const { return state_of(*this).contents.name; }

const SymbolMapping& ObjectCode::symbol_mapping() const {
  return state_of(*this).contents.symbol_mapping;
}

std::string_view ObjectCode::code() const { return state_of(*this).contents.code; }

const std::filesystem::path& ObjectCode::path() const { return state_of(*this).path; }

std::string ObjectCode::arch() const {
  return type() <= CodeType::Ptx ? detail::arch_of(code()) : std::string{};
}

const std::vector<Signature>& ObjectCode::signatures() const {
  return state_of(*this).completed().signatures;
}

std::vector<KernelResources> ObjectCode::resources() const {
  const std::string& bytes = state_of(*this).completed().code;
  switch (detail::recognise_code(bytes).value_or(CodeType::LtoIr)) {
    case CodeType::Cubin: return detail::Cubin{bytes}.resources();
    case CodeType::Ptx:
      if (!detail::unlinked_symbols(bytes).empty()) return {};
      return Linker{{*this}, {.arch = detail::arch_of(bytes)}}.link().resources();
    case CodeType::Fatbin: break;
    default: return {};
  }
  auto entries = detail::fatbin_entries(bytes, state_->label());
  if (entries.empty()) return {};
  const auto first = std::ranges::min_element(entries, {}, &detail::FatbinEntry::type);
  if (first->code.starts_with(detail::kFatbinMagic)) return {};
  return from_bytes(first->type, std::move(first->code)).resources();
}

const std::string& ObjectCode::log() const { return state_of(*this).log; }

Kernel ObjectCode::kernel(std::string_view name) const {
  auto& state = state_of(*this);
  detail::KernelState* kernel = detail::find_kernel(state, detail::symbol_for(state, name));
  if (!kernel) kernel = &detail::find_kernel_by_cxx_name(state, name);
  return Access::wrap<Kernel>(std::shared_ptr<detail::KernelState>{state_, kernel});
}

Kernel ObjectCode::kernel(std::string_view name, std::string_view signature) const {
  const Kernel plain = kernel(name);
  Signature declared = plain.signature();
  detail::declare_types(declared, signature);
  const std::lock_guard lock{state_->mutex};
  // No symbol has a parenthesis, so these never hide one.
  const std::string key = declared.symbol + '(' + declared.describe();
  if (!state_->kernels.contains(key)) {
    auto fresh = std::make_unique<detail::KernelState>();
    fresh->handle = state_of(plain).handle;
    fresh->name = plain.name();
    fresh->signature = std::move(declared);
    fresh->code = state_.get();
    state_->kernels.emplace(key, std::move(fresh));
  }
  return Access::wrap<Kernel>(
      std::shared_ptr<detail::KernelState>{state_, state_->kernels.at(key).get()});
}

std::vector<Kernel> ObjectCode::kernels() const {
  std::vector<Kernel> all;
  for (const std::string& symbol : detail::kernel_symbols(state_of(*this)))
    all.push_back(kernel(symbol));
  return all;
}

Buffer ObjectCode::global(std::string_view name, Device device) const {
  auto& state = state_of(*this);
  CUlibrary library = state.library();
  const detail::RelaxedCapture relaxed;
  const detail::ContextScope scope{*detail::primary_context(device.id())};
  CUdeviceptr address = 0;
  std::size_t size = 0;
  const auto& get_global = scope.cuda.cuLibraryGetGlobal;
  const CUresult status =
      get_global.attempt(&address, &size, library, detail::symbol_for(state, name).c_str());
  if (status == CUDA_ERROR_NOT_FOUND) {
    get_global.check(status, fmt::format("{} has no variable named '{}'", state.label(), name),
                     "One in a namespace or a template needs a name expression");
  }
  if (status != CUDA_SUCCESS) state.fail_to_load(status, get_global.name);
  return Buffer::borrow(address, size, state_);
}

CUlib_st* ObjectCode::handle() const {
  CUlibrary library = state_of(*this).library();
  expose(state_);
  return library;
}

CUmod_st* ObjectCode::module_on(Device device) const {
  CUlibrary library = handle();
  const detail::RelaxedCapture relaxed;
  CUmodule module = nullptr;
  detail::ContextScope{*detail::primary_context(device.id())}.cuda.cuLibraryGetModule(&module,
                                                                                      library);
  return module;
}

}  // namespace cupola
