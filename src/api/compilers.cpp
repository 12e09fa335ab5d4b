#include "api/compilers.hpp"

#include <array>

#include "api/driver.hpp"
#include "api/toolkit.hpp"
#include "core/failure.hpp"

namespace cupola::detail {
namespace {

template <class Pointer>
void require_symbol(SharedLibrary library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(library.symbol(name));
  if (!pointer) {
    fail<UnavailableError>("{} lacks {}. {}", library.path().native(), name, advice_on_getting());
  }
}

#define X(name) require_symbol(library, #name, table.name);
Nvrtc load_nvrtc() {
  const SharedLibrary library = toolkit().nvrtc;
  Nvrtc table;
  CUPOLA_NVRTC_FUNCTIONS(X)
  if (toolkit().version >= kPrecompilesHeaders) {
    X(nvrtcSetPCHHeapSize)
    X(nvrtcGetPCHCreateStatus)
  }
  return table;
}

NvJitLink load_nvjitlink() {
  const SharedLibrary library = open_nvjitlink();
  NvJitLink table{.path = library.path()};
  CUPOLA_NVJITLINK_FUNCTIONS(X)

  unsigned major = 0;
  unsigned minor = 0;
  table.nvJitLinkVersion(&major, &minor);
  table.version = static_cast<int>(major * 1000 + minor * 10);
  if (table.version < toolkit().version) {
    fail<UnavailableError>("the linker {} is from CUDA {}, older than the compiler's {}. {}",
                           table.path.native(), cuda_version_text(table.version),
                           cuda_version_text(toolkit().version), advice_on_getting());
  }
  if (table.version >= kLinksToLtoIr) {
    X(nvJitLinkGetLinkedLTOIRSize)
    X(nvJitLinkGetLinkedLTOIR)
  }
  return table;
}
#undef X

}  // namespace

const Nvrtc& nvrtc() {
  static const Nvrtc table = load_nvrtc();
  return table;
}

const NvJitLink& nvjitlink() {
  static const NvJitLink& table = *new NvJitLink(load_nvjitlink());
  return table;
}

void check(nvrtcResult status, const char* call) {
  if (status == NVRTC_SUCCESS) return;
  throw Error(fmt::format("{} failed with {}", call, nvrtc().nvrtcGetErrorString(status)),
              {ErrorDomain::Nvrtc, status, call});
}

const char* name_of(nvJitLinkResult status) {
#define NAME(suffix) \
  case NVJITLINK_ERROR_##suffix: return "NVJITLINK_ERROR_" #suffix;
  switch (status) {
    NAME(UNRECOGNIZED_OPTION)
    NAME(MISSING_ARCH)
    NAME(INVALID_INPUT)
    NAME(PTX_COMPILE)
    NAME(NVVM_COMPILE)
    NAME(INTERNAL)
    NAME(THREADPOOL)
    NAME(UNRECOGNIZED_INPUT)
    NAME(FINALIZE)
    NAME(NULL_INPUT)
    NAME(INCOMPATIBLE_OPTIONS)
    NAME(INCORRECT_INPUT_TYPE)
    NAME(ARCH_MISMATCH)
    NAME(OUTDATED_LIBRARY)
    NAME(MISSING_FATBIN)
    NAME(UNRECOGNIZED_ARCH)
    NAME(UNSUPPORTED_ARCH)
    NAME(LTO_NOT_ENABLED)
    default: return "an unknown nvJitLink error";
  }
#undef NAME
}

}  // namespace cupola::detail
