#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "api/nvml.hpp"

/// The few shapes that NVML's queries come in. Each gives nothing if the hardware lacks the query.
namespace cupola::detail {

/// What a function's last parameter points to.
template <class... Args>
using Answer =
    std::remove_pointer_t<std::tuple_element_t<sizeof...(Args) - 1, std::tuple<Args...>>>;

template <class... Args, class... Inputs>
std::optional<Answer<Args...>> ask_value(const NvmlFunction<nvmlReturn_t (*)(Args...)>& function,
                                         Inputs... inputs) {
  Answer<Args...> answer{};
  if (!function.ask(inputs..., &answer)) return std::nullopt;
  return answer;
}

template <class... Args, class... Inputs>
auto ask_pair(const NvmlFunction<nvmlReturn_t (*)(Args...)>& function, Inputs... inputs) {
  std::optional<std::pair<Answer<Args...>, Answer<Args...>>> answer{std::in_place};
  if (!function.ask(inputs..., &answer->first, &answer->second)) answer.reset();
  return answer;
}

/// For a struct that holds its version, the question and the answer.
template <class Request>
std::optional<Request> ask_with(
    const NvmlFunction<nvmlReturn_t (*)(nvmlDevice_t, Request*)>& function, nvmlDevice_t device,
    std::type_identity_t<Request> request) {
  if (!function.ask(device, &request)) return std::nullopt;
  return request;
}

template <class Function, class... Inputs>
std::optional<std::string> ask_text(const Function& function, Inputs... inputs) {
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE + 1> text{};  // No other text is longer.
  if (!function.ask(inputs..., text.data(), text.size() - 1)) return std::nullopt;
  return text.data();
}

/// For a list that may grow between being counted and being read.
template <class... Args, class... Inputs>
std::optional<std::vector<Answer<Args...>>> ask_list(
    const NvmlFunction<nvmlReturn_t (*)(Args...)>& function, Inputs... inputs) {
  constexpr std::size_t kMostItems = 1 << 20;
  for (std::vector<Answer<Args...>> items(64);; items.resize(2 * items.size())) {
    auto count = static_cast<unsigned>(items.size());
    const nvmlReturn_t status = function.attempt(inputs..., &count, items.data());
    if (status == NVML_ERROR_INSUFFICIENT_SIZE && items.size() < kMostItems) continue;
    if (!function.is_supported(status)) return std::nullopt;
    items.resize(count);
    return items;
  }
}

/// A member or a function of an answer that may be missing.
template <class T, class Part>
auto part(const std::optional<T>& whole, Part select)
    -> std::optional<std::remove_cvref_t<std::invoke_result_t<Part, const T&>>> {
  if (!whole) return std::nullopt;
  return std::invoke(select, *whole);
}

template <class To, class From>
std::optional<To> convert(std::optional<From> answer) {
  if (!answer) return std::nullopt;
  return static_cast<To>(*std::move(answer));
}

/// The name at a number's place in `names`.
template <class Number>
std::optional<std::string> named(std::optional<Number> number,
                                 std::initializer_list<const char*> names) {
  if (!number) return std::nullopt;
  const auto place = static_cast<std::size_t>(*number);
  return place < names.size() ? names.begin()[place] : "Unknown";
}

/// NVML writes all ones where a value does not apply.
template <class T>
std::optional<T> unless_absent(T value) {
  if (value == static_cast<T>(NVML_VALUE_NOT_AVAILABLE)) return std::nullopt;
  return value;
}

}  // namespace cupola::detail
