#include "driver/core/registry.hpp"

namespace cupola::sim {
namespace {

// Handles look like aligned pointers, but lie where no process can map memory.
constexpr uintptr_t kFirstHandle = 0x8100'0000'0000;
constexpr uintptr_t kHandleStep = 16;

uintptr_t last_handle = kFirstHandle;

}  // namespace

uintptr_t next_handle() { return last_handle += kHandleStep; }

void refuse_handle(CUresult code, const char* kind, const void* handle) {
  const auto value = reinterpret_cast<uintptr_t>(handle);
  if (value == 0) refuse(code, "the {} is null", kind);
  if (value > kFirstHandle && value <= last_handle) {
    refuse(code, "the {} {} has been destroyed, or is a handle of another kind", kind, handle);
  }
  refuse(code, "the {} {} is not a handle that the driver gave out", kind, handle);
}

}  // namespace cupola::sim
