#pragma once

#include <chrono>
#include <optional>

#include <cupola/device/event.hpp>

struct CUstream_st;

namespace cupola {

namespace detail {
struct StreamState;
}

struct StreamOptions {
  /// Whether work may overlap that of the legacy default stream.
  bool nonblocking = true;
  /// Lower numbers run first. Must lie in the device's range.
  std::optional<int> priority{};
};

/// An in-order queue of work on one device. Copies share the queue.
class Stream : public Handle<detail::StreamState> {
 public:
  explicit Stream(Device device, StreamOptions options = {});
  explicit Stream(const Context& context, StreamOptions options = {});

  /// Wraps a stream that someone else destroys; `owner` is kept alive with it.
  static Stream borrow(CUstream_st* handle, Owner owner = {});

  /// At each use, the default streams of the device that the operands are on. Where those say
  /// nothing, it is `Device::current()`.
  static Stream legacy_default();
  static Stream per_thread_default();
  /// The legacy default stream of `device`, or its per-thread one if the environment sets
  /// `CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM`.
  static Stream default_for(Device device);

  /// The same stream, except that a default one with no device becomes that of `device`.
  Stream on(Device device) const;

  /// Null once closed, and if it was borrowed as null.
  CUstream_st* handle() const noexcept;
  Context context() const;
  Device device() const;
  bool is_nonblocking() const;
  int priority() const;
  /// Whether work is being recorded into a graph, by Cupola or by anyone else.
  bool is_capturing() const;

  /// Whether work on another library's array waits for that library's stream, and has that stream
  /// wait in turn. Turn it off only to order them by hand.
  bool orders_arrays() const;
  void set_orders_arrays(bool is_ordering) const;

  /// Marks the end of the work queued so far, with a new event or with `event`.
  Event record(EventOptions options = {}) const;
  void record(const Event& event) const;

  /// Orders later work after `event`, or after what `other` holds now. Does not block the caller.
  void wait(const Event& event) const;
  void wait(const Stream& other) const;

  /// Whether all queued work has ended. Throws if it failed.
  bool is_done() const;
  void sync() const;
  /// Throws `TimeoutError` if the work queued so far is not done in time.
  void sync(std::chrono::nanoseconds timeout) const;

  /// Ready when the work queued so far has ended.
  Completion completion() const;
  /// Runs `notification` once the work queued so far has ended, without holding up the stream. A
  /// stream's notifications run one at a time, in order.
  void notify(Notification notification) const;

  bool operator==(const Stream& other) const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
