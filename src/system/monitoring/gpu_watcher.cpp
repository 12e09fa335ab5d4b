#include "system/monitoring/gpu_watcher.hpp"

#include <fmt/core.h>

#include "core/workers.hpp"
#include "system/snapshots.hpp"

namespace cupola::detail {

std::shared_ptr<GpuWatcher> GpuWatcher::start(int index, std::vector<system::Query> queries,
                                              bool with_gpm, Time deadline) {
  auto watcher = std::make_shared<GpuWatcher>(index, std::move(queries), with_gpm);
  watcher->deadline_ = deadline;
  start_background_thread("cupola-monitor", [watcher] { watcher->run(); });
  return watcher;
}

GpuWatcher::GpuWatcher(int index, std::vector<system::Query> queries, bool with_gpm)
    : index_(index), queries_(std::move(queries)), with_gpm_(with_gpm) {
  remembered_.index = index;
}

void GpuWatcher::request(Time deadline) {
  const std::lock_guard lock{mutex_};
  if (is_busy_) return;
  is_busy_ = true;
  deadline_ = deadline;
  changed_.notify_all();
}

GpuReading GpuWatcher::await() {
  std::unique_lock lock{mutex_};
  if (changed_.wait_until(lock, deadline_, [&] { return !is_busy_; })) return latest_;
  return unreadable(
      system::NvmlError{fmt::format("GPU {} did not answer in time: a call of NVML hangs", index_),
                        {ErrorDomain::Nvml, NVML_ERROR_TIMEOUT}});
}

void GpuWatcher::stop(Time deadline) {
  std::unique_lock lock{mutex_};
  is_stopping_ = true;
  changed_.notify_all();
  changed_.wait_until(lock, is_busy_ ? deadline_ : deadline, [&] { return has_stopped_; });
}

void GpuWatcher::run() {
  // The first round only starts the watch for Xids.
  for (bool is_first = true;; is_first = false) {
    GpuReading reading;
    try {
      watch_xids();
      if (!is_first) reading = read();
    } catch (const system::NvmlError& error) {
      reading.error = error;
    } catch (const std::exception& error) {
      reading.error = system::NvmlError{error.what(), {ErrorDomain::Nvml, NVML_ERROR_UNKNOWN}};
    }
    std::unique_lock lock{mutex_};
    reading.xids = remembered_.xids;
    latest_ = reading.error ? unreadable(*reading.error) : std::move(reading);
    is_busy_ = false;
    changed_.notify_all();
    changed_.wait(lock, [&] { return is_busy_ || is_stopping_; });
    if (is_stopping_) break;
  }
  events_.reset();
  samplers_.clear();
  const std::lock_guard lock{mutex_};
  has_stopped_ = true;
  changed_.notify_all();
}

GpuReading GpuWatcher::unreadable(const system::NvmlError& error) const {
  GpuReading reading = remembered_;
  reading.error = error;
  return reading;
}

// Events are taken before the GPU is touched, so that a lost GPU's last Xid still counts.
void GpuWatcher::watch_xids() {
  if (!events_) {
    const system::Device gpu{index_};
    std::optional<std::string> uuid;
    failure_of([&] { uuid = gpu.uuid(); });
    {
      const std::lock_guard lock{mutex_};
      if (uuid) remembered_.uuid = uuid;
    }
    failure_of([&] { events_ = register_events(gpu, {system::EventType::XidCriticalError}); });
    const std::lock_guard lock{mutex_};
    if (events_) remembered_.xids.emplace();
    return;
  }
  constexpr int kMostAtOnce = 10'000;  // A storm of errors must not hold up the reading.
  try {
    for (int taken = 0; taken < kMostAtOnce; ++taken) {
      const auto event = events_->wait(std::chrono::milliseconds{0});
      if (!event) break;
      const std::lock_guard lock{mutex_};
      XidRecord& record = (*remembered_.xids)[event->data];
      record = {record.count + 1, std::chrono::steady_clock::now()};
    }
  } catch (const system::NvmlError& error) {
    if (error.status() == system::Status::GpuIsLost) throw;
  }
}

GpuReading GpuWatcher::read() {
  GpuReading reading{read_gpu(index_, queries_, true)};
  if (reading.error) return reading;
  const system::Device gpu{index_};
  failure_of([&] { read_nvlinks(gpu, reading); });
  failure_of([&] { read_mig_devices(gpu, reading); });
  if (with_gpm_) failure_of([&] { read_activity(gpu, reading); });
  const std::lock_guard lock{mutex_};
  if (!reading.uuid) reading.uuid = remembered_.uuid;
  remembered_.uuid = reading.uuid;
  remembered_.name = reading.name;
  remembered_.pci_bus_id = reading.pci_bus_id;
  remembered_.minor_number = reading.minor_number;
  remembered_.driver_version = reading.driver_version;
  return reading;
}

void GpuWatcher::read_nvlinks(system::Device gpu, GpuReading& reading) {
  reading.nvlinks = gpu.nvlink_status();
  std::uint64_t bytes = 0;
  for (const system::NvlinkStatus& link : reading.nvlinks) {
    bytes += link.sent_bytes.value_or(0) + link.received_bytes.value_or(0);
  }
  const Time now = std::chrono::steady_clock::now();
  const auto before = std::exchange(nvlink_bytes_, std::pair{now, bytes});
  if (before && bytes >= before->second) {
    const std::chrono::duration<double> elapsed = now - before->first;
    reading.nvlink_rate = static_cast<double>(bytes - before->second) / elapsed.count();
  }
}

void GpuWatcher::read_mig_devices(system::Device gpu, GpuReading& reading) {
  if (reading.is_mig_enabled != true) return;
  for (const system::Device device : gpu.mig_devices()) {
    failure_of([&] {
      const std::string name = device.name().value_or("");  // As in "NVIDIA H100 MIG 3g.40gb".
      MigReading mig{device.uuid(), name.substr(name.rfind(' ') + 1),
                     device.gpu_instance_id().value_or(0),
                     device.compute_instance_id().value_or(0)};
      failure_of([&] { mig.memory = device.memory_info(); });
      reading.mig_devices.push_back(std::move(mig));
    });
  }
}

void GpuWatcher::read_activity(system::Device gpu, GpuReading& reading) {
  std::map<std::optional<unsigned>, GpmFigures> figures;
  for (const MigReading& mig : reading.mig_devices) figures[mig.gpu_instance_id];
  if (figures.empty()) figures[std::nullopt];
  std::erase_if(samplers_, [&](const auto& each) { return !figures.contains(each.first); });
  // All take their first sample before any is read, so that they wait together.
  for (const auto& each : figures) samplers_.try_emplace(each.first, gpu, each.first);
  for (auto& [instance, found] : figures) found = samplers_.at(instance).read();
  for (MigReading& mig : reading.mig_devices) mig.activity = figures[mig.gpu_instance_id];
  reading.activity = figures[std::nullopt];
}

}  // namespace cupola::detail
