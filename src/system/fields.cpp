#include <cupola/system/device.hpp>

#include <algorithm>
#include <sstream>

#include <cupola/system/driver.hpp>

#include "api/nvml.hpp"
#include "core/failure.hpp"

namespace cupola::system {
namespace {

std::vector<nvmlFieldValue_t> field_requests(std::span<const FieldKey> keys) {
  std::vector<nvmlFieldValue_t> requests;
  requests.reserve(keys.size());
  for (const FieldKey key : keys) {
    // Some platforms report success and leave a field as it was, which must not read as 0.
    requests.push_back({.fieldId = key.field_id,
                        .scopeId = key.scope_id,
                        .valueType = NVML_VALUE_TYPE_COUNT,
                        .nvmlReturn = NVML_ERROR_NOT_SUPPORTED});
  }
  return requests;
}

std::optional<FieldValue::Number> field_number(const nvmlFieldValue_t& field) {
  switch (field.valueType) {
    case NVML_VALUE_TYPE_DOUBLE: return field.value.dVal;
    case NVML_VALUE_TYPE_UNSIGNED_SHORT: return std::uint64_t{field.value.usVal};
    case NVML_VALUE_TYPE_UNSIGNED_INT: return std::uint64_t{field.value.uiVal};
    case NVML_VALUE_TYPE_UNSIGNED_LONG: return std::uint64_t{field.value.ulVal};
    case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG: return std::uint64_t{field.value.ullVal};
    case NVML_VALUE_TYPE_SIGNED_INT: return std::int64_t{field.value.siVal};
    case NVML_VALUE_TYPE_SIGNED_LONG_LONG: return std::int64_t{field.value.sllVal};
    default: return std::nullopt;
  }
}

bool has_rotated_field_ids() {
  std::istringstream version{nvml_version()};  // As in "13.580.65.06".
  int cuda = 0;
  std::pair release{0, 0};
  char dot = 0;
  version >> cuda >> dot >> release.first >> dot >> release.second;
  return release >= std::pair{575, 0} && release < std::pair{580, 82};
}

}  // namespace

std::vector<FieldValue> Device::field_values(std::span<const FieldKey> keys) const {
  if (keys.empty()) return {};  // NVML refuses an empty list.
  auto fields = field_requests(keys);
  const bool is_supported = detail::nvml().nvmlDeviceGetFieldValues.ask(
      handle_, static_cast<int>(fields.size()), fields.data());

  std::vector<FieldValue> values;
  values.reserve(fields.size());
  for (const nvmlFieldValue_t& field : fields) {
    const auto number = field_number(field);
    const bool is_unfilled = !is_supported || (field.nvmlReturn == NVML_SUCCESS && !number);
    values.push_back({field.fieldId, field.scopeId, std::chrono::microseconds{field.timestamp},
                      std::chrono::microseconds{field.latencyUsec},
                      is_unfilled ? NVML_ERROR_NOT_SUPPORTED : field.nvmlReturn,
                      number.value_or(FieldValue::Number{})});
  }
  return values;
}

void Device::clear_field_values(std::span<const FieldKey> keys) const {
  if (keys.empty()) return;
  auto fields = field_requests(keys);
  detail::nvml().nvmlDeviceClearFieldValues(handle_, static_cast<int>(fields.size()),
                                            fields.data());
}

std::optional<FieldValue::Number> FieldValue::value() const {
  if (status == NVML_SUCCESS) return number;
  if (status == NVML_ERROR_NOT_SUPPORTED) return std::nullopt;
  detail::throw_nvml_error(static_cast<nvmlReturn_t>(status), "nvmlDeviceGetFieldValues",
                           fmt::format("field {}", field_id));
}

std::span<const Enumerator> standard_field_ids() {
  static constexpr std::pair<const char*, int> kIds[] = {
#define X(name, id) {#name, id},
#include "system/later_field_ids.def"
#undef X
#define X(name) {#name, NVML_FI_##name},
#include <nvml_field_ids.def>
#undef X
  };
  static const auto& ids = *[] {
    auto* named = new std::vector<Enumerator>;
    for (const auto& [name, id] : kIds) {
      if (std::ranges::count(*named, name, &Enumerator::name) == 0) named->push_back({name, id});
    }
    std::ranges::stable_sort(*named, {}, &Enumerator::value);
    return named;
  }();
  return ids;
}

unsigned installed_field_id(unsigned standard_id) {
  constexpr unsigned kFirst = 251;
  constexpr unsigned kCount = 23;
  constexpr unsigned kMovedToFront = 5;
  if (standard_id < kFirst || standard_id >= kFirst + kCount || !has_rotated_field_ids()) {
    return standard_id;
  }
  return kFirst + (standard_id - kFirst + kMovedToFront) % kCount;
}

std::span<const Enumerator> field_ids() {
  if (!has_rotated_field_ids()) return standard_field_ids();
  static const auto& ids = *[] {
    const auto standard = standard_field_ids();
    auto* renumbered = new std::vector(standard.begin(), standard.end());
    for (Enumerator& field : *renumbered) field.value = installed_field_id(field.value);
    return renumbered;
  }();
  return ids;
}

}  // namespace cupola::system
