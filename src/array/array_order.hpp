#pragma once

#include <string_view>

#include <cupola/array/array_ref.hpp>
#include <cupola/memory/buffer.hpp>

#include "memory/ordering.hpp"

/// Using arrays that another library made, and may still be working on.
namespace cupola::detail {

/// A default stream has the same handle in every context.
[[gnu::always_inline]] inline bool is_surely_produced_on(const ArrayRef& array,
                                                         const StreamScope& on) {
  if (array.producer != on.handle) return false;
  if (!on.state.is_default()) return true;
  return array.producer_context ? array.producer_context == on.context->handle
                                : on.context->is_primary && !on.context_scope().has_switched();
}

/// Whether an operation on an array of `on`'s device has nothing to order and nothing to record.
[[gnu::always_inline]] inline bool is_settled(const ArrayRef& array, const StreamScope& on) {
  if (array.buffer && !is_settled(*array.buffer, on)) return false;
  return is_surely_produced_on(array, on) || (!array.producer && !array.producer_query) ||
         !on.state.orders_arrays.load(std::memory_order_relaxed);
}

void add_array(Ordering& order, const ArrayRef& array);

/// A tensor with no storage gives its offset as its address. No GPU's memory lies so low.
constexpr bool may_be_device_address(std::uintptr_t address) { return address >> 32 != 0; }

/// Whether kernels in the current context, which is on `device`, can use the memory at `address`.
bool is_reachable(std::uintptr_t address, int device);

/// Throws unless such kernels can use the array. `subject` starts the message.
void require_reachable(const ArrayRef& array, int device, std::string_view subject);

/// A buffer over a contiguous array, which keeps that alive and is ordered as that is.
Buffer retain_array(const ArrayRef& array);

}  // namespace cupola::detail
