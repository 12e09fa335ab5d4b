#include "system/monitoring/monitor.hpp"

#include <algorithm>

#include "core/access.hpp"
#include "core/failure.hpp"
#include "system/monitoring/metrics.hpp"
#include "system/snapshots.hpp"

namespace cupola::detail {

MonitorState::MonitorState(const system::MonitorOptions& options) : options_(options) {
  constexpr std::chrono::hours kLongest{24};
  if (options.timeout.count() <= 0 || options.timeout > kLongest) {
    throw ValueError("a monitor's timeout must be from a millisecond to a day");
  }
  if (options.max_age.count() < 0 || options.max_age > kLongest) {
    throw ValueError("a monitor's max_age must be from 0 to a day");
  }
  const int count = system::Device::count();
  std::vector<int> indices;
  for (int index = 0; index < count && !options.indices; ++index) indices.push_back(index);
  for (const int index : options.indices.value_or(std::vector<int>{})) {
    if (index < 0 || index >= count) static_cast<void>(system::Device{index});  // It says why not.
    if (std::ranges::count(indices, index) == 0) indices.push_back(index);
  }

  using system::Query;
  std::vector<Query> queries = quick_queries();
  queries.insert(queries.end(),
                 {Query::driver_version, Query::pcie_rx_throughput, Query::pcie_tx_throughput});
  if (options.dcgm_names) queries.push_back(Query::is_vgpu_licensed);
  const auto deadline = std::chrono::steady_clock::now() + options.timeout;
  watchers_.reserve(indices.size());
  for (const int index : indices) {
    watchers_.push_back(
        GpuWatcher::start(index, queries, options.gpm || options.dcgm_names, deadline));
  }
  for (const auto& watcher : watchers_) watcher->await();
}

MonitorState::~MonitorState() {
  if (owner_ != getpid()) return;  // The threads were not forked, and keep their references.
  const auto deadline = std::chrono::steady_clock::now() + options_.timeout;
  for (const auto& watcher : watchers_) watcher->stop(deadline);
}

std::shared_ptr<const MonitorState::Round> MonitorState::current() {
  if (owner_ != getpid()) throw StateError("a monitor cannot be used in a forked child");
  const auto asked = std::chrono::steady_clock::now();
  const std::lock_guard lock{mutex_};
  if (last_ && asked - last_time_ < options_.max_age) return last_;

  const auto deadline = std::chrono::steady_clock::now() + options_.timeout;
  for (const auto& watcher : watchers_) watcher->request(deadline);
  auto round = std::make_shared<Round>();
  std::vector<GpuReading> gpus;
  for (const auto& watcher : watchers_) {
    round->health.push_back(judge(gpus.emplace_back(watcher->await())));
  }
  round->metrics = cupola_metrics(gpus, round->health);
  if (options_.dcgm_names) round->metrics += dcgm_metrics(gpus);
  last_time_ = std::chrono::steady_clock::now();
  return last_ = round;
}

}  // namespace cupola::detail

namespace cupola::system {

Monitor::Monitor(const MonitorOptions& options)
    : Handle(std::make_shared<detail::MonitorState>(options)) {}

std::vector<Health> Monitor::health() const { return detail::state_of(*this).current()->health; }

std::string Monitor::metrics() const { return detail::state_of(*this).current()->metrics; }

}  // namespace cupola::system
