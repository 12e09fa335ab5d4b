#include "code/attributes.hpp"

#include "core/failure.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

std::string_view first_different_attribute(const LaunchConfig& a, const LaunchConfig& b) {
  std::string_view name;
  for_each_attribute(
      [&](const LaunchAttribute& attribute, const auto& first, const auto& second) {
        if (name.empty() && first != second) name = attribute.name;
      },
      a, b);
  return name;
}

CUlaunchAttributeValue to_native(const Dim3& size) {
  CUlaunchAttributeValue native{};
  native.clusterDim = {size.x, size.y, size.z};
  return native;
}

CUlaunchAttributeValue to_native(const MemSyncDomainMap& map) {
  CUlaunchAttributeValue native{};
  native.memSyncDomainMap = {map.default_domain, map.remote_domain};
  return native;
}

CUlaunchAttributeValue to_native(const AccessPolicyWindow& window) {
  if (const SymbolPointer& input = input_of(window.memory)) {
    fail<ValueError>("an access policy window cannot be {}: pass a Buffer", input->describe());
  }
  CUlaunchAttributeValue native{};
  native.accessPolicyWindow = {
      reinterpret_cast<void*>(window.memory.handle()), window.memory.size(), window.hit_ratio,
      static_cast<CUaccessProperty>(window.hit), static_cast<CUaccessProperty>(window.miss)};
  return native;
}

CUlaunchAttributeValue to_native(const Event& event) {
  if (event.options().timing_enabled || event.options().ipc_enabled) {
    throw ValueError("an event that a launch records can have neither timing nor IPC");
  }
  CUlaunchAttributeValue native{};
  native.launchCompletionEvent.event = event.handle();
  return native;
}

CUlaunchAttributeValue to_native(const ProgrammaticEvent& trigger) {
  CUlaunchAttributeValue native{};
  native.programmaticEvent = {to_native(trigger.event).launchCompletionEvent.event, 0,
                              trigger.at_block_start};
  return native;
}

void from_native(const CUlaunchAttributeValue& native, bool& flag) {
  flag = native.cooperative != 0;
}

void from_native(const CUlaunchAttributeValue& native, std::optional<Dim3>& size) {
  if (const auto [x, y, z] = native.clusterDim; x > 0 && y > 0 && z > 0) size = {x, y, z};
}

void from_native(const CUlaunchAttributeValue& native, std::optional<MemSyncDomainMap>& map) {
  const MemSyncDomainMap given{native.memSyncDomainMap.default_, native.memSyncDomainMap.remote};
  if (given != MemSyncDomainMap{}) map = given;
}

void from_native(const CUlaunchAttributeValue& native, std::optional<AccessPolicyWindow>& window) {
  const CUaccessPolicyWindow& given = native.accessPolicyWindow;
  if (given.num_bytes == 0) return;
  window = {Buffer::borrow(reinterpret_cast<std::uintptr_t>(given.base_ptr), given.num_bytes),
            given.hitRatio, static_cast<AccessProperty>(given.hitProp),
            static_cast<AccessProperty>(given.missProp)};
}

}  // namespace cupola::detail
