#include <cupola/system/snapshot.hpp>

#include "system/processes.hpp"
#include "system/reader.hpp"
#include "system/snapshots.hpp"

namespace cupola::detail {
namespace {

void read_query(system::DeviceSnapshot& entry, Reader& reader, system::Query query) {
  switch (query) {
#define X(name, ...) \
  case system::Query::name: entry.name = reader.read_##name(); break;
#include <cupola/system/queries.def>
#undef X
  }
}

bool is_of_the_machine(system::Query query) {
  using enum system::Query;
  return query == timestamp || query == driver_version || query == gpu_count;
}

}  // namespace

void read_queries(system::DeviceSnapshot& entry, system::Device device,
                  std::span<const system::Query> wanted) {
  Reader reader{device};
  for (const system::Query query : wanted) {
    if (const auto status = failure_of([&] { read_query(entry, reader, query); })) {
      entry.failures[query] = *status;
    }
  }
}

system::DeviceSnapshot read_gpu(int index, std::span<const system::Query> wanted,
                                bool with_processes) {
  system::DeviceSnapshot entry;
  try {
    const system::Device device{index};
    read_queries(entry, device, wanted);
    if (with_processes) failure_of([&] { entry.processes = named_processes(device); });
  } catch (const system::InvalidArgumentError&) {
    throw;  // There is no such index, which is the caller's mistake.
  } catch (const system::NvmlError& error) {
    entry.error = error;
    for (const system::Query& query : wanted) {
      if (is_of_the_machine(query)) read_queries(entry, system::Device::borrow({}), {&query, 1});
    }
  }
  entry.index = index;
  return entry;
}

std::vector<system::Query> quick_queries() {
  std::vector<system::Query> quick;
  for (const system::QueryInfo& info : system::queries()) {
    if (info.cost == system::Cost::Quick) quick.push_back(info.query);
  }
  return quick;
}

}  // namespace cupola::detail

namespace cupola::system {
namespace {

template <class T>
Reading to_reading(const std::optional<T>& value) {
  if (!value) return {};
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::string>) {
    return *value;
  } else {
    return static_cast<std::int64_t>(*value);
  }
}

}  // namespace

Reading DeviceSnapshot::operator[](Query query) const {
  switch (query) {
#define X(name, ...) \
  case Query::name: return to_reading(name);
#include <cupola/system/queries.def>
#undef X
  }
  return {};
}

Snapshot snapshot(const SnapshotOptions& options) {
  const std::vector<Query> wanted = options.queries.value_or(detail::quick_queries());
  const int count = Device::count();
  Snapshot result{.time = std::chrono::system_clock::now()};
  const auto add = [&](int index) {
    result.devices.push_back(detail::read_gpu(index, wanted, options.processes));
  };
  if (options.indices) {
    for (const int index : *options.indices) add(index);
  } else {
    for (int index = 0; index < count; ++index) add(index);
  }
  return result;
}

}  // namespace cupola::system
