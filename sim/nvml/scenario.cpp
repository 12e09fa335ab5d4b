#include "nvml/scenario.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "machine/machine.hpp"
#include "nvml/defaults.hpp"

namespace cupola::sim::nvml {
namespace {

using Json = nlohmann::json;

// Each list is in the order of NVML's numbers, or of its bits.
constexpr std::array kStatusNames{"success",
                                  "uninitialized",
                                  "invalid_argument",
                                  "not_supported",
                                  "no_permission",
                                  "already_initialized",
                                  "not_found",
                                  "insufficient_size",
                                  "insufficient_power",
                                  "driver_not_loaded",
                                  "timeout",
                                  "irq_issue",
                                  "library_not_found",
                                  "function_not_found",
                                  "corrupted_inforom",
                                  "gpu_is_lost",
                                  "reset_required",
                                  "operating_system",
                                  "lib_rm_version_mismatch",
                                  "in_use",
                                  "memory",
                                  "no_data",
                                  "vgpu_ecc_not_supported",
                                  "insufficient_resources",
                                  "freq_not_supported",
                                  "argument_version_mismatch",
                                  "deprecated",
                                  "not_ready",
                                  "gpu_not_found",
                                  "invalid_state",
                                  "reset_type_not_supported"};
constexpr std::array kEventNames{"single_bit_ecc_error",
                                 "double_bit_ecc_error",
                                 "pstate",
                                 "xid_critical_error",
                                 "clock",
                                 "",
                                 "",
                                 "power_source_change",
                                 "mig_config_change",
                                 "single_bit_ecc_error_storm",
                                 "dram_retirement_event",
                                 "dram_retirement_failure",
                                 "non_fatal_poison_error",
                                 "fatal_poison_error",
                                 "gpu_unavailable_error",
                                 "gpu_recovery_action"};
constexpr std::array kValueTypeNames{
    "double",    "unsigned_int", "unsigned_long", "unsigned_long_long",
    "long_long", "int",          "unsigned_short"};

constexpr int kDeepestNesting = 8;
constexpr int64_t kLongestDelayMs = int64_t{1} << 32;
constexpr int64_t kMostBytes = int64_t{1} << 48;

/// A value, and its place in the file.
struct Node {
  const Json& json;
  std::string path;

  [[noreturn]] void expected(std::string_view what) const {
    throw std::invalid_argument(fmt::format("{}: expected {}", path.empty() ? "/" : path, what));
  }

  bool has(const char* key) const { return json.contains(key); }

  Node operator[](const std::string& key) const {
    if (!json.contains(key)) expected(fmt::format("an object with '{}'", key));
    return {json.at(key), path + '/' + key};
  }

  std::vector<std::string> keys() const {
    if (!json.is_object()) expected("an object");
    std::vector<std::string> names;
    for (const auto& item : json.items()) names.push_back(item.key());
    return names;
  }

  void allow_only(std::initializer_list<std::string_view> known) const {
    for (const std::string& key : keys()) {
      if (std::ranges::count(known, key) == 0) (*this)[key].expected("no such key");
    }
  }

  std::vector<Node> list(size_t most = SIZE_MAX) const {
    if (!json.is_array()) expected("a list");
    if (json.size() > most) expected(fmt::format("at most {} entries", most));
    std::vector<Node> nodes;
    for (const Json& item : json) nodes.push_back({item, fmt::format("{}/{}", path, nodes.size())});
    return nodes;
  }

  int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const {
    if (!json.is_number_integer()) expected("a whole number");
    const auto value = json.get<int64_t>();
    if (value < least || value > most) expected(fmt::format("a number from {} to {}", least, most));
    return value;
  }

  size_t choice(std::span<const char* const> names, std::string_view what) const {
    const auto found = std::ranges::find_if(
        names, [&](const char* name) { return *name != '\0' && json == name; });
    if (found == names.end()) expected(what);
    return found - names.begin();
  }

  nvmlReturn_t status() const {
    if (json == "unknown") return NVML_ERROR_UNKNOWN;
    return static_cast<nvmlReturn_t>(
        1 + choice(std::span{kStatusNames}.subspan(1), "an error such as \"gpu_is_lost\""));
  }

  std::optional<unsigned> mig_slot() const {
    if (!has("mig")) return std::nullopt;
    return (*this)["mig"].integer(0, kMigSlots - 1);
  }
};

Answer::Item parse_item(const Node& node, const Json& model) {
  if (node.json.is_null()) return {};
  if (model.is_string()) {
    if (!node.json.is_string()) node.expected("a string");
    return node.json.get<std::string>();
  }
  if (!model.is_boolean()) return node.integer();
  if (!node.json.is_boolean()) node.expected("true or false");
  return int64_t{node.json.get<bool>()};
}

Answer parse_answer(const Node& node, const Json& model) {
  if (node.json.is_null()) return {NVML_ERROR_NOT_SUPPORTED};
  if (node.json.is_object()) {
    node.allow_only({"error"});
    return {node["error"].status()};
  }
  if (!model.is_array()) return {NVML_SUCCESS, {parse_item(node, model)}};
  Answer answer;
  for (const Node& item : node.list()) {
    answer.items.push_back(parse_item(item, model.empty() ? Json(0) : model.front()));
  }
  return answer;
}

Reading parse_reading(const Node& node, const Json& model) {
  if (!node.has("sequence")) return {{parse_answer(node, model)}};
  node.allow_only({"sequence"});
  Reading reading;
  for (const Node& step : node["sequence"].list()) {
    reading.answers.push_back(parse_answer(step, model));
  }
  if (reading.answers.empty()) node["sequence"].expected("at least one value");
  return reading;
}

void set_defaults(Readings& readings, const Json& defaults) {
  for (const auto& item : defaults.items()) {
    readings.by_key[item.key()] = parse_reading({item.value(), item.key()}, item.value());
  }
}

void script(Readings& readings, const Json& defaults, const Node& parent, const std::string& key) {
  if (!defaults.contains(key)) parent[key].expected("no such key");
  Reading& reading = readings.by_key[key] = parse_reading(parent[key], defaults.at(key));
  reading.is_scripted = true;
}

ScriptedProcess parse_process(const Node& node) {
  node.allow_only({"pid", "memory", "mig", "type"});
  ScriptedProcess process{static_cast<unsigned>(node["pid"].integer(0, UINT32_MAX))};
  if (node.has("memory")) process.memory = node["memory"].integer(0, kMostBytes);
  process.mig_slot = node.mig_slot();
  if (node.has("type")) {
    process.kind = static_cast<ProcessKind>(node["type"].choice(
        std::array{"compute", "graphics", "mps"}, R"("compute", "graphics" or "mps")"));
  }
  return process;
}

void parse_field(Board& board, const Node& node) {
  node.allow_only({"id", "scope", "type", "value", "error"});
  ScriptedField field;
  if (node.has("type")) {
    field.type = static_cast<nvmlValueType_t>(
        node["type"].choice(kValueTypeNames, "a type such as \"unsigned_int\""));
  }
  if (node.has("error")) {
    field.status = node["error"].status();
  } else if (field.type != NVML_VALUE_TYPE_DOUBLE) {
    field.integer = node["value"].integer();
  } else {
    if (!node["value"].json.is_number()) node["value"].expected("a number");
    field.real = node["value"].json.get<double>();
  }
  const auto scope = node.has("scope") ? node["scope"].integer(0, UINT32_MAX) : 0;
  board.fields[{node["id"].integer(0, UINT32_MAX), scope}] = field;
}

void parse_board(Board& board, const Json& defaults, const Node& node) {
  for (const std::string& key : node.keys()) {
    if (key == "processes") {
      for (const Node& process : node[key].list())
        board.processes.push_back(parse_process(process));
    } else if (key == "fields") {
      for (const Node& field : node[key].list()) parse_field(board, field);
    } else if (key == "mig_slices") {
      for (const Node& slot : node[key].list(kMigSlots)) {
        board.mig_slices.push_back(slot.integer(0, kMigSlots));
      }
      if (!node.has("mig_mode")) board.read("mig_mode").items = {1, 1};
    } else {
      script(board, defaults, node, key);
    }
  }
}

ScriptedEvent parse_event(const Node& node, int boards) {
  node.allow_only({"after_ms", "device", "type", "data", "mig", "error"});
  const Node type = node["type"];
  const bool is_system = type.json == "bind" || type.json == "unbind";
  const size_t bit = is_system
                         ? size_t{type.json == "bind"}
                         : type.choice(kEventNames, "an event such as \"xid_critical_error\"");
  const Json zero = 0;
  const auto number = [&](const char* key, int64_t most) {
    return (node.has(key) ? node[key] : Node{zero, node.path + '/' + key}).integer(0, most);
  };
  return {std::chrono::milliseconds{number("after_ms", kLongestDelayMs)},
          static_cast<int>(number("device", boards - 1)),
          is_system,
          uint64_t{1} << bit,
          static_cast<uint64_t>(number("data", INT64_MAX)),
          node.mig_slot(),
          node.has("error") ? node["error"].status() : NVML_SUCCESS};
}

/// The parser's own hook for this takes quadratic time over a list of objects.
void require_shallow(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char next = text[at];
    if (next == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      at += next == '\\';
    } else if (next == ']' || next == '}') {
      --depth;
    } else if ((next == '[' || next == '{') && ++depth > kDeepestNesting) {
      throw std::invalid_argument("it is nested too deeply");
    }
  }
}

Json parse_json(std::string_view text) {
  require_shallow(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw std::invalid_argument(fmt::format("it is not JSON: {}", error.what()));
  }
}

Board default_board(const Json& defaults, int index) {
  Board board;
  set_defaults(board, defaults);
  board.read("name").items = {kBoardName};
  board.read("uuid").items = {board_uuid_text(index)};
  board.read("serial").items = {fmt::format("{:013}", index + 1)};
  for (const char* key : kUnsupportedByDefault) board.read(key).status = NVML_ERROR_NOT_SUPPORTED;
  return board;
}

template <class T>
const T& item_at(const Answer& answer, size_t index) {
  const T* item = index < answer.items.size() ? std::get_if<T>(&answer.items[index]) : nullptr;
  if (item == nullptr) throw Refusal{NVML_ERROR_NOT_SUPPORTED};
  return *item;
}

}  // namespace

int64_t Answer::number(size_t index) const { return item_at<int64_t>(*this, index); }
const std::string& Answer::text(size_t index) const { return item_at<std::string>(*this, index); }

std::vector<int64_t> Answer::numbers() const {
  std::vector<int64_t> all(items.size());
  for (size_t index = 0; index < all.size(); ++index) all[index] = number(index);
  return all;
}

Answer& Readings::read(std::string_view key) {
  Reading& reading = by_key.find(key)->second;
  Answer& answer = reading.answers[reading.next];
  if (reading.next + 1 < reading.answers.size()) ++reading.next;
  if (answer.status != NVML_SUCCESS) throw Refusal{answer.status};
  return answer;
}

Scenario parse_scenario(std::string_view json, int boards) {
  const std::string driver = release().driver;
  const std::string nvml_prefix = std::to_string(release().cuda / 1000) + '.';
  Json system_defaults = parse_json(kSystemDefaults);
  system_defaults["driver_version"] = driver;
  system_defaults["nvml_version"] = nvml_prefix + driver;
  system_defaults["driver_branch"] = 'r' + driver.substr(0, 3) + "_00";
  system_defaults["cuda_version"] = static_cast<unsigned>(release().cuda);
  const Json board_defaults = parse_json(kBoardDefaults);
  Scenario scenario;
  set_defaults(scenario, system_defaults);
  for (int index = 0; index < boards; ++index) {
    scenario.boards.push_back(default_board(board_defaults, index));
  }

  const Json document = parse_json(json);
  const Node root{document, ""};
  for (const std::string& key : root.keys()) {
    const Node node = root[key];
    if (key == "devices") {
      auto board = scenario.boards.begin();
      for (const Node& entry : node.list(boards)) parse_board(*board++, board_defaults, entry);
    } else if (key == "events") {
      for (const Node& event : node.list()) scenario.events.push_back(parse_event(event, boards));
    } else if (key == "fail") {
      for (const std::string& name : node.keys()) scenario.failures[name] = node[name].status();
    } else {
      script(scenario, system_defaults, root, key);
    }
  }
  // NVML is always of the driver's own release.
  if (root.has("driver_version") && !root.has("nvml_version") &&
      document["driver_version"].is_string()) {
    scenario.read("nvml_version").items = {nvml_prefix +
                                           document["driver_version"].get<std::string>()};
  }
  std::ranges::stable_sort(scenario.events, {}, &ScriptedEvent::after);
  return scenario;
}

const char* status_name(nvmlReturn_t status) {
  return static_cast<size_t>(status) < kStatusNames.size() ? kStatusNames[status] : "unknown";
}

}  // namespace cupola::sim::nvml
