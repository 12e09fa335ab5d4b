#pragma once

#include <atomic>
#include <concepts>
#include <mutex>

#include <cupola/device/stream.hpp>

#include "core/release.hpp"
#include "device/context_state.hpp"

namespace cupola::detail {

struct StreamState final : Releasable {
  static constexpr const char* kKind = "Stream";

  bool free() override;
  std::string describe() const override;

  bool is_default() const { return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD; }

  CUstream handle = nullptr;
  /// Null for a default stream that follows the calling thread's context.
  ContextPointer context;
  bool is_owned = false;
  /// The legacy stream was borrowed as 0, and is given back so: PyTorch refuses its other handle.
  bool was_null = false;
  /// For an owned stream, since asking the driver would spoil a capture.
  bool is_nonblocking = false;
  Owner owner;
  /// False until something could have begun a capture, which spares each launch a driver call.
  std::atomic<bool> may_capture{false};
  /// False from a sync to the next operation, when another sync cannot take long.
  std::atomic<bool> may_be_busy{false};
  std::atomic<bool> orders_arrays{true};
  /// Keeps completions in the order of their events.
  std::mutex completion_order;
};

struct EventState final : Releasable {
  static constexpr const char* kKind = "Event";

  bool free() override;
  bool free_quickly() noexcept override;
  std::string describe() const override;

  CUevent handle = nullptr;
  ContextPointer context;
  EventOptions options;
  bool is_owned = false;
  Owner owner;
  /// Whether waiting for it could draw a stream into a capture.
  std::atomic<bool> may_capture{false};

  /// In a capture a timing event becomes a node, which gives streams nothing to wait for. While
  /// that capture lasts, they wait for `plain` instead.
  struct Captured {
    Event plain;
    Stream stream;
    std::uint64_t capture_id;
  };
  std::unique_ptr<Captured> captured;
};

/// Gives `event` a new handle in the current context.
void create_event(EventState& event, EventOptions options);
/// A plain event that someone has dropped, or null. It still marks their work: record it at once.
CUevent take_spare_event(const ContextState& context) noexcept;

/// A plain event of `context`, for ordering one stream after another and nothing else.
class ScratchEvent {
 public:
  explicit ScratchEvent(const ContextState& context);
  ScratchEvent(const ScratchEvent&) = delete;
  ~ScratchEvent();

  operator CUevent() const { return handle_; }

 private:
  CUevent handle_;
  const ContextState& context_;
};

/// The stream of Cupola's own that has this handle, if any.
std::shared_ptr<StreamState> find_owned_stream(CUstream handle);

/// The same stream, except that a default one with no device becomes that of `device`.
Stream stream_on(const Stream& stream, int device);

/// Each context has a stream of each kind, so that Cupola's own waits hold up none of the user's.
enum class ServiceStream {
  /// Waits for the streams that have used a buffer, and then frees it.
  Freeing,
  /// Never has work that takes time, so that syncing it is quick.
  Idle,
};
Stream service_stream(const ContextPointer& context, ServiceStream kind);

/// `CU_STREAM_LEGACY` or `CU_STREAM_PER_THREAD` of one context.
Stream default_stream_of(const ContextPointer& context, CUstream handle);

/// The driver takes the context from any stream but a default one when it launches, allocates or
/// syncs outside a capture. Those calls are hot enough for asking which is current to show.
/// NVIDIA does not promise this, and it has been seen only from CUDA 13 on.
enum class ContextNeed : bool { Always, ForDefaultStreams };

/// The start of every operation on a stream: it is open, and its context is current.
class StreamScope {
  ContextPointer ambient_;

 public:
  explicit StreamScope(const Stream& stream, ContextNeed need = ContextNeed::Always)
      : StreamScope(state_of(stream), need) {}
  [[gnu::hot]] explicit StreamScope(StreamState& stream, ContextNeed need = ContextNeed::Always)
      : StreamScope(stream, stream.context ? nullptr : ambient_context(), need) {}
  /// A default stream with no device becomes that of the operands, which `find_device` gives.
  template <std::invocable FindDevice>
  StreamScope(const Stream& stream, FindDevice find_device, ContextNeed need = ContextNeed::Always)
      : StreamScope(state_of(stream),
                    state_of(stream).context ? nullptr : context_on(find_device()), need) {}

  /// Tells queues apart: a default stream's handle is the same in every context. The per-thread
  /// streams count as the legacy one, which waits for them.
  const void* queue() const {
    return state.is_default() ? static_cast<const void*>(context->handle) : handle;
  }

  bool is_capturing() const {
    return state.may_capture.load(std::memory_order_relaxed) && ask_if_capturing();
  }
  const ContextScope& context_scope() const { return scope_; }
  /// Throws `StateError`, as in "`action` on a capturing stream".
  void refuse_capture(std::string_view action) const;

  StreamState& state;
  CUstream const handle;
  const ContextPointer& context;
  const Driver& cuda;

 private:
  [[gnu::always_inline]] StreamScope(StreamState& stream, ContextPointer ambient, ContextNeed need)
      : ambient_(std::move(ambient)),
        state(stream),
        handle(stream.handle),
        context(stream.context ? stream.context : ambient_),
        cuda(driver()),
        scope_(cuda, require_live(*context).handle,
               need == ContextNeed::Always || stream.is_default() || cuda.version < 13000
                   ? current_context(cuda)
                   : context->handle) {
    if (handle == CU_STREAM_PER_THREAD && context->green) [[unlikely]] {
      refuse_per_thread_in_green();
    }
    stream.may_be_busy.store(true, std::memory_order_relaxed);
  }

  /// Buffers are freed on the legacy stream, and a green context's does not wait for others.
  [[noreturn]] static void refuse_per_thread_in_green();
  bool ask_if_capturing() const;

  ContextScope scope_;
};

}  // namespace cupola::detail
