#include "driver/core/failure.hpp"

#include <optional>
#include <utility>

#include "control.h"
#include "driver/core/call.hpp"

namespace cupola::sim {
namespace {

std::optional<Failure>& armed_failure() { return immortal<std::optional<Failure>>(); }

}  // namespace

void arm_failure(Failure failure) { armed_failure() = std::move(failure); }

void fail_if_armed(std::string_view symbol) {
  auto& failure = armed_failure();
  if (!failure) return;
  if (failure->function != "*" && failure->function != symbol.substr(0, symbol.find('_'))) return;
  if (--failure->calls_left > 0) return;
  const CUresult code = failure->code;
  failure.reset();
  refuse(code, "the simulator was asked to fail this call");
}

extern "C" {

void cupolaSimFailCall(const char* function, unsigned nth, int code) {
  const std::lock_guard lock(driver_mutex());
  armed_failure().reset();
  if (function != nullptr && nth > 0) arm_failure({function, nth, static_cast<CUresult>(code)});
}

int cupolaSimFailurePending() {
  const std::lock_guard lock(driver_mutex());
  return armed_failure().has_value() ? 1 : 0;
}

}  // extern "C"
}  // namespace cupola::sim
