#pragma once

#include <cupola/system/device.hpp>

#include "core/binding.hpp"

/// What the bindings of `cupola.system` share. Its string enums are Python's business, so here an
/// enumerator or a set of them is NVML's number.
namespace cupola::python {

void bind_system_records(nb::module_& module);
void bind_system_health(nb::module_& module);
void bind_system_events(nb::module_& module);

/// Python raises where C++ gives an empty optional.
[[noreturn]] void refuse_unsupported(const char* query);

template <class T>
auto supported(std::optional<T> answer, const char* query) {
  if (!answer) refuse_unsupported(query);
  if constexpr (std::is_same_v<T, std::string>) {
    return to_str(*answer);
  } else if constexpr (system::Enumeration<T>) {
    return static_cast<std::int64_t>(*answer);
  } else if constexpr (requires { answer->bits; }) {
    return answer->bits;
  } else {
    return *std::move(answer);
  }
}

template <class T>
using Passed = std::conditional_t<system::Enumeration<T>, std::int64_t, T>;

/// A query of `system::Device` as a function for Python.
template <class Answer, class... Args>
auto asking(std::optional<Answer> (system::Device::*query)(Args...) const, const char* name) {
  return [query, name](const system::Device& device, Passed<Args>... args) {
    return supported(without_gil([&] { return (device.*query)(static_cast<Args>(args)...); }),
                     name);
  };
}

}  // namespace cupola::python
