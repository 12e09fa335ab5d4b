// Every function of NVIDIA's headers, so that any client links and loads. They are weak, so those
// that are simulated replace them. The labels keep them apart from the declarations in cuda.h.

#include "driver/core/call.hpp"
#include "driver/core/entry_points.hpp"
#include "driver/core/log.hpp"

namespace cupola::sim {
namespace {

CUresult refuse_unsimulated(const char* function) {
  return call(function, Allowed::kAlways, [&] {
    const std::string reason = fmt::format("{} is not simulated", function);
    tell_user(reason);
    throw Refusal(CUDA_ERROR_NOT_SUPPORTED, reason);
  });
}

}  // namespace

#define X(name)                                               \
  [[gnu::weak]] CUresult unsimulated_##name() __asm__(#name); \
  CUresult unsimulated_##name() { return refuse_unsimulated(#name); }
#include "driver_exports.def"
#undef X

void* unsimulated_entry_point(std::string_view wanted) {
  static constexpr std::pair<std::string_view, CUresult (*)()> kFunctions[] = {
#define X(name) {#name, [] { return refuse_unsimulated(#name); }},
#include "driver_exports.def"
#undef X
  };
  if (wanted.find('_') != std::string_view::npos)
    return nullptr;  // A version is no part of a name.
  for (const auto& [name, function] : kFunctions) {
    if (name == wanted) return reinterpret_cast<void*>(function);
  }
  return nullptr;
}

}  // namespace cupola::sim
