// What the simulated NVML answers. docs/monitoring.md describes the file.
#pragma once

#include <nvml.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace cupola::sim::nvml {

inline constexpr int kMigSlots = 7;

/// Thrown to end a call with this status.
struct Refusal {
  nvmlReturn_t status;
};

/// One answer. A single value is a list of one.
struct Answer {
  using Item = std::variant<std::monostate, int64_t, std::string>;

  nvmlReturn_t status = NVML_SUCCESS;
  std::vector<Item> items;

  /// An item that is null or missing is not supported.
  int64_t number(size_t index = 0) const;
  const std::string& text(size_t index = 0) const;
  std::vector<int64_t> numbers() const;
};

/// Gives its answers one for each read, and then keeps to the last.
struct Reading {
  std::vector<Answer> answers;
  size_t next = 0;
  bool is_scripted = false;
};

struct Readings {
  std::map<std::string, Reading, std::less<>> by_key;

  /// Refuses if the answer is an error. A setter changes what it returns.
  Answer& read(std::string_view key);
};

enum class ProcessKind { Compute, Graphics, Mps };

struct ScriptedProcess {
  unsigned pid;
  std::optional<uint64_t> memory;
  std::optional<unsigned> mig_slot;
  ProcessKind kind = ProcessKind::Compute;
};

struct ScriptedField {
  nvmlReturn_t status = NVML_SUCCESS;
  nvmlValueType_t type = NVML_VALUE_TYPE_UNSIGNED_INT;
  double real = 0;
  int64_t integer = 0;
};

struct Board : Readings {
  std::vector<ScriptedProcess> processes;
  /// For each MIG slot, the sevenths of the board that it has; 0 if it is empty.
  std::vector<unsigned> mig_slices;
  /// By field and scope.
  std::map<std::pair<unsigned, unsigned>, ScriptedField> fields;
};

struct ScriptedEvent {
  /// Since registration.
  std::chrono::milliseconds after;
  int board;
  bool is_system;
  uint64_t type;
  uint64_t data;
  std::optional<unsigned> mig_slot;
  /// If not success, the wait fails so instead.
  nvmlReturn_t status;
};

struct Scenario : Readings {
  std::vector<Board> boards;
  /// In order of time.
  std::vector<ScriptedEvent> events;
  /// Functions that always fail.
  std::map<std::string, nvmlReturn_t, std::less<>> failures;
};

/// Throws `std::invalid_argument`, naming the place in the text.
Scenario parse_scenario(std::string_view json, int boards);

/// As in "gpu_is_lost".
const char* status_name(nvmlReturn_t status);

}  // namespace cupola::sim::nvml
