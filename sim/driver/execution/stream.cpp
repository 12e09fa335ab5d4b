#include "driver/execution/stream.hpp"

#include <algorithm>

#include "driver/core/settings.hpp"
#include "driver/core/thread_state.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kQueueDepth = 1024;
// Past this the stream is taken to be waiting for the caller, who is then let through.
constexpr std::chrono::milliseconds kThrottleLimit{1000};

uint64_t last_stream_id = 0;

StreamPtr find_stream(CUstream handle) {
  if (handle == nullptr) {
    handle = null_stream_is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) return lookup<Stream>(handle);
  const auto context = current_context();
  const auto green = green_context_of(nullptr);
  ContextQueues& queues = green ? green->queues : context->queues;
  if (handle == CU_STREAM_LEGACY) return queues.legacy_stream;
  StreamPtr& stream = queues.per_thread_streams[this_thread().id];
  if (!stream) stream = make_default_stream(context, green, CU_STREAM_PER_THREAD);
  return stream;
}

/// Adds what must finish before the stream counts as idle.
void add_outstanding(const Stream& stream, std::vector<WorkPtr>& outstanding) {
  check_outside_capture(stream);
  outstanding.push_back(stream.tail);
  if (!stream.is_legacy()) return;
  // The tail already follows all blocking work that is older than itself.
  const uint64_t covered = stream.tail ? stream.tail->sequence : 0;
  const auto& unfinished = stream.context->unfinished;
  for (auto work = unfinished.rbegin(); work != unfinished.rend() && (*work)->sequence > covered;
       ++work) {
    if ((*work)->blocks_legacy_stream && (*work)->green == stream.green_id())
      outstanding.push_back(*work);
  }
}

/// Some questions about a stream cannot be captured, harmless as they look.
StreamPtr uncaptured_stream(CUstream handle) {
  auto stream = get_stream(handle);
  check_outside_capture(*stream);
  return stream;
}

void create_stream(CUstream* handle, unsigned flags, int priority,
                   const std::shared_ptr<GreenContext>& green = green_context_of(nullptr)) {
  const auto context = green ? green->primary : current_context();
  CUstream& result = deref(handle);
  require_flags(flags, CU_STREAM_NON_BLOCKING);
  result = registry<Stream>()
               .add({.context = context,
                     .id = ++last_stream_id,
                     .flags = flags,
                     .priority = std::clamp(priority, hardware::kGreatestPriority, 0),
                     .green = green})
               ->handle;
}

}  // namespace

StreamPtr make_default_stream(const ContextPtr& context, const std::shared_ptr<GreenContext>& green,
                              CUstream handle) {
  return std::make_shared<Stream>(Stream{.handle = handle,
                                         .context = context,
                                         .id = ++last_stream_id,
                                         .flags = green ? unsigned{CU_STREAM_NON_BLOCKING} : 0,
                                         .green = green});
}

StreamPtr get_stream(CUstream handle) {
  auto stream = find_stream(handle);
  stream->context->check();
  return stream;
}

WorkPtr append(Stream& stream, std::shared_ptr<const Operation> operation,
               std::vector<WorkPtr> prerequisites) {
  add_outstanding(stream, prerequisites);
  const ContextQueues& queues = stream.queues();
  prerequisites.push_back(stream.context->queues.barrier);
  if (stream.green) prerequisites.push_back(queues.barrier);
  if (stream.is_blocking() && !stream.is_legacy() && queues.legacy_stream) {
    prerequisites.push_back(queues.legacy_stream->tail);
  }
  return stream.tail = schedule({.context = stream.context,
                                 .operation = std::move(operation),
                                 .blocks_legacy_stream = stream.is_blocking(),
                                 .green = stream.green_id(),
                                 .stream = stream.id,
                                 .clock = stream.is_legacy() ? ended_blocking_work() : Clock{}},
                                prerequisites);
}

void throttle(Stream& stream) {
  if (++stream.submitted % kQueueDepth != 0) return;
  if (stream.milestone_is_stuck && !stream.milestone->done) return;
  const bool reached = wait_for(stream.milestone, kThrottleLimit);
  stream.milestone_is_stuck = !reached;
  if (reached) stream.milestone = stream.tail;
}

void submit(const StreamPtr& stream, ActionPtr action) {
  if (stream->captured) return capture_action(*stream, std::move(action));
  append(*stream, std::move(action));
  throttle(*stream);
}

void synchronize(const StreamPtr& stream) {
  std::vector<WorkPtr> outstanding;
  add_outstanding(*stream, outstanding);
  for (const WorkPtr& work : outstanding) poll(work);
  for (const WorkPtr& work : outstanding) wait_for(work);
  if (stream->is_legacy()) let_host_know(ended_blocking_work());
  stream->context->check();
}

extern "C" {

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return call(__func__, [&] { create_stream(handle, flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return call(__func__, [&] { create_stream(handle, flags, priority); });
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  return call(__func__, [&] {
    const auto stream = lookup<Stream>(handle);
    stream->context->check();
    abandon_capture(*stream);
    registry<Stream>().remove(handle);
  });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return call(__func__, Allowed::kInCallback,
              [&] { deref(flags) = uncaptured_stream(handle)->flags; });
}

CUresult cuStreamGetPriority(CUstream handle, int* priority) {
  return call(__func__, [&] { deref(priority) = get_stream(handle)->priority; });
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  return call(__func__, [&] { deref(id) = uncaptured_stream(handle)->id; });
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice* device) {
  return call(__func__,
              [&] { deref(device) = uncaptured_stream(handle)->context->device->ordinal; });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    if (stream->green && release().cuda >= 12050 && release().cuda < 12080)
      refuse(CUDA_ERROR_NOT_SUPPORTED, "a green context's stream needs cuStreamGetCtx_v2");
    deref(context) = stream->green ? stream->green->as_context() : stream->context->handle;
  });
}

CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx* green_context) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    set_if_wanted(context, stream->context->handle);
    set_if_wanted(green_context, stream->green ? stream->green->handle : nullptr);
  });
}

CUresult cuStreamGetGreenCtx(CUstream handle, CUgreenCtx* green_context) {
  return call(__func__, [&] {
    const auto green = get_stream(handle)->green;
    deref(green_context) = green ? green->handle : nullptr;
  });
}

CUresult cuGreenCtxStreamCreate(CUstream* handle, CUgreenCtx green_context, unsigned flags,
                                int priority) {
  return call(__func__, [&] {
    require(flags == CU_STREAM_NON_BLOCKING, "a green context's streams must be nonblocking");
    create_stream(handle, flags, priority, lookup<GreenContext>(green_context));
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return call(__func__, Allowed::kInCallback, [&] {
    std::vector<WorkPtr> outstanding;
    add_outstanding(*get_stream(handle), outstanding);
    check_unsafe_call();
    const auto done = std::ranges::count_if(outstanding, poll);
    if (done < std::ssize(outstanding)) return CUDA_ERROR_NOT_READY;
    if (get_stream(handle)->is_legacy()) let_host_know(ended_blocking_work());
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] {
    const auto stream = uncaptured_stream(handle);
    check_unsafe_call();
    synchronize(stream);
    release_idle_pool_memory();
  });
}

}  // extern "C"
}  // namespace cupola::sim
