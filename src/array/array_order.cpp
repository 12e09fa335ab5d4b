#include "array/array_order.hpp"

#include "core/failure.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

void add_array(Ordering& order, const ArrayRef& array) {
  if (array.buffer) order.add(*array.buffer);
  if (array.producer || array.producer_query) {
    return order.add(
        {array.producer, array.producer_query, array.device_id, array.producer_context},
        array.is_waited_for);
  }
  if (!array.buffer && array.device_id < 0 && array.retain) order.keep(retain_array(array));
}

bool is_reachable(std::uintptr_t address, int device) {
  const PointerFacts facts = pointer_facts(address);
  if (!facts.is_known) return false;
  if (facts.is_host || facts.is_managed || facts.device == device) return true;
  unsigned access = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_ACCESS_FLAGS;
  void* answer = &access;
  driver().cuPointerGetAttributes(1, &attribute, &answer, address);
  return access != 0;
}

void require_reachable(const ArrayRef& array, int device, std::string_view subject) {
  if (array.size == 0 || is_reachable(array.address, device)) return;
  const PointerFacts facts = pointer_facts(array.address);
  if (facts.is_known) {
    fail<ValueError>(
        "{} is on device {}, which device {} cannot reach: copy it, or give peer access", subject,
        facts.device, device);
  }
  if (!may_be_device_address(array.address) && (array.device_id >= 0 || array.address == 0)) {
    fail<ValueError>("{} has elements but no storage: pass the tensor that holds its data",
                     subject);
  }
  if (array.device_id >= 0) fail<StateError>("{} has been freed or parked", subject);
  fail<TypeError>(
      "{} is in pageable host memory, which the device cannot reach: copy it to a "
      "Buffer, or pin it",
      subject);
}

Buffer retain_array(const ArrayRef& array) {
  if (array.buffer && !array.producer) {
    // Not `slice`, which would check bounds that mean nothing for an array with gaps.
    const std::shared_ptr<BufferState>& whole = Access::share(*array.buffer);
    Buffer part = Buffer::borrow(array.address, array.size);
    state_of(part).whole = whole->whole ? whole->whole : whole;
    state_of(part).is_parked = whole->is_parked;
    return part;
  }
  Buffer buffer = Buffer::borrow(array.address, array.size,
                                 array.retain ? array.retain(array.source) : nullptr);
  BufferState& state = state_of(buffer);
  state.producer = {array.producer_query ? nullptr : array.producer, array.producer_query,
                    array.device_id, array.producer_context};
  if (array.device_id >= 0) state.tracking = BufferState::Tracking::None;
  return buffer;
}

}  // namespace cupola::detail
