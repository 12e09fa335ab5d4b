// cuGetProcAddress, and the exports that only forward to another.

#include "driver/core/entry_points.hpp"

#include <cudaTypedefs.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "driver/core/call.hpp"
#include "driver/core/settings.hpp"
#include "driver/core/thread_state.hpp"

namespace cupola::sim {
namespace {

template <size_t Index, class... Parameters>
std::tuple_element_t<Index, std::tuple<Parameters...>> parameter_of(CUresult (*)(Parameters...));

template <class Function, class... Arguments>
CUresult with_per_thread_stream(Function function, Arguments... arguments) {
  const bool outer = std::exchange(null_stream_is_per_thread, true);
  const CUresult result = function(arguments...);
  null_stream_is_per_thread = outer;
  return result;
}

}  // namespace

// CUPOLA_EACH_n(F, f) is F(f, 0), ..., F(f, n - 1).
#define CUPOLA_EACH_1(F, f) F(f, 0)
#define CUPOLA_EACH_2(F, f) CUPOLA_EACH_1(F, f), F(f, 1)
#define CUPOLA_EACH_3(F, f) CUPOLA_EACH_2(F, f), F(f, 2)
#define CUPOLA_EACH_4(F, f) CUPOLA_EACH_3(F, f), F(f, 3)
#define CUPOLA_EACH_5(F, f) CUPOLA_EACH_4(F, f), F(f, 4)
#define CUPOLA_EACH_6(F, f) CUPOLA_EACH_5(F, f), F(f, 5)
#define CUPOLA_EACH_7(F, f) CUPOLA_EACH_6(F, f), F(f, 6)
#define CUPOLA_EACH_8(F, f) CUPOLA_EACH_7(F, f), F(f, 7)
#define CUPOLA_EACH_9(F, f) CUPOLA_EACH_8(F, f), F(f, 8)
#define CUPOLA_EACH_10(F, f) CUPOLA_EACH_9(F, f), F(f, 9)
#define CUPOLA_EACH_11(F, f) CUPOLA_EACH_10(F, f), F(f, 10)
#define CUPOLA_PARAMETER(function, index) decltype(parameter_of<index>(function)) argument##index
#define CUPOLA_ARGUMENT(function, index) argument##index

#define ENTRY(name, version, symbol)
#define STREAM_ENTRY(name, version, symbol, suffix, arity)                               \
  extern "C" CUresult symbol##suffix(CUPOLA_EACH_##arity(CUPOLA_PARAMETER, symbol)) {    \
    return with_per_thread_stream(symbol, CUPOLA_EACH_##arity(CUPOLA_ARGUMENT, symbol)); \
  }
#define OLD_NAME(name, version, symbol, arity)                              \
  extern "C" CUresult name(CUPOLA_EACH_##arity(CUPOLA_PARAMETER, symbol)) { \
    return symbol(CUPOLA_EACH_##arity(CUPOLA_ARGUMENT, symbol));            \
  }
#define MISSING(name, version)
#include "driver/core/entry_points.def"

namespace {

struct EntryPoint {
  std::string_view name;
  int version;
  void* legacy;
  void* per_thread;
};

// cuda.bindings 13.0 asks for the log functions as those of 12.8.
using PFN_cuLogsCurrent_v12080 = PFN_cuLogsCurrent_v12090;
using PFN_cuLogsDumpToFile_v12080 = PFN_cuLogsDumpToFile_v12090;
using PFN_cuLogsDumpToMemory_v12080 = PFN_cuLogsDumpToMemory_v12090;
using PFN_cuLogsRegisterCallback_v12080 = PFN_cuLogsRegisterCallback_v12090;
using PFN_cuLogsUnregisterCallback_v12080 = PFN_cuLogsUnregisterCallback_v12090;

// The cast to NVIDIA's typedef checks each signature against its version.
#define CUPOLA_CHECKED(name, version, symbol) \
  reinterpret_cast<void*>(static_cast<PFN_##name##_v##version>(symbol))
#define ENTRY(name, version, symbol) {#name, version, CUPOLA_CHECKED(name, version, symbol)},
#define STREAM_ENTRY(name, version, symbol, suffix, arity) \
  {#name, version, CUPOLA_CHECKED(name, version, symbol),  \
   CUPOLA_CHECKED(name, version, symbol##suffix)},
#define OLD_NAME(name, version, symbol, arity) {#name, version, reinterpret_cast<void*>(name)},
#define MISSING(name, version) {#name, version},
const EntryPoint kEntryPoints[] = {
#include "driver/core/entry_points.def"
};

/// The newest signature that `version` knows, or the reason why there is none.
CUdriverProcAddressQueryResult find_entry_point(const char* name, void** function, int version,
                                                cuuint64_t flags) {
  require(name != nullptr && function != nullptr, "the name or the place for the result is null");
  require(version <= kDriverVersion, "version {} is newer than the driver's {}", version,
          kDriverVersion);
  require(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, "the flags are not valid");
  const EntryPoint* best = nullptr;
  for (const std::string_view wanted = name; const EntryPoint& entry : kEntryPoints) {
    if (entry.name != wanted || entry.version > version) continue;
    if (best == nullptr || entry.version > best->version) best = &entry;
  }
  *function = nullptr;
  if (best == nullptr && has_entry_point(name)) return CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  if (best == nullptr || best->legacy == nullptr) return CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  *function = per_thread && best->per_thread != nullptr ? best->per_thread : best->legacy;
  return CU_GET_PROC_ADDRESS_SUCCESS;
}

}  // namespace

bool has_entry_point(std::string_view name) {
  return std::ranges::count(kEntryPoints, name, &EntryPoint::name) > 0;
}

extern "C" {

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return call(__func__, Allowed::kAlways, [&] {
    const auto found = find_entry_point(name, function, version, flags);
    return found == CU_GET_PROC_ADDRESS_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  });
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  return call(__func__, Allowed::kAlways,
              [&] { set_if_wanted(status, find_entry_point(name, function, version, flags)); });
}

}  // extern "C"
}  // namespace cupola::sim
