// cuGetProcAddress, and the exports that only forward to another.

#include "driver/core/entry_points.hpp"

#include <cudaTypedefs.h>

#include <algorithm>

#include <utility>

#include "driver/core/call.hpp"
#include "driver/core/settings.hpp"
#include "driver/core/thread_state.hpp"
#include "forwarding.hpp"

extern "C" CUresult cuProfilerStart();
extern "C" CUresult cuProfilerStop();

namespace cupola::sim {
namespace {

template <class Function, class... Arguments>
CUresult with_per_thread_stream(Function function, Arguments... arguments) {
  const bool outer = std::exchange(null_stream_is_per_thread, true);
  const CUresult result = function(arguments...);
  null_stream_is_per_thread = outer;
  return result;
}

}  // namespace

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

// The profiler's header is in a package of its own.
using PFN_cuProfilerStart_v4000 = CUresult (*)();
using PFN_cuProfilerStop_v4000 = CUresult (*)();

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
  require(version <= release().cuda, "version {} is newer than the driver's {}", version,
          release().cuda);
  require(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, "the flags are not valid");
  const EntryPoint* best = nullptr;
  for (const std::string_view wanted = name; const EntryPoint& entry : kEntryPoints) {
    if (entry.name != wanted || entry.version > version) continue;
    if (best == nullptr || entry.version > best->version) best = &entry;
  }
  *function = nullptr;
  if (best == nullptr && has_entry_point(name)) return CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  if (best == nullptr || best->legacy == nullptr) {
    *function = unsimulated_entry_point(name);
    return *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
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
