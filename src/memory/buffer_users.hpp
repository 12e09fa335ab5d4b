#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "device/stream_state.hpp"

namespace cupola::detail {

/// The streams, other than the one that frees it, that may have work queued on a buffer.
///
/// A stream that is sure to stay is only remembered, and is asked when the buffer is freed. For any
/// other, an event is recorded after each use.
class BufferUsers {
 public:
  /// `stream` is owned, or is a legacy stream with a context, or keeps its handle valid.
  void add_stream(const Stream& stream);
  /// Marks the end of the work that `on` holds now.
  void add_event(const Stream& stream, const StreamScope& on);
  /// For a stream that may be destroyed unseen: all the context's work counts.
  void add_context(const ContextPointer& context);

  /// Events after which no user has work on the buffer. Empty during a capture that recording them
  /// would join or spoil.
  struct Ends {
    std::vector<Event> events;
    /// Set if there is one event, and this stream holds it.
    std::optional<Stream> only_stream;
  };
  std::optional<Ends> take_ends();
  /// Marks the work so far of every stream that is not being captured.
  std::vector<Event> progress();

  /// Events that every use must follow. Those that are done are forgotten.
  void add_prerequisite(const Event& event);
  std::vector<Event> prerequisites();

  void add_lease(Owner lease);
  /// Read once the buffer's last reference has gone.
  std::vector<Owner> leases;

 private:
  struct Mark {
    unsigned long long stream_id;
    Event event;
  };
  static constexpr unsigned long long kNoStreamId = ~0ULL;

  bool mark_and_forget(const Stream& stream);

  /// Events are made and dropped under it, which may give up and retake the GIL: never take it
  /// with the GIL held.
  std::mutex mutex_;
  std::vector<Stream> streams_;
  std::vector<Mark> marks_;
  std::vector<Event> prerequisites_;
  std::vector<ContextPointer> contexts_;
};

}  // namespace cupola::detail
