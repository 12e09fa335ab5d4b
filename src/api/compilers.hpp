#pragma once

#include <filesystem>

#include <nvJitLink.h>
#include <nvrtc.h>

/// The function tables of NVRTC and nvJitLink. Neither needs a driver.
namespace cupola::detail {

#define CUPOLA_NVRTC_FUNCTIONS(X) \
  X(nvrtcGetErrorString)          \
  X(nvrtcCreateProgram)           \
  X(nvrtcDestroyProgram)          \
  X(nvrtcAddNameExpression)       \
  X(nvrtcCompileProgram)          \
  X(nvrtcGetProgramLogSize)       \
  X(nvrtcGetProgramLog)           \
  X(nvrtcGetPTXSize)              \
  X(nvrtcGetPTX)                  \
  X(nvrtcGetCUBINSize)            \
  X(nvrtcGetCUBIN)                \
  X(nvrtcGetLTOIRSize)            \
  X(nvrtcGetLTOIR)                \
  X(nvrtcGetLoweredName)

#define CUPOLA_NVJITLINK_FUNCTIONS(X) \
  X(nvJitLinkVersion)                 \
  X(nvJitLinkCreate)                  \
  X(nvJitLinkDestroy)                 \
  X(nvJitLinkAddData)                 \
  X(nvJitLinkComplete)                \
  X(nvJitLinkGetLinkedCubinSize)      \
  X(nvJitLinkGetLinkedCubin)          \
  X(nvJitLinkGetLinkedPtxSize)        \
  X(nvJitLinkGetLinkedPtx)            \
  X(nvJitLinkGetErrorLogSize)         \
  X(nvJitLinkGetErrorLog)             \
  X(nvJitLinkGetInfoLogSize)          \
  X(nvJitLinkGetInfoLog)

constexpr int kPrecompilesHeaders = 12080;
/// From this NVRTC on, it has a cache of its own, and the flag `--no-cache`.
constexpr int kHasOwnCache = 12090;
/// 13.2 and 13.3 have the functions, but they fail.
constexpr int kLinksToLtoIr = 13040;

#define X(name) decltype(&::name) name = nullptr;
struct Nvrtc {
  CUPOLA_NVRTC_FUNCTIONS(X)
  // Null before `kPrecompilesHeaders`.
  X(nvrtcSetPCHHeapSize)
  X(nvrtcGetPCHCreateStatus)
};

struct NvJitLink {
  CUPOLA_NVJITLINK_FUNCTIONS(X)
  /// Null before `kLinksToLtoIr`. The headers of 13.0 lack them, so their types are borrowed.
  decltype(&::nvJitLinkGetLinkedCubinSize) nvJitLinkGetLinkedLTOIRSize = nullptr;
  decltype(&::nvJitLinkGetLinkedCubin) nvJitLinkGetLinkedLTOIR = nullptr;
  std::filesystem::path path;
  /// As in 13000.
  int version = 0;
};
#undef X

/// Each is loaded on first use. They throw `UnavailableError`.
const Nvrtc& nvrtc();
const NvJitLink& nvjitlink();

/// Throws unless `status` is success.
void check(nvrtcResult status, const char* call);
const char* name_of(nvJitLinkResult status);

}  // namespace cupola::detail
