// NVML's numbered fields. One that the scenario does not give by number comes from a named reading.

#include <algorithm>
#include <cstdio>
#include <span>

#include "nvml/state.hpp"

namespace cupola::sim::nvml {
namespace {

struct FieldSource {
  unsigned id;
  const char* key;
  unsigned place = 0;
};

/// The ids above 250 are in the standard order.
constexpr FieldSource kFieldSources[] = {
    {NVML_FI_DEV_MEMORY_TEMP, "memory_temperature"},
    {NVML_FI_DEV_PCIE_REPLAY_COUNTER, "pcie_replays"},
    {NVML_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS, "pcie_errors", 0},
    {NVML_FI_DEV_PCIE_COUNT_NON_FATAL_ERROR, "pcie_errors", 1},
    {NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR, "pcie_errors", 2},
    {NVML_FI_DEV_POWER_AVERAGE, "power_mw"},
    {NVML_FI_DEV_POWER_INSTANT, "power_mw"},
    {NVML_FI_DEV_REMAPPED_COR, "remapped_rows", 0},
    {NVML_FI_DEV_REMAPPED_UNC, "remapped_rows", 1},
    {NVML_FI_DEV_REMAPPED_PENDING, "remapped_rows", 2},
    {NVML_FI_DEV_REMAPPED_FAILURE, "remapped_rows", 3},
    {301, "inactive_remapped_rows", 0},
    {302, "inactive_remapped_rows", 1},
    {NVML_FI_DEV_RETIRED_SBE, "retired_pages", 0},
    {NVML_FI_DEV_RETIRED_DBE, "retired_pages", 1},
    {NVML_FI_DEV_RETIRED_PENDING, "retired_pages", 2},
    {NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, "recovery_action"},
    {NVML_FI_DEV_PERF_POLICY_POWER, "slowdown_ns", 0},
    {NVML_FI_DEV_PERF_POLICY_SYNC_BOOST, "slowdown_ns", 1},
    {269, "slowdown_ns", 2},
    {270, "slowdown_ns", 3},
    {271, "slowdown_ns", 4},
    {NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, "nvlink_kib", 0},
    {NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, "nvlink_kib", 1},
    {NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, "nvlink_errors", 0},
    {NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, "nvlink_errors", 1},
    {NVML_FI_DEV_NVLINK_ERROR_DL_CRC, "nvlink_errors", 2},
};

constexpr unsigned kFieldIdLimit = 303;

/// Drivers from 575 to before 580.82 have five fields at 251 that the others have at 269.
unsigned standard_id(unsigned id) {
  if (id < 251 || id > 273) return id;
  std::pair release{0, 0};
  std::sscanf(state().scenario.read("nvml_version").text().c_str(), "%*d.%d.%d", &release.first,
              &release.second);
  if (release < std::pair{575, 0} || release >= std::pair{580, 82}) return id;
  return id < 256 ? id + 18 : id - 5;
}

/// The fields of one call, which reads each named reading once however many fields show it.
class FieldReader {
 public:
  explicit FieldReader(const Gpu& gpu) : gpu_(gpu) {}

  ScriptedField find(unsigned id, unsigned scope) {
    const auto& scripted = gpu_.board.fields;
    if (const auto found = scripted.find({id, scope}); found != scripted.end())
      return found->second;
    try {
      const int64_t number = derive(standard_id(id), scope);
      const bool is_wide = std::cmp_greater(number, UINT32_MAX);
      return {.type = is_wide ? NVML_VALUE_TYPE_UNSIGNED_LONG_LONG : NVML_VALUE_TYPE_UNSIGNED_INT,
              .integer = number};
    } catch (const Refusal& refusal) {
      return {refusal.status};
    }
  }

 private:
  const Answer& read(std::string_view key) {
    const Answer*& answer = answers_[key];
    if (answer == nullptr) answer = &gpu_[key];
    return *answer;
  }

  int64_t derive(unsigned id, unsigned scope) {
    if (id == NVML_FI_DEV_NVLINK_LINK_COUNT) return std::ssize(read("nvlinks").items);
    if (id == NVML_FI_DEV_NVLINK_GET_STATE) return read("nvlinks").number(scope);
    require(id < kFieldIdLimit);
    const auto* source = std::ranges::find(kFieldSources, id, &FieldSource::id);
    require(source != std::end(kFieldSources), NVML_ERROR_NOT_SUPPORTED);
    const bool is_power = id == NVML_FI_DEV_POWER_AVERAGE || id == NVML_FI_DEV_POWER_INSTANT;
    require(!is_power || scope == NVML_POWER_SCOPE_GPU, NVML_ERROR_NOT_SUPPORTED);
    return read(source->key).number(source->place);
  }

  const Gpu& gpu_;
  std::map<std::string_view, const Answer*> answers_;
};

void put_field(const ScriptedField& found, nvmlFieldValue_t& field) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  field.timestamp = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  field.latencyUsec = 0;
  field.nvmlReturn = found.status;
  field.valueType = found.type;
  field.value.sllVal = -1;  // A reader of the wrong member must not get away with it.
  switch (found.type) {
    case NVML_VALUE_TYPE_DOUBLE: field.value.dVal = found.real; break;
    case NVML_VALUE_TYPE_UNSIGNED_SHORT: field.value.usVal = found.integer; break;
    case NVML_VALUE_TYPE_UNSIGNED_INT:
    case NVML_VALUE_TYPE_SIGNED_INT: field.value.uiVal = found.integer; break;
    default: field.value.sllVal = found.integer;
  }
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(count > 0);
    FieldReader reader{gpu};
    for (auto& field : std::span(&deref(fields), count)) {
      put_field(reader.find(field.fieldId, field.scopeId), field);
    }
  });
}

nvmlReturn_t nvmlDeviceClearFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(count > 0);
    for (auto& field : std::span(&deref(fields), count)) {
      const auto found = gpu.board.fields.find({field.fieldId, field.scopeId});
      const bool exists = found != gpu.board.fields.end();
      if (exists) found->second = {.type = found->second.type};
      field.nvmlReturn = exists ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    }
  });
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected,
                                       unsigned* uncorrected, unsigned* is_pending,
                                       unsigned* has_failed) {
  return call(__func__, device, [&](const Gpu& gpu) {
    FieldReader reader{gpu};
    unsigned id = NVML_FI_DEV_REMAPPED_COR;
    for (unsigned* place : {corrected, uncorrected, is_pending, has_failed}) {
      const ScriptedField field = reader.find(id++, 0);
      require(field.status == NVML_SUCCESS, field.status);
      deref(place) = field.integer;
    }
  });
}

}  // extern "C"
}  // namespace cupola::sim::nvml
