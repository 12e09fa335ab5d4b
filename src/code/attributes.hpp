#pragma once

#include <string_view>

#include <cupola/code/launch_config.hpp>

#include "api/driver.hpp"

/// The table of launch attributes, and the driver's form of each type in it.
namespace cupola::detail {

enum class AttributePlace : std::uint8_t {
  /// On a launch, and on a kernel node.
  Anywhere,
  /// On a launch. In a graph it is the kind of the edges that lead to the node.
  Edges,
  /// On a launch alone. A capture turns it into edges.
  Streams,
};

struct LaunchAttribute {
  std::string_view name;
  CUlaunchAttributeID id;
  AttributePlace place;
};

/// Calls `visit` with each attribute, and with its field in each of `configs`.
template <class Visit, class... Configs>
[[gnu::always_inline]] inline void for_each_attribute(const Visit& visit, Configs&... configs) {
#define SHAPE(name, Type, help)
#define ATTRIBUTE(name, Type, id, place, help) \
  visit(LaunchAttribute{#name, CU_LAUNCH_ATTRIBUTE_##id, AttributePlace::place}, configs.name...);
#include <cupola/code/launch_attributes.def>
}

constexpr std::size_t kLaunchAttributeCount = std::size({
#define SHAPE(name, Type, help)
#define ATTRIBUTE(name, Type, id, place, help) CU_LAUNCH_ATTRIBUTE_##id,
#include <cupola/code/launch_attributes.def>
});

[[gnu::always_inline]] inline bool has_attributes(const LaunchConfig& config) {
#define SHAPE(name, Type, help)
#define ATTRIBUTE(name, Type, id, place, help) config.name ||
  return
#include <cupola/code/launch_attributes.def>
      false;  // NOLINT(readability-simplify-boolean-expr): it ends the table
}

/// The name of the first attribute in which two configs differ, or an empty one.
std::string_view first_different_attribute(const LaunchConfig& a, const LaunchConfig& b);

inline bool have_same_attributes(const LaunchConfig& a, const LaunchConfig& b) {
  return !(has_attributes(a) || has_attributes(b)) || first_different_attribute(a, b).empty();
}

CUlaunchAttributeValue to_native(const Dim3& size);
CUlaunchAttributeValue to_native(const MemSyncDomainMap& map);
CUlaunchAttributeValue to_native(const AccessPolicyWindow& window);
CUlaunchAttributeValue to_native(const ProgrammaticEvent& trigger);
CUlaunchAttributeValue to_native(const Event& event);

/// Flags, numbers and enumerations are all the first 32 bits of the driver's union.
template <class T>
  requires std::is_scalar_v<T>
CUlaunchAttributeValue to_native(T value) {
  CUlaunchAttributeValue native{};
  native.priority = static_cast<int>(value);
  return native;
}

/// Without a value: what the driver holds for an attribute that was never set.
template <class T>
CUlaunchAttributeValue to_native(const std::optional<T>& value) {
  if (value) return to_native(*value);
  if constexpr (std::is_same_v<T, MemSyncDomainMap>) return to_native(MemSyncDomainMap{});
  return {};
}

// The reverse, for attributes of nodes. What equals the default is left unset.
void from_native(const CUlaunchAttributeValue& native, bool& flag);
void from_native(const CUlaunchAttributeValue& native, std::optional<Dim3>& size);
void from_native(const CUlaunchAttributeValue& native, std::optional<MemSyncDomainMap>& map);
void from_native(const CUlaunchAttributeValue& native, std::optional<AccessPolicyWindow>& window);
inline void from_native(const CUlaunchAttributeValue&, std::optional<ProgrammaticEvent>&) {}
inline void from_native(const CUlaunchAttributeValue&, std::optional<Event>&) {}

template <class T>
  requires std::is_scalar_v<T>
void from_native(const CUlaunchAttributeValue& native, std::optional<T>& value) {
  if (native.priority != 0) value = static_cast<T>(native.priority);
}

}  // namespace cupola::detail
