#include <unistd.h>

#include <mutex>

#include <cupola/checkpoint/self.hpp>

#include "checkpoint/coordinator.hpp"
#include "checkpoint/parking_state.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"

namespace cupola::checkpoint {
namespace {

struct Suspension {
  std::mutex mutex;
  /// Those that `suspend_self` parked. One that its owner had parked stays so.
  std::vector<std::shared_ptr<detail::ParkingState>> parked;
};

void unpark_all(Suspension& suspension) {
  for (; !suspension.parked.empty(); suspension.parked.pop_back()) {
    suspension.parked.back()->unpark();
  }
}

/// Throws the cause of a failure, since there is only one process to report on.
template <class Verb>
void coordinate_self(JobOptions options, Verb verb) {
  options.tree = false;
  try {
    detail::Coordinator coordinator{{::getpid()}, options, 0};
    verb(coordinator);
  } catch (const JobError& error) {
    if (error.targets().front().state == State::Running) detail::suspended = false;
    std::rethrow_exception(error.cause());
  }
}

}  // namespace

void suspend_self(const JobOptions& options) {
  auto& suspension = detail::immortal<Suspension>();
  const std::lock_guard lock{suspension.mutex};
  try {
    if (!detail::suspended) {
      detail::driver();
      detail::safe_point();
      for (const auto& resource : detail::ParkingState::all()) {
        if (resource->is_parked) continue;
        suspension.parked.push_back(resource);
        resource->park();
      }
    }
    coordinate_self(options, [](detail::Coordinator& coordinator) {
      detail::suspended = true;
      coordinator.suspend();
    });
  } catch (...) {
    try {
      if (!detail::suspended) unpark_all(suspension);
    } catch (const Error& error) {
      detail::warn(fmt::format("memory stays parked until resume_self: {}", error.what()));
    }
    throw;
  }
}

void resume_self(const JobOptions& options, const RestoreOptions& restore) {
  auto& suspension = detail::immortal<Suspension>();
  const std::lock_guard lock{suspension.mutex};
  if (detail::suspended) {
    Footprint parked;
    for (const auto& resource : suspension.parked)
      parked[resource->gpu] += resource->usage().device;
    coordinate_self(options, [&](auto& coordinator) { coordinator.resume(restore, parked); });
    detail::suspended = false;
  }
  detail::safe_point();
  unpark_all(suspension);
}

}  // namespace cupola::checkpoint
