#pragma once

#include <vector>

#include <cupola/core/small_vector.hpp>

#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

/// Whether an operation on the buffer has nothing to order and nothing to record.
[[gnu::always_inline]] inline bool is_settled(const Buffer& buffer, const StreamScope& on) {
  return state_of(buffer).root().settled_queue.load(std::memory_order_relaxed) == on.queue();
}

/// Orders one operation against the other streams that its memory has to do with. Add each operand,
/// queue the operation, and finish.
///
/// Another library's stream is waited for, and then waits in turn. A buffer remembers the stream,
/// so that it is freed after the operation.
class Ordering {
 public:
  Ordering(const Stream& stream, const StreamScope& on) : stream_(stream), on_(on) {}

  /// The buffer must stay open until `finish`.
  void add(const Buffer& buffer) {
    if (!is_settled(buffer, on_)) add_unsettled(state_of(buffer).root());
  }
  void add(const Producer& producer, bool is_waited_for = false);
  /// For memory that no stream looks after: the buffer is released once the operation has ended.
  void keep(Buffer buffer);

  /// Whether the stream is capturing, which waiting for another may have brought about.
  bool is_captured();

  void finish() {
    if (!others_.empty() || !to_mark_.empty()) finish_unsettled();
  }

 private:
  struct OtherStream {
    Producer producer;
    /// Null if it needs no ordering.
    ContextPointer context;
    bool is_waited_for = false;
  };

  void add_unsettled(BufferState& root);
  CUevent own_event();
  bool wait_for(const OtherStream& other);
  void hold_up(const OtherStream& other, CUevent end) const;
  void finish_unsettled();

  const Stream& stream_;
  const StreamScope& on_;
  std::optional<bool> is_captured_;
  /// A wait takes the event as it is then, so one serves every step in this context.
  std::optional<ScratchEvent> event_;
  SmallVector<OtherStream, 1> others_;
  std::vector<BufferState*> to_mark_;
  std::vector<Buffer> kept_;
};

}  // namespace cupola::detail
