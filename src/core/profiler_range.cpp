#include "core/profiler_range.hpp"

#include <cstdio>
#include <cstdlib>

#include <nvtx3/nvToolsExt.h>

namespace cupola::detail {
namespace {

nvtxDomainHandle_t nvtx_domain() {
  static nvtxDomainHandle_t domain = nvtxDomainCreateA("Cupola");
  return domain;
}

}  // namespace

// Profilers attach to NVTX through this variable, which they set before the process starts.
const bool ProfilerRange::is_profiled = std::getenv("NVTX_INJECTION64_PATH") != nullptr;

void ProfilerRange::push(const char* action, const char* subject) noexcept {
  char text[256];
  std::snprintf(text, sizeof text, "%s%s%s", action, subject ? " " : "", subject ? subject : "");
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = text;
  nvtxDomainRangePushEx(nvtx_domain(), &event);
}

void ProfilerRange::pop() noexcept { nvtxDomainRangePop(nvtx_domain()); }

}  // namespace cupola::detail
