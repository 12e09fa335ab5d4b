#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cupola::system {

/// A member of an enumeration, named as in "sw_power_cap".
struct Enumerator {
  std::string name;
  std::int64_t value;
};

/// The members of the enumeration of this name.
std::span<const Enumerator> enumerators(std::string_view enumeration);

#define V(Member, number) Member = (number),
#define ENUM(Name, members)                   \
  enum class Name : std::int64_t { members }; \
  constexpr std::string_view enumeration_name(Name) { return #Name; }
#include <cupola/system/enums.def>
#undef ENUM
#undef V

/// One of the enumerations above.
template <class T>
concept Enumeration = requires(T member) { enumeration_name(member); };

template <Enumeration Enum>
inline std::span<const Enumerator> enumerators() {
  return enumerators(enumeration_name(Enum{}));
}

/// "unknown" for a value that is newer than this library.
template <Enumeration Enum>
inline std::string_view name_of(Enum member) {
  for (const Enumerator& each : enumerators<Enum>()) {
    if (each.value == static_cast<std::int64_t>(member)) return each.name;
  }
  return "unknown";
}

/// A set of members whose numbers are bits. It keeps the bits that have no name yet.
template <Enumeration Enum>
struct Flags {
  std::uint64_t bits = 0;

  Flags() = default;
  explicit Flags(std::uint64_t mask) : bits(mask) {}
  Flags(std::initializer_list<Enum> members) {
    for (const Enum member : members) add(member);
  }

  void add(Enum member) { bits |= static_cast<std::uint64_t>(member); }
  bool contains(Enum member) const { return (bits & static_cast<std::uint64_t>(member)) != 0; }

  /// One for each bit, lowest first.
  std::vector<Enum> members() const {
    std::vector<Enum> found;
    for (std::uint64_t rest = bits; rest != 0; rest &= rest - 1) {
      found.push_back(static_cast<Enum>(rest & -rest));
    }
    return found;
  }
};

}  // namespace cupola::system
