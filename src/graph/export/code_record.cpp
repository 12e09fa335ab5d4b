// The driver does not give code back, so CUPTI's callbacks note each cubin as it is loaded.

#include "graph/export/code_record.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include <cupola/graph/export.hpp>

#include "api/toolkit.hpp"
#include "code/binary/binary_info.hpp"
#include "code/signature/signature_readers.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "core/process.hpp"

namespace cupola {
namespace detail {
namespace {

/// The little of CUPTI's interface that is needed, so that building needs none of its headers.
namespace cupti {
constexpr int kDriverCalls = 1;
constexpr int kResources = 3;
constexpr std::uint32_t kModuleLoaded = 6;
constexpr std::uint32_t kModuleUnloading = 7;
/// cuModuleLoad and its three relatives, whose first parameter receives the module.
constexpr std::uint32_t kModuleLoadCalls[] = {18, 19, 20, 21};
constexpr std::uint32_t kLibraryLoadData = 678;
constexpr std::uint32_t kLibraryUnload = 680;

struct Module {
  std::uint32_t id;
  std::size_t size;
  const char* cubin;
};
struct Resource {
  CUcontext context;
  CUstream stream;
  const Module* module;
};
struct Call {
  int has_returned;
  const char* name;
  const void* parameters;
  const CUresult* result;
};
struct LibraryLoad {
  const CUlibrary* library;
  const char* code;
};

using Callback = void (*)(void*, int domain, std::uint32_t id, const void* data);
using Subscribe = int (*)(void** subscriber, Callback, void*);
using Enable = int (*)(std::uint32_t is_on, void* subscriber, int domain, std::uint32_t id);
using Unsubscribe = int (*)(void* subscriber);
}  // namespace cupti

using Code = std::shared_ptr<const std::string>;

struct CodeRecord {
  /// Never held while CUPTI is called.
  std::mutex mutex;
  std::map<std::pair<CUcontext, std::uint32_t>, Code> by_id;
  std::map<CUmodule, std::weak_ptr<const std::string>> by_handle;
  /// A library's modules load later, on first use, so its cubin is noted when it is given.
  std::map<CUlibrary, Code> by_library;

  std::mutex subscription_mutex;
  void* subscriber = nullptr;
  std::string why_not =
      "call cupola::record_code(), or import cupola.torch, before it is first loaded";
};

thread_local std::weak_ptr<const std::string> code_of_this_call;

/// The driver has accepted it, so its header can be trusted. Its two tables come last.
std::string_view cubin_at(const char* start) {
  if (std::strncmp(start, ELFMAG, SELFMAG) != 0) return {};
  Elf64_Ehdr header;
  std::memcpy(&header, start, sizeof header);
  return {start, std::max(header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize,
                          header.e_phoff + std::size_t{header.e_phnum} * header.e_phentsize)};
}

void note_event(void*, int domain, std::uint32_t id, const void* data) {
  if (exiting) return;
  auto& record = immortal<CodeRecord>();
  const std::lock_guard lock{record.mutex};
  if (domain == cupti::kResources) {
    const auto& [context, stream, module] = *static_cast<const cupti::Resource*>(data);
    if (id == cupti::kModuleLoaded) {
      code_of_this_call = record.by_id[{context, module->id}] =
          std::make_shared<std::string>(module->cubin, module->size);
    } else {
      record.by_id.erase({context, module->id});
    }
    return;
  }
  const auto& call = *static_cast<const cupti::Call*>(data);
  const auto code = std::exchange(code_of_this_call, {});
  if (!call.has_returned || *call.result != CUDA_SUCCESS) return;
  if (id == cupti::kLibraryUnload) {
    record.by_library.erase(*static_cast<const CUlibrary*>(call.parameters));
  } else if (id == cupti::kLibraryLoadData) {
    const auto& load = *static_cast<const cupti::LibraryLoad*>(call.parameters);
    if (const std::string_view cubin = cubin_at(load.code); !cubin.empty())
      record.by_library[*load.library] = std::make_shared<std::string>(cubin);
  } else {
    record.by_handle[**static_cast<CUmodule* const*>(call.parameters)] = code;
  }
}

void subscribe(CodeRecord& record) {
  const SharedLibrary library = open_cupti();
  if (const int error = reinterpret_cast<cupti::Subscribe>(library.symbol("cuptiSubscribe"))(
          &record.subscriber, note_event, nullptr)) {
    record.subscriber = nullptr;
    fail<UnavailableError>(
        "CUPTI refused with error {}; it needs a real GPU, and serves one tool at a time, so end "
        "any profiler",
        error);
  }
  const auto enable = reinterpret_cast<cupti::Enable>(library.symbol("cuptiEnableCallback"));
  for (const std::uint32_t id : {cupti::kModuleLoaded, cupti::kModuleUnloading})
    enable(1, record.subscriber, cupti::kResources, id);
  for (const std::uint32_t id : cupti::kModuleLoadCalls)
    enable(1, record.subscriber, cupti::kDriverCalls, id);
  for (const std::uint32_t id : {cupti::kLibraryLoadData, cupti::kLibraryUnload})
    enable(1, record.subscriber, cupti::kDriverCalls, id);
}

std::set<std::string> kernels_of(CUmodule module) {
  const Driver& cuda = driver();
  unsigned count = 0;
  cuda.cuModuleGetFunctionCount(&count, module);
  std::vector<CUfunction> functions(count);
  cuda.cuModuleEnumerateFunctions(functions.data(), count, module);
  std::set<std::string> symbols;
  for (CUfunction function : functions) {
    const char* symbol = nullptr;
    cuda.cuFuncGetName(&symbol, function);
    symbols.emplace(symbol);
  }
  return symbols;
}

std::set<std::string> kernels_of(const std::string& code) {
  std::set<std::string> symbols;
  for (Signature& each :
       signatures_in(recognise_code(code).value_or(CodeType::Cubin), code, "recorded code"))
    symbols.insert(std::move(each.symbol));
  return symbols;
}

}  // namespace

Code find_code(CUmodule module, const std::string& symbol, std::span<const ObjectCode> given) {
  auto& record = immortal<CodeRecord>();
  std::vector<Code> all;
  std::map<CUlibrary, Code> libraries;
  {
    const std::lock_guard lock{record.mutex};
    if (const auto known = record.by_handle.find(module); known != record.by_handle.end()) {
      if (Code code = known->second.lock()) return code;
    }
    for (const auto& entry : record.by_id) all.push_back(entry.second);
    libraries = record.by_library;
  }
  for (const auto& [library, code] : libraries) {
    CUmodule loaded = nullptr;
    if (code->find(symbol) != code->npos &&
        driver().cuLibraryGetModule.attempt(&loaded, library) == CUDA_SUCCESS && loaded == module)
      return code;
  }
  for (const ObjectCode& code : given) all.push_back(std::make_shared<std::string>(code.code()));

  // A name is not enough: many files may instantiate one template, and generators reuse names.
  const std::set<std::string> wanted = kernels_of(module);
  std::size_t most = 0;
  std::vector<Code> fitting;
  for (const Code& code : all) {
    const bool is_known =
        std::ranges::any_of(fitting, [&](const Code& other) { return *other == *code; });
    if (is_known || code->find(symbol) == code->npos) continue;
    const std::set<std::string> own = kernels_of(*code);
    if (own.size() < most || !own.contains(symbol) || !std::ranges::includes(wanted, own)) continue;
    if (std::exchange(most, own.size()) < own.size()) fitting.clear();
    fitting.push_back(code);
  }
  if (fitting.size() > 1)
    fail<ValueError>(
        "runs a kernel that {} different modules could have supplied: give them different names",
        fitting.size());
  if (fitting.empty()) {
    const std::lock_guard lock{record.subscription_mutex};
    fail<ValueError>("runs a kernel whose code was not seen: {}", record.why_not);
  }
  return fitting.front();
}

}  // namespace detail

void record_code(bool is_on) {
  auto& record = detail::immortal<detail::CodeRecord>();
  const std::lock_guard lock{record.subscription_mutex};
  if (is_on == (record.subscriber != nullptr)) return;
  if (!is_on) {
    reinterpret_cast<detail::cupti::Unsubscribe>(detail::open_cupti().symbol("cuptiUnsubscribe"))(
        std::exchange(record.subscriber, nullptr));
    const std::lock_guard contents{record.mutex};
    record.by_handle.clear();
    record.by_library.clear();
    record.by_id.clear();  // An unload would now go unnoticed.
    return;
  }
  try {
    detail::subscribe(record);
  } catch (const UnavailableError& error) {
    record.why_not = error.what();
    throw;
  }
}

}  // namespace cupola
