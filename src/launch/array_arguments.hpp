#pragma once

#include <string>
#include <string_view>

#include <cupola/launch/argument.hpp>

#include "array/array_order.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

/// Null unless the argument is an array.
inline const ArrayRef* array_in(const Argument& argument) {
  return argument.kind == Argument::Kind::Array ? static_cast<const ArrayRef*>(argument.data)
                                                : nullptr;
}

/// True only where the driver need not be asked.
inline bool is_surely_reachable(const ArrayRef& array, int device) {
  return array.device_id == device && parked_resources.load(std::memory_order_relaxed) == 0;
}

/// Throws unless `device`, whose context is current, can reach argument `index` of `kernel`.
inline void require_reachable(const ArrayRef& array, int device, std::string_view kernel,
                              std::size_t index) {
  if (is_surely_reachable(array, device)) return;
  require_reachable(array, device, std::string{kernel} + ": argument " + std::to_string(index + 1));
}

}  // namespace cupola::detail
