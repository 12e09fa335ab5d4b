// Streams, events and graph launches all come down to one graph of Work, run by driver threads.
#pragma once

#include <cuda.h>

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/execution/order.hpp"

namespace cupola::sim {

struct Context;
struct Work;
class ConditionValues;

enum class Lane {
  kInstant,  ///< Bookkeeping: runs under the driver's lock as soon as its turn comes.
  kDevice,   ///< Runs on any of several threads, without the lock.
  kHost,     ///< User code: runs on its device's one callback thread, without the lock.
};

struct RunScope {
  Context& context;
  CUresult status;              ///< The context's fault, if it has one.
  ConditionValues* conditions;  ///< Null outside a graph.
  Work& work;
};

/// Something that a stream or a graph does. It is immutable, so graphs and launches share it.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual Lane lane() const = 0;
  /// A Refusal thrown from here faults the context.
  virtual void run(const RunScope& scope) const = 0;
  virtual bool runs_after_fault() const { return false; }
};

using WorkPtr = std::shared_ptr<Work>;

/// One run of an operation. Once done, it holds nothing but its times.
struct Work {
  std::shared_ptr<Context> context;
  std::shared_ptr<const Operation> operation;  ///< Null for a mere point in time.
  std::shared_ptr<ConditionValues> conditions;
  bool blocks_legacy_stream = false;
  uint64_t green = 0;              ///< The id of its stream's green context, if it has one.
  std::optional<uint64_t> stream;  ///< Its id; none for a graph's node.
  Clock clock;
  /// Whether it could have waited for other work by its own means, such as a flag.
  bool may_have_waited = true;

  uint64_t sequence = 0;
  bool done = false;
  std::chrono::steady_clock::time_point finished_at;

  // The scheduler's own.
  bool wanted = false;
  bool awaited = false;
  size_t unmet = 0;
  std::vector<Work*> dependents;
  std::vector<std::weak_ptr<Work>> prerequisites;
  std::list<WorkPtr>::iterator position;
};

/// Queues `work` to run after `prerequisites`, of which any may be null or done.
WorkPtr schedule(Work work, std::span<const WorkPtr> prerequisites);

/// Whether `work` is null or done. Asking starts work that CUPOLA_SIM_LAZY has held back.
bool poll(const WorkPtr& work);

/// These release the driver's lock while they wait.
void wait_for(WorkPtr work);
bool wait_for(WorkPtr work, std::chrono::milliseconds limit);
void wait_for_context(const std::shared_ptr<Context>& context);

/// What the legacy stream need not wait for, because it has ended.
const Clock& ended_blocking_work();
/// Orders all later work after what `clock` knows of, since the host may have seen it end.
void let_host_know(const Clock& clock);

/// At exit: starts nothing more, and abandons running kernels. Takes the lock itself.
void stop_scheduler();

}  // namespace cupola::sim
