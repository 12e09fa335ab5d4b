#include "driver/execution/event.hpp"

#include "driver/execution/stream.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

std::shared_ptr<Event> get_event(CUevent handle) {
  auto event = lookup<Event>(handle);
  event->context->check();
  return event;
}

/// For the calls that ask whether an event has happened.
std::shared_ptr<Event> get_uncaptured_event(CUevent handle) {
  auto event = get_event(handle);
  if (const auto& capture = event->captured.capture) {
    require(!capture->streams.empty(), "the event was recorded in a capture that has ended");
    capture->spoil(CUDA_ERROR_CAPTURED_EVENT, "the host asked about a captured event");
  }
  return event;
}

/// An external record or wait becomes a node of the capture's graph.
void capture_external(Stream& stream, CUgraphNodeType type, CUevent event) {
  if (!stream.captured) {
    refuse(CUDA_ERROR_ILLEGAL_STATE, "an event can be external only to a capture");
  }
  capture_action(stream, std::make_shared<EventAction>(type, event));
}

void record_event(CUevent handle, CUstream stream_handle, unsigned flags) {
  const auto event = get_event(handle);
  const auto stream = get_stream(stream_handle);
  require_flags(flags, CU_EVENT_RECORD_EXTERNAL);
  if (event->context != stream->context) {
    refuse(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
  }
  if (flags != 0) return capture_external(*stream, CU_GRAPH_NODE_TYPE_EVENT_RECORD, handle);
  if (stream->captured) {
    stream->captured.capture->check();
    event->captured = stream->captured;
    return;
  }
  event->set_record(append(*stream, nullptr));
  throttle(*stream);
}

CUresult elapsed_time(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  float& result = deref(milliseconds);
  const auto start = get_uncaptured_event(start_handle);
  const auto end = get_uncaptured_event(end_handle);
  if (((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) != 0) {
    refuse(CUDA_ERROR_INVALID_HANDLE, "an event was created with timing disabled");
  }
  if (!start->record || !end->record) {
    refuse(CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded");
  }
  if (start->context != end->context) {
    refuse(CUDA_ERROR_INVALID_HANDLE, "the events belong to different contexts");
  }
  const bool started = poll(start->record);
  if (!poll(end->record) || !started) return CUDA_ERROR_NOT_READY;
  const auto elapsed = end->record->finished_at - start->record->finished_at;
  result = std::chrono::duration<float, std::milli>(elapsed).count();
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return call(__func__, [&] {
    const auto context = current_context();
    CUevent& result = deref(handle);
    require_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
    require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0,
            "an interprocess event must have timing disabled");
    result = registry<Event>().add({.context = context, .flags = flags})->handle;
  });
}

CUresult cuEventDestroy_v2(CUevent handle) {
  return call(__func__, [&] { registry<Event>().remove(get_event(handle)->handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return call(__func__, [&] { record_event(handle, stream, 0); });
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
  return call(__func__, [&] { record_event(handle, stream, flags); });
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
  return call(__func__, [&] {
    const auto stream = get_stream(stream_handle);
    const auto event = get_event(handle);
    require_flags(flags, CU_EVENT_WAIT_EXTERNAL);
    if (flags != 0) return capture_external(*stream, CU_GRAPH_NODE_TYPE_WAIT_EVENT, handle);
    const WorkPtr awaited = event->awaited_work();
    if (!awaited && !event->captured) return;
    if (stream->captured || event->captured) return capture_wait(stream, event->captured);
    append(*stream, nullptr, {awaited});
    throttle(*stream);
  });
}

CUresult cuCtxRecordEvent(CUcontext context_handle, CUevent handle) {
  return call(__func__, [&] {
    const auto context = context_or_current(context_handle);
    const auto event = get_event(handle);
    if (event->context != context) {
      refuse(CUDA_ERROR_INVALID_HANDLE, "the event belongs to another context");
    }
    check_no_capture_in(*context);
    std::vector<WorkPtr> queued(context->unfinished.begin(), context->unfinished.end());
    if (const auto green = green_context_of(context_handle))
      std::erase_if(queued, [&](const WorkPtr& work) { return work->green != green->id; });
    event->set_record(schedule({context}, queued));
  });
}

CUresult cuCtxWaitEvent(CUcontext context_handle, CUevent handle) {
  return call(__func__, [&] {
    const auto context = context_or_current(context_handle);
    const auto event = get_uncaptured_event(handle);
    check_no_capture_in(*context);
    const auto green = green_context_of(context_handle);
    WorkPtr& barrier = (green ? green->queues : context->queues).barrier;
    barrier = schedule({context}, std::array{barrier, event->awaited_work()});
  });
}

CUresult cuEventQuery(CUevent handle) {
  return call(__func__, Allowed::kInCallback, [&] {
    const auto event = get_uncaptured_event(handle);
    check_unsafe_call();
    return event->is_done() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, [&] {
    const auto event = get_uncaptured_event(handle);
    check_unsafe_call();
    wait_for(event->awaited_work());
    release_idle_pool_memory();
    event->context->check();
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, [&] { return elapsed_time(milliseconds, start, end); });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, [&] { return elapsed_time(milliseconds, start, end); });
}

}  // extern "C"
}  // namespace cupola::sim
