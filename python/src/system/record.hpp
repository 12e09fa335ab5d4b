#pragma once

#include "system/asking.hpp"

namespace cupola::python {

inline nb::str describe_record(nb::handle record) {
  return nb::str{package_attribute("cupola._system", "_describe")(record)};
}

/// A class of read-only members, which its repr lists.
template <class T>
class Record {
 public:
  Record(nb::module_& module, const char* name, const char* description)
      : type_(module, name, description) {
    type_.def("__repr__", describe_record);
  }

  template <class Value, class Base>
  Record& member(const char* name, Value Base::* field, const char* description = "") {
    type_.def_prop_ro(name, [field](const T& self) { return shown(self.*field); }, description);
    return *this;
  }

  template <class Get>
  Record& computed(const char* name, Get get, const char* description = "") {
    type_.def_prop_ro(name, get, description);
    return *this;
  }

 private:
  template <class Value>
  static auto shown(const Value& value) {
    if constexpr (std::is_same_v<Value, std::optional<std::string>>) {
      return value ? std::optional(to_str(*value)) : std::nullopt;
    } else if constexpr (system::Enumeration<Value>) {
      return static_cast<std::int64_t>(value);
    } else if constexpr (std::is_same_v<Value, std::chrono::microseconds>) {
      return value.count();
    } else {
      return value;
    }
  }

  nb::class_<T> type_;
};

}  // namespace cupola::python
