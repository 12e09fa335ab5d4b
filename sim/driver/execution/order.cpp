#include "driver/execution/order.hpp"

#include <map>

#include "driver/core/call.hpp"
#include "driver/core/log.hpp"
#include "driver/core/settings.hpp"
#include "driver/execution/scheduler.hpp"
#include "driver/memory/address_space.hpp"

namespace cupola::sim {
namespace {

constexpr size_t kRememberedUses = 4;

void compare_uses(const Use& earlier, const Use& later) {
  for (const ptx::Span& theirs : earlier.spans) {
    for (const ptx::Span& ours : later.spans) {
      if ((!theirs.is_write && !ours.is_write) || theirs.begin >= ours.end ||
          ours.begin >= theirs.end)
        continue;
      const std::string report = fmt::format(
          "race between streams: {} in stream {} {} what {} in stream {} {}, {}, and neither "
          "stream "
          "waits for the other",
          later.describe(ours.site), later.stream, ours.is_write ? "writes" : "reads",
          earlier.describe(theirs.site), earlier.stream, theirs.is_write ? "wrote" : "read",
          describe_address(std::max(theirs.begin, ours.begin)));
      tell_user(report);
      throw Refusal(CUDA_ERROR_LAUNCH_FAILED, report);
    }
  }
}

}  // namespace

void check_order(const RunScope& scope, std::span<const ptx::Span> spans,
                 const std::function<std::string(uint32_t)>& describe) {
  Work& work = scope.work;
  if (!settings().checks || !work.stream) return;
  const std::lock_guard lock(driver_mutex());
  work.may_have_waited = false;
  std::map<AllocationPtr, Use> uses;
  for (const ptx::Span& span : spans) {
    if (const auto allocation = find_allocation(span.begin)) uses[allocation].spans.push_back(span);
  }
  for (auto& [allocation, use] : uses) {
    use = {*work.stream, work.sequence, std::move(use.spans), describe};
    for (const Use& earlier : allocation->uses) {
      if (work.clock.latest[earlier.stream % Clock::kTimelines] < earlier.sequence)
        compare_uses(earlier, use);
    }
    if (allocation->uses.size() == kRememberedUses)
      allocation->uses.erase(allocation->uses.begin());
    allocation->uses.push_back(std::move(use));
  }
}

}  // namespace cupola::sim
