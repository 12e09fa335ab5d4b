#include "launch/callback_runner.hpp"

#include <mutex>
#include <set>

#include "core/immortal.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {
namespace {

/// The driver says nothing of a callback that it skips, so each is listed until it is destroyed.
/// The driver's thread never touches the list: it holds up the stream for as long as it takes.
class PendingCallback final : public Releasable {
 public:
  PendingCallback(HostCallback callback, CUcontext context)
      : callback_(std::move(callback)), context_(context) {
    const std::lock_guard lock{list().mutex};
    older_ = std::exchange(list().newest, this);
    if (older_) older_->newer_ = this;
  }
  ~PendingCallback() override {
    const std::lock_guard lock{list().mutex};
    (newer_ ? newer_->older_ : list().newest) = older_;
    if (older_) older_->newer_ = newer_;
  }
  bool free_quickly() noexcept override { return true; }

  static void run(void* address) {
    auto* self = static_cast<PendingCallback*>(address);
    if (self->is_claimed_.exchange(true)) return;
    run_host_callback(self->callback_);
    defer_release(self);
  }

  static std::set<CUcontext> contexts() {
    const std::lock_guard lock{list().mutex};
    std::set<CUcontext> all;
    for (const PendingCallback* each = list().newest; each; each = each->older_) {
      if (!each->is_claimed_) all.insert(each->context_);
    }
    return all;
  }

  /// Releases what they hold. The records stay for good, since the driver has their addresses.
  static void abandon(CUcontext context) {
    const std::lock_guard lock{list().mutex};
    for (PendingCallback* each = list().newest; each; each = each->older_) {
      if (each->context_ != context || each->is_claimed_.exchange(true)) continue;
      defer_release(new Held{std::move(each->callback_)});
    }
  }

 private:
  struct List {
    std::mutex mutex;
    PendingCallback* newest = nullptr;
  };
  static List& list() { return immortal<List>(); }

  HostCallback callback_;
  CUcontext context_;
  std::atomic<bool> is_claimed_{false};
  PendingCallback* older_ = nullptr;
  PendingCallback* newer_ = nullptr;
};

/// Asks with calls that neither wait nor spoil a capture, and that throw nothing.
bool has_faulted(const Driver& cuda, CUcontext context) {
  if (cuda.cuCtxPushCurrent.attempt(context) != CUDA_SUCCESS) return false;
  CUevent probe = nullptr;
  CUresult status = cuda.cuEventCreate.attempt(&probe, CU_EVENT_DISABLE_TIMING);
  if (status == CUDA_SUCCESS) status = cuda.cuEventDestroy.attempt(probe);
  static_cast<void>(cuda.cuCtxPopCurrent.attempt(&context));
  return is_fault(status);
}

void release_skipped_callbacks() noexcept {
  for (CUcontext context : PendingCallback::contexts()) {
    if (has_faulted(*started_driver, context)) PendingCallback::abandon(context);
  }
}

}  // namespace

void enqueue_callback(const StreamScope& stream, HostCallback callback) {
  if (!fault_observer.load(std::memory_order_relaxed)) fault_observer = release_skipped_callbacks;
  auto pending = std::make_unique<PendingCallback>(std::move(callback), stream.context->handle);
  stream.cuda.cuLaunchHostFunc(stream.handle, PendingCallback::run, pending.get());
  [[maybe_unused]] const PendingCallback* now_the_drivers = pending.release();
}

}  // namespace cupola::detail
