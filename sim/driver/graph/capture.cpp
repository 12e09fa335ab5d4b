#include "driver/graph/capture.hpp"

#include <algorithm>

#include "driver/core/thread_state.hpp"
#include "driver/execution/stream.hpp"

namespace cupola::sim {
namespace {

using CapturePtr = std::shared_ptr<Capture>;

uint64_t last_capture_id = 0;

std::vector<CapturePtr>& active_captures() { return immortal<std::vector<CapturePtr>>(); }

template <class Predicate>
void spoil_captures(Predicate conflicts, CUresult code, const char* reason) {
  bool any = false;
  for (const CapturePtr& capture : active_captures()) {
    if (!conflicts(*capture)) continue;
    if (!capture->invalidated_by) capture->invalidated_by = reason;
    any = true;
  }
  if (any) throw Refusal(code, reason);
}

bool conflicts_with_legacy_stream(const Capture& capture, const Stream& stream) {
  return stream.is_legacy() && std::ranges::any_of(capture.streams, [&](const StreamPtr& member) {
           return member->is_blocking() && &member->queues() == &stream.queues();
         });
}

void check_capture_mode(CUstreamCaptureMode mode) {
  const auto value = static_cast<unsigned>(mode);
  require(value <= CU_STREAM_CAPTURE_MODE_RELAXED, "there is no capture mode {}", value);
}

void join_capture(const StreamPtr& stream, const CapturePtr& capture) {
  stream->captured.capture = capture;
  capture->streams.push_back(stream);
}

/// With no graph, it makes one.
void begin_capture(CUstream handle, CUstreamCaptureMode mode, GraphPtr graph, Dependencies after) {
  const auto stream = get_stream(handle);
  check_capture_mode(mode);
  if (stream->is_legacy()) {
    refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
  }
  if (stream->captured) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
  if (!graph) graph = registry<Graph>().add({});
  check_not_being_captured(graph->handle);
  for (const CUgraphNode node : after.nodes) node_in(*graph, node);
  active_captures().push_back(std::make_shared<Capture>(Capture{
      .id = ++last_capture_id, .mode = mode, .thread = this_thread().id, .graph = graph->handle}));
  join_capture(stream, active_captures().back());
  stream->captured.after = std::move(after);
}

void close_capture(const CapturePtr& capture) {
  for (const StreamPtr& stream : std::exchange(capture->streams, {})) stream->captured = {};
  capture->loose_ends.clear();
  std::erase(active_captures(), capture);
}

/// A failed capture takes its graph with it.
void discard_capture(const CapturePtr& capture) {
  close_capture(capture);
  const auto graph = registry<Graph>().find(capture->graph);
  if (graph && graph->owner == nullptr) destroy_graph(capture->graph);
}

void check_can_end(Capture& capture, const Stream& origin) {
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture.thread != this_thread().id) {
    refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
  }
  const auto graph = captured_graph(origin);
  for (const CUgraphNode node : origin.captured.after.nodes) capture.loose_ends.erase(node);
  for (const CUgraphNode node : capture.loose_ends) {
    if (node_in(*graph, node).out.empty()) {
      refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
             "work captured in another stream has not been joined to this one");
    }
  }
}

CUstreamCaptureStatus capture_status(const Stream& stream) {
  for (const CapturePtr& capture : active_captures()) {
    if (conflicts_with_legacy_stream(*capture, stream)) {
      refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is capturing");
    }
  }
  if (!stream.captured) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.captured.capture->invalidated_by ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                 : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

CUresult get_capture_info(const char* function, CUstream handle, CUstreamCaptureStatus* status,
                          cuuint64_t* id = nullptr, CUgraph* graph = nullptr,
                          const CUgraphNode** nodes = nullptr,
                          const CUgraphEdgeData** data = nullptr, size_t* count = nullptr) {
  return call(function, Allowed::kInCallback, [&] {
    const auto stream = get_stream(handle);
    deref(status) = capture_status(*stream);
    const auto& [capture, after] = stream->captured;
    const bool active = *status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    set_if_wanted(id, active ? capture->id : 0);
    set_if_wanted(graph, active ? capture->graph : nullptr);
    set_if_wanted(nodes, active ? after.nodes.data() : nullptr);
    set_if_wanted(data, active ? after.data.data() : nullptr);
    set_if_wanted(count, active ? after.nodes.size() : 0);
  });
}

CUresult update_dependencies(const char* function, CUstream handle, const CUgraphNode* nodes,
                             const CUgraphEdgeData* data, size_t count, unsigned flags) {
  return call(function, [&] {
    const auto stream = get_stream(handle);
    require_flags(flags, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    auto& [capture, after] = stream->captured;
    if (!capture) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    const auto given = Dependencies::from(nodes, data, count);
    const auto graph = captured_graph(*stream);
    for (const CUgraphNode node : given.nodes) node_in(*graph, node);
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) {
      for (const CUgraphNode node : std::exchange(after, {}).nodes) capture->loose_ends.erase(node);
    }
    after.merge(given);
  });
}

}  // namespace

void Capture::spoil(CUresult code, const std::string& reason) {
  if (!invalidated_by) invalidated_by = reason;
  throw Refusal(code, reason);
}

void Capture::check() const {
  if (invalidated_by) {
    refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was invalidated earlier: {}",
           *invalidated_by);
  }
}

GraphPtr captured_graph(const Stream& stream) {
  stream.captured.capture->check();
  return lookup<Graph>(stream.captured.capture->graph);
}

void advance_capture(Stream& stream, const Node& node) {
  auto& [capture, after] = stream.captured;
  for (const CUgraphNode earlier : after.nodes) capture->loose_ends.erase(earlier);
  capture->loose_ends.insert(node.handle);
  after = Dependencies::from(&node.handle, nullptr, 1);
}

void capture_action(Stream& stream, ActionPtr action) {
  advance_capture(stream,
                  add_node(*captured_graph(stream), stream.captured.after, std::move(action)));
}

void capture_wait(const StreamPtr& stream, const CapturePoint& event) {
  const CapturePtr own = stream->captured.capture;
  if (own) own->check();
  if (!event) {
    own->spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
               "a capturing stream waited for an event from outside the capture");
  }
  require(!event.capture->streams.empty(), "the event was recorded in a capture that has ended");
  event.capture->check();
  if (stream->is_legacy()) {
    event.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                         "the legacy stream waited for a captured event");
  }
  if (!own) {
    join_capture(stream, event.capture);
  } else if (own != event.capture) {
    spoil_captures([&](const Capture& c) { return &c == own.get() || &c == event.capture.get(); },
                   CUDA_ERROR_STREAM_CAPTURE_MERGE, "a stream waited for another capture's event");
  }
  stream->captured.after.merge(event.after);
}

void check_outside_capture(const Stream& stream) {
  if (const CapturePtr& capture = stream.captured.capture) {
    capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                   "a call that cannot be captured was made on a capturing stream");
  }
  spoil_captures([&](const Capture& c) { return conflicts_with_legacy_stream(c, stream); },
                 CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "the legacy stream was used while a blocking stream was capturing");
}

void check_unsafe_call() {
  if (active_captures().empty()) return;
  const ThreadState& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  const auto forbids = [&](const Capture& capture) {
    if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  };
  spoil_captures(
      forbids, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
      "a call that allocates, frees or waits was made, which the capture's mode forbids");
}

void check_no_capture_in(const Context& context) {
  const auto is_inside = [&](const StreamPtr& stream) { return stream->context.get() == &context; };
  spoil_captures([&](const Capture& c) { return std::ranges::any_of(c.streams, is_inside); },
                 CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "the context was synchronized while one of its streams was capturing");
}

void check_not_being_captured(CUgraph graph) {
  if (std::ranges::count(active_captures(), graph, &Capture::graph) > 0) {
    refuse(CUDA_ERROR_ILLEGAL_STATE, "a stream is capturing into the graph");
  }
}

void abandon_capture(Stream& stream) {
  const CapturePtr capture = stream.captured.capture;
  if (capture && capture->streams.front().get() == &stream) discard_capture(capture);
}

void abandon_captures_in(const Context& context) {
  for (const CapturePtr& capture : std::vector(active_captures())) {
    if (capture->streams.front()->context.get() == &context) discard_capture(capture);
  }
}

extern "C" {

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return call(__func__, [&] { begin_capture(stream, mode, nullptr, {}); });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* after,
                                     const CUgraphEdgeData* data, size_t count,
                                     CUstreamCaptureMode mode) {
  return call(__func__, [&] {
    begin_capture(stream, mode, lookup<Graph>(graph), Dependencies::from(after, data, count));
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    set_if_wanted(graph, nullptr);
    const CapturePtr capture = stream->captured.capture;
    if (!capture) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (capture->streams.front() != stream) {
      capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                     "the capture was ended in a stream that did not begin it");
    }
    try {
      check_can_end(*capture, *stream);
    } catch (const Refusal&) {
      discard_capture(capture);
      throw;
    }
    close_capture(capture);
    set_if_wanted(graph, capture->graph);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return get_capture_info(__func__, stream, status);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  return get_capture_info(__func__, stream, status, id);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, size_t* count) {
  return get_capture_info(__func__, stream, status, id, graph, nodes, nullptr, count);
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes,
                                   const CUgraphEdgeData** data, size_t* count) {
  return get_capture_info(__func__, stream, status, id, graph, nodes, data, count);
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, size_t count,
                                           unsigned flags) {
  return update_dependencies(__func__, stream, nodes, nullptr, count, flags);
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode* nodes,
                                              const CUgraphEdgeData* data, size_t count,
                                              unsigned flags) {
  return update_dependencies(__func__, stream, nodes, data, count, flags);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, Allowed::kInCallback, [&] {
    check_capture_mode(deref(mode));
    std::swap(*mode, this_thread().capture_mode);
  });
}

}  // extern "C"
}  // namespace cupola::sim
