#include "driver/execution/scheduler.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <new>
#include <optional>
#include <thread>

#include "driver/core/context.hpp"
#include "driver/core/log.hpp"
#include "driver/core/settings.hpp"

namespace cupola::sim {
namespace {

// A kernel may spin until another runs, so threads are added while work is ready and none is free.
constexpr size_t kDeviceThreads = 32;
constexpr std::chrono::seconds kExitGrace{2};

struct Crew {
  std::deque<Work*> ready;
  std::condition_variable wake;
  size_t threads = 0;
  size_t busy = 0;
};

struct Scheduler {
  std::map<std::pair<CUdevice, Lane>, Crew> crews;
  std::condition_variable progress;
  std::vector<Context*> running;  // Of each piece of device work under way.
  uint64_t last_sequence = 0;
  bool stopped = false;
  Clock known_to_host;
  Clock ended;
  Clock ended_blocking;
};

Scheduler& scheduler() { return immortal<Scheduler>(); }

/// Lends the driver's lock, which the caller holds, to a condition variable.
struct HeldLock : std::unique_lock<std::mutex> {
  HeldLock() : unique_lock(driver_mutex(), std::adopt_lock) {}
  ~HeldLock() { release(); }
};

std::optional<Refusal> try_to_run(Work& work, CUresult status) {
  if (!work.operation || (status != CUDA_SUCCESS && !work.operation->runs_after_fault())) return {};
  try {
    work.operation->run({*work.context, status, work.conditions.get(), work});
    return {};
  } catch (const Refusal& fault) {
    return fault;
  } catch (const std::bad_alloc&) {
    return Refusal(CUDA_ERROR_LAUNCH_FAILED, "the host ran out of memory for queued work");
  }
}

/// Marks `work` done, and adds to `ready` what has waited only for it.
void finish(Work& work, std::vector<Work*>& ready) {
  work.done = true;
  work.finished_at = std::chrono::steady_clock::now();
  scheduler().ended.join(work.clock);
  if (work.blocks_legacy_stream) scheduler().ended_blocking.join(work.clock);
  for (Work* dependent : std::exchange(work.dependents, {})) {
    dependent->clock.join(work.clock);
    if (--dependent->unmet == 0) ready.push_back(dependent);
  }
  if (work.awaited) scheduler().progress.notify_all();
  work.operation.reset();
  work.conditions.reset();
  work.prerequisites = {};
  std::exchange(work.context, nullptr)->unfinished.erase(work.position);
}

void start(std::vector<Work*> ready);

void serve(Crew& crew, Lane lane) {
  forbid_calls_on_this_thread();
  Scheduler& state = scheduler();
  std::unique_lock lock(driver_mutex());
  while (true) {
    crew.wake.wait(lock, [&] { return !crew.ready.empty() && !state.stopped; });
    Work& work = *crew.ready.front();
    crew.ready.pop_front();
    Context& context = *work.context;
    const CUresult status = context.status();
    ++crew.busy;
    if (lane == Lane::kDevice) state.running.push_back(&context);

    if (lane == Lane::kHost) let_host_know(work.clock);
    lock.unlock();
    const auto fault = try_to_run(work, status);
    if (fault) log_error(fault->what());
    lock.lock();

    --crew.busy;
    if (lane == Lane::kDevice) state.running.erase(std::ranges::find(state.running, &context));
    if (state.stopped) {
      state.progress.notify_all();
      continue;
    }
    if (fault) context.set_fault(*fault);
    if (work.may_have_waited) work.clock.join(state.ended);
    std::vector<Work*> ready;
    finish(work, ready);
    start(std::move(ready));
  }
}

void hand_to_crew(Work& work, Lane lane) {
  Crew& crew = scheduler().crews[{work.context->device->ordinal, lane}];
  crew.ready.push_back(&work);
  const size_t most_threads = lane == Lane::kDevice ? kDeviceThreads : 1;
  if (crew.ready.size() > crew.threads - crew.busy && crew.threads < most_threads) {
    std::thread(serve, std::ref(crew), lane).detach();
    ++crew.threads;
  }
  crew.wake.notify_one();
}

/// Starts work whose prerequisites are done, and whatever that frees at once.
void start(std::vector<Work*> ready) {
  for (size_t next = 0; next < ready.size(); ++next) {
    Work& work = *ready[next];
    const Lane lane = work.operation ? work.operation->lane() : Lane::kInstant;
    if (lane == Lane::kInstant) {
      if (const auto fault = try_to_run(work, work.context->status())) {
        work.context->set_fault(*fault);
      }
      finish(work, ready);
    } else if (work.wanted) {
      hand_to_crew(work, lane);
    }
  }
}

/// Releases `target` and everything before it, if CUPOLA_SIM_LAZY has held them back.
void want(Work& target) {
  if (target.done || target.wanted) return;
  std::vector<Work*> ready;
  std::vector<Work*> pending{&target};
  while (!pending.empty()) {
    Work& work = *pending.back();
    pending.pop_back();
    if (work.done || std::exchange(work.wanted, true)) continue;
    if (work.unmet == 0) ready.push_back(&work);
    for (const auto& prerequisite : work.prerequisites) {
      if (const auto earlier = prerequisite.lock()) pending.push_back(earlier.get());
    }
  }
  start(std::move(ready));
}

}  // namespace

WorkPtr schedule(Work description, std::span<const WorkPtr> prerequisites) {
  auto work = std::make_shared<Work>(std::move(description));
  work->sequence = ++scheduler().last_sequence;
  work->wanted = !settings().lazy;
  work->clock.join(scheduler().known_to_host);
  if (work->stream) work->clock.latest[*work->stream % Clock::kTimelines] = work->sequence;
  auto& unfinished = work->context->unfinished;
  work->position = unfinished.insert(unfinished.end(), work);
  for (const WorkPtr& prerequisite : prerequisites) {
    if (prerequisite && prerequisite->done) work->clock.join(prerequisite->clock);
    if (!prerequisite || prerequisite->done) continue;
    ++work->unmet;
    prerequisite->dependents.push_back(work.get());
    if (!work->wanted) work->prerequisites.emplace_back(prerequisite);
  }
  if (work->unmet == 0) start({work.get()});
  return work;
}

bool poll(const WorkPtr& work) {
  if (!work) return true;
  want(*work);
  if (work->done) let_host_know(work->clock);
  return work->done;
}

void wait_for(WorkPtr work) {
  if (poll(work)) return;
  work->awaited = true;
  HeldLock lock;
  scheduler().progress.wait(lock, [&] { return work->done; });
  let_host_know(work->clock);
}

bool wait_for(WorkPtr work, std::chrono::milliseconds limit) {
  if (poll(work)) return true;
  work->awaited = true;
  HeldLock lock;
  return scheduler().progress.wait_for(lock, limit, [&] { return work->done; }) && poll(work);
}

void wait_for_context(const std::shared_ptr<Context>& context) {
  const std::vector<WorkPtr> queued(context->unfinished.rbegin(), context->unfinished.rend());
  for (const WorkPtr& work : queued) want(*work);
  for (const WorkPtr& work : queued) wait_for(work);
  let_host_know(scheduler().ended);
}

const Clock& ended_blocking_work() { return scheduler().ended_blocking; }

void let_host_know(const Clock& clock) { scheduler().known_to_host.join(clock); }

void stop_scheduler() {
  Scheduler& state = scheduler();
  std::unique_lock lock(driver_mutex());
  state.stopped = true;
  for (Context* context : state.running) *context->cancel = true;
  state.progress.wait_for(lock, kExitGrace, [&] { return state.running.empty(); });
}

}  // namespace cupola::sim
