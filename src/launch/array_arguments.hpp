#pragma once

#include <string>
#include <string_view>

#include <cupola/launch/argument.hpp>

#include "array/array_order.hpp"
#include "memory/buffer_state.hpp"
#include "memory/kernel_resource_state.hpp"

namespace cupola::detail {

/// Null unless the argument is an array.
inline const ArrayRef* array_in(const Argument& argument) {
  return argument.kind == Argument::Kind::Array ? static_cast<const ArrayRef*>(argument.data)
                                                : nullptr;
}

/// True only where the driver need not be asked.
inline bool is_surely_reachable(const ArrayRef& array, int device) {
  return array.device_id == device && may_be_device_address(array.address) &&
         parked_resources.load(std::memory_order_relaxed) == 0;
}

/// Throws unless `device`, whose context is current, can reach argument `index` of `kernel`.
inline void require_reachable(const ArrayRef& array, int device, std::string_view kernel,
                              std::size_t index) {
  if (is_surely_reachable(array, device)) return;
  require_reachable(array, device, std::string{kernel} + ": argument " + std::to_string(index + 1));
}

/// Null unless the argument is a buffer.
inline const Buffer* buffer_in(const Argument& argument) {
  return argument.kind == Argument::Kind::Buffer ? static_cast<const Buffer*>(argument.data)
                                                 : nullptr;
}

/// Null unless the argument is a texture, a surface or a tensor map.
inline const ResourceState* resource_in(const Argument& argument) {
  if (argument.kind != Argument::Kind::Resource) return nullptr;
  return &state_of(*static_cast<const KernelResource*>(argument.data));
}

inline void add_argument(Ordering& order, const Argument& argument) {
  if (const ResourceState* resource = resource_in(argument)) {
    for (const Buffer& buffer : resource->buffers) order.add(buffer);
  }
  if (const Buffer* buffer = buffer_in(argument)) order.add(*buffer);
  if (const ArrayRef* array = array_in(argument)) add_array(order, *array);
}

/// The device that a launch of these arguments on this stream runs on.
int device_of_launch(const Stream& stream, Arguments arguments);

}  // namespace cupola::detail
