#include <condition_variable>
#include <thread>

#include <cupola/core/text.hpp>
#include <cupola/system/events.hpp>
#include <cupola/system/health.hpp>

#include "commands.hpp"
#include "json.hpp"
#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

struct EventsOptions {
  std::optional<std::string> ids, types;
  std::optional<int> count;
  std::optional<double> seconds;
  bool json = false;
};

struct EventRecord {
  std::string type;
  std::optional<int> gpu;
  std::optional<std::string> uuid, pci_bus_id;
  std::optional<std::uint64_t> xid;
  std::optional<unsigned> gpu_instance_id, compute_instance_id;
  std::optional<std::string> error;
};

void print_record(const EventRecord& record, bool as_json) {
  const auto now = std::chrono::system_clock::now();
  const auto xid = record.xid ? std::optional(system::describe_xid(*record.xid)) : std::nullopt;
  if (as_json) {
    return print_json({{"time", unix_seconds(now)},
                       {"type", record.type},
                       {"gpu", or_null(record.gpu)},
                       {"uuid", or_null(record.uuid)},
                       {"pci_bus_id", or_null(record.pci_bus_id)},
                       {"xid", or_null(record.xid)},
                       {"meaning", xid ? Json(xid->meaning) : Json{}},
                       {"action", xid ? Json(xid->action) : Json{}},
                       {"gpu_instance_id", or_null(record.gpu_instance_id)},
                       {"compute_instance_id", or_null(record.compute_instance_id)},
                       {"error", or_null(record.error)}});
  }
  std::string line = clock_text(now, "%F %T");
  if (record.gpu) line += fmt::format("  GPU {}", *record.gpu);
  if (record.pci_bus_id) line += "  " + *record.pci_bus_id;
  line += "  " + record.type;
  if (record.xid) line += fmt::format("  Xid {}", *record.xid);
  if (record.gpu_instance_id) line += fmt::format("  GPU instance {}", *record.gpu_instance_id);
  if (xid) line += fmt::format(": {}. {}", xid->meaning, xid->action);
  if (record.error) line += "  " + *record.error;
  fmt::print("{}\n", printable(line));
}

/// Follows each event set on a thread of its own, so that a lost GPU silences no other.
class EventLog {
 public:
  explicit EventLog(const EventsOptions& options) : left_(options.count), as_json_(options.json) {}

  template <class Event, class Describe>
  void follow(const system::EventSet<Event>& events, const EventRecord& source, Describe describe) {
    const std::lock_guard lock{mutex_};
    ++sources_;
    threads_.emplace_back([=, this](const std::stop_token& stop) {
      try {
        while (const auto event = events.wait({}, stop)) print(describe(*event, source));
      } catch (const Error& error) {
        report(source, error);
      }
      const std::lock_guard ending{mutex_};
      --sources_;
      changed_.notify_all();
    });
  }

  void report(EventRecord source, const Error& error) {
    source.type = "error";
    source.error = error.what();
    print(source);
  }

  /// Until the time or the count is up, or no source is left.
  int run(std::optional<std::chrono::nanoseconds> duration) {
    std::unique_lock lock{mutex_};
    const auto is_over = [&] { return left_ == 0 || sources_ == 0; };
    if (duration) {
      changed_.wait_for(lock, *duration, is_over);
    } else {
      changed_.wait(lock, is_over);
    }
    lock.unlock();
    for (std::jthread& thread : threads_) thread.request_stop();
    threads_.clear();
    return status_;
  }

 private:
  void print(const EventRecord& record) {
    const std::lock_guard lock{mutex_};
    if (left_ == 0) return;
    if (left_) --*left_;
    if (record.error) status_ = kExitGpuLost;
    try {
      print_record(record, as_json_);
      flush_output();
    } catch (const std::exception& error) {
      fmt::print(stderr, "cupola: {}\n", error.what());
      status_ = kExitFailure;
      left_ = 0;
    }
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<int> left_;
  bool as_json_;
  int sources_ = 0;
  int status_ = 0;
  std::vector<std::jthread> threads_;
};

EventRecord describe_device_event(const system::DeviceEvent& event, EventRecord record) {
  record.type = name_of(event.type);
  if (event.type == system::EventType::XidCriticalError) {
    record.xid = event.data;
    record.gpu_instance_id = event.gpu_instance_id;
    record.compute_instance_id = event.compute_instance_id;
  }
  return record;
}

EventRecord describe_system_event(const system::SystemEvent& event, const EventRecord& /*source*/) {
  return {.type = std::string{name_of(event.type)}, .pci_bus_id = event.pci_bus_id()};
}

/// Takes the members of `Enum` out of `names`. With no names at all, gives every member.
template <class Enum>
system::Flags<Enum> take_types(std::optional<std::vector<std::string>>& names) {
  system::Flags<Enum> types;
  for (const auto& [name, bit] : system::enumerators<Enum>()) {
    if (!names || std::erase(*names, name) > 0) types.bits |= bit;
  }
  return types;
}

/// These are no errors, and some come many times a second.
const system::Flags<system::EventType> kRoutineEvents{
    system::EventType::Clock, system::EventType::Pstate, system::EventType::PowerSourceChange,
    system::EventType::MigConfigChange};

int show_events(const EventsOptions& options) {
  auto names = options.types ? std::optional(system::split_list(*options.types)) : std::nullopt;
  if (options.types == "all") names.reset();
  auto device_types = take_types<system::EventType>(names);
  if (!options.types) device_types.bits &= ~kRoutineEvents.bits;
  const auto system_types = take_types<system::SystemEventType>(names);
  if (names && !names->empty()) {
    throw ValueError(fmt::format("'{}' is not a type of event; `cupola events --help` lists them",
                                 printable(names->front())));
  }
  if (options.count && *options.count < 1) throw ValueError("--count must be 1 or more");
  std::optional<std::chrono::nanoseconds> duration;
  if (options.seconds) duration = to_duration(*options.seconds, "--duration");

  using system::Query;
  const auto gpus =
      system::snapshot({{{Query::uuid, Query::pci_bus_id}}, chosen_gpus(options.ids), false});
  EventLog log{options};
  bool has_source = false;
  const auto subscribe = [&](const EventRecord& source, const std::function<void()>& follow) {
    try {
      follow();
      has_source = true;
    } catch (const system::NvmlError& error) {
      const bool is_lack =
          error.status() == system::Status::NotSupported || error.is_denial() || !source.gpu;
      if (!is_lack) {
        has_source = true;
        return log.report(source, error);
      }
      fmt::print(stderr, "cupola: no events from {}: {}\n",
                 source.gpu ? fmt::format("GPU {}", *source.gpu) : "the driver itself",
                 error.what());
    }
  };
  for (const system::DeviceSnapshot& gpu : gpus.devices) {
    if (device_types.bits == 0) break;
    const EventRecord source{.gpu = gpu.index, .uuid = gpu.uuid, .pci_bus_id = gpu.pci_bus_id};
    subscribe(source, [&] {
      log.follow(register_events(system::Device{*gpu.index}, device_types), source,
                 describe_device_event);
    });
  }
  // These are of the whole machine, so choosing GPUs leaves them out unless they are named.
  if (system_types.bits != 0 && (options.types || !options.ids)) {
    subscribe({},
              [&] { log.follow(register_system_events(system_types), {}, describe_system_event); });
  }
  return has_source ? log.run(duration) : kExitFailure;
}

std::string event_type_list() {
  std::string text = "Types:";
  for (const char* enumeration : {"EventType", "SystemEventType"}) {
    for (const auto& [name, bit] : system::enumerators(enumeration)) {
      if (bit != 0) text += "\n  " + name;
    }
  }
  return text;
}

}  // namespace

void add_events(const Command& cupola) {
  const auto options = std::make_shared<EventsOptions>();
  cupola.subcommand("events", "Print Xid errors and other events as they happen")
      .option("-i,--id", options->ids, kIdHelp)
      .option("--type", options->types,
              "These types, with commas between, or all; by default, the errors")
      .flag("--json", options->json, "Print a JSON record for each")
      .option("--count", options->count, "Stop after this many")
      .option("--duration", options->seconds, "Stop after this many seconds")
      .footer(event_type_list())
      .run(options, show_events);
}

}  // namespace cupola::cli
