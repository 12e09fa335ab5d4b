#include "device/waiting.hpp"

#include <thread>

#include "device/backoff.hpp"

namespace cupola::detail {
namespace {

bool is_thread_interruptible() {
  return embedding.is_interruptible && embedding.is_interruptible();
}

/// Spins at first, as the driver does, so that a short wait ends no later than the driver's would.
template <class Query>
CUresult poll_until_ended(bool may_spin, Query query) {
  using namespace std::chrono_literals;
  CUresult status = query();
  if (status != CUDA_ERROR_NOT_READY) return status;
  const auto start = std::chrono::steady_clock::now();
  std::chrono::nanoseconds next_check = 20ms;
  while ((status = query()) == CUDA_ERROR_NOT_READY) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited > next_check) {
      embedding.check_interrupt();
      next_check = waited + 20ms;
    }
    if (!may_spin || waited > 50ms) {
      std::this_thread::sleep_for(poll_interval(waited / 50));
    } else if (waited > 100us) {
      std::this_thread::yield();
    }
  }
  return status;
}

}  // namespace

void wait_interruptibly(const StreamScope& stream) {
  if (!is_thread_interruptible()) return;
  stream.cuda.cuStreamSynchronize.check(
      poll_until_ended(true, [&] { return stream.cuda.cuStreamQuery.attempt(stream.handle); }));
}

void wait_interruptibly(const EventState& event) {
  if (!is_thread_interruptible()) return;
  const Driver& cuda = driver();
  cuda.cuEventSynchronize.check(poll_until_ended(
      !event.options.blocking_sync, [&] { return cuda.cuEventQuery.attempt(event.handle); }));
}

void wait_interruptibly(const ContextState& context) {
  if (!is_thread_interruptible()) return;
  const Driver& cuda = driver();
  if (!cuda.cuCtxRecordEvent) return;
  const ScratchEvent end{context};
  cuda.cuCtxSynchronize.check(cuda.cuCtxRecordEvent.attempt(context.handle, end));
  cuda.cuCtxSynchronize.check(
      poll_until_ended(true, [&] { return cuda.cuEventQuery.attempt(end); }));
}

}  // namespace cupola::detail
