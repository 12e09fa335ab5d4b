#include "array/array_order.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

bool is_being_captured(const Stream& stream) {
  const StreamScope on{stream};
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = on.cuda.cuStreamIsCapturing.attempt(on.handle, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return false;
  on.cuda.cuStreamIsCapturing.check(result);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool wait_for_producer(const Stream& consumer, const Stream& producer) {
  if (consumer == producer && consumer.device() == producer.device()) return false;
  const bool producer_is_captured = is_being_captured(producer);
  const bool consumer_is_captured = consumer.is_capturing();
  if (consumer_is_captured && !producer_is_captured) return false;
  consumer.wait(producer);
  return producer_is_captured && !consumer_is_captured;
}

void ProducerWaits::wait_for_other(const ArrayRef& array) {
  // A default stream is that of the array's device.
  const bool is_default =
      array.producer == CU_STREAM_LEGACY || array.producer == CU_STREAM_PER_THREAD;
  const bool is_elsewhere = array.device_id >= 0 && array.device_id != on_.context->device;
  const Stream stream =
      is_default ? default_stream_of(is_elsewhere ? primary_context(array.device_id) : on_.context,
                                     array.producer)
                 : Stream::borrow(array.producer);
  auto known = std::ranges::find(producers_, stream, &Producer::stream);
  if (known == producers_.end()) {
    // A branch that is never joined would spoil the producer's capture.
    known = producers_.insert(known, {stream, wait_for_producer(stream_, stream)});
  }
  known->is_held_up |= array.holds_up_producer && stream != stream_ && !on_.is_capturing();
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
  if (array.device_id >= 0) fail<StateError>("{} has been freed or parked", subject);
  fail<TypeError>(
      "{} is in pageable host memory, which the device cannot reach: copy it to a "
      "Buffer, or pin it",
      subject);
}

Buffer retain_array(const ArrayRef& array) {
  return Buffer::borrow(array.address, array.size,
                        array.retain ? array.retain(array.source) : nullptr);
}

}  // namespace cupola::detail
