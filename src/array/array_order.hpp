#pragma once

#include <string_view>
#include <vector>

#include <cupola/array/array_ref.hpp>
#include <cupola/memory/buffer.hpp>

#include "device/stream_state.hpp"

/// Using arrays that another library made, and may still be working on.
namespace cupola::detail {

/// Unlike `Stream::is_capturing`, false for a legacy stream that a capture only blocks.
bool is_being_captured(const Stream& stream);

/// Orders `consumer` after `producer`, unless that would tie a capture to work outside it. Returns
/// whether the wait has made `consumer` a branch of the producer's capture.
bool wait_for_producer(const Stream& consumer, const Stream& producer);

/// Whether a stream other than `on` may still be working on the array.
inline bool must_wait(const ArrayRef& array, const StreamScope& on) {
  return array.producer && (array.producer != on.handle || array.device_id != on.context->device);
}

/// Orders one operation on a stream after the producers of its arrays.
class ProducerWaits {
 public:
  ProducerWaits(const Stream& stream, const StreamScope& on) : stream_(stream), on_(on) {}

  void wait_for(const ArrayRef& array) {
    if (must_wait(array, on_)) wait_for_other(array);
  }
  /// Once the operation is queued: holds up the producers that must wait for it.
  void finish() const {
    for (const Producer& producer : producers_) {
      if (producer.is_held_up) producer.stream.wait(stream_);
    }
  }

 private:
  struct Producer {
    Stream stream;
    bool is_held_up;
  };

  void wait_for_other(const ArrayRef& array);

  const Stream& stream_;
  const StreamScope& on_;
  std::vector<Producer> producers_;
};

/// Whether kernels in the current context, which is on `device`, can use the memory at `address`.
bool is_reachable(std::uintptr_t address, int device);

/// Throws unless such kernels can use the array. `subject` starts the message.
void require_reachable(const ArrayRef& array, int device, std::string_view subject);

/// A buffer over a contiguous array, which keeps that alive.
Buffer retain_array(const ArrayRef& array);

}  // namespace cupola::detail
