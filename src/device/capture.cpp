#include "device/capture.hpp"

#include <mutex>
#include <unordered_map>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {
namespace {

struct CaptureListeners {
  std::mutex mutex;
  std::unordered_map<CUgraph, std::weak_ptr<CaptureListener>> by_graph;
};

}  // namespace

std::shared_ptr<CaptureListener> listener_of(CUgraph graph) {
  auto& listeners = immortal<CaptureListeners>();
  const std::lock_guard lock{listeners.mutex};
  const auto found = listeners.by_graph.find(graph);
  return found == listeners.by_graph.end() ? nullptr : found->second.lock();
}

void listen_to_capture(CUgraph graph, std::weak_ptr<CaptureListener> listener) {
  auto& listeners = immortal<CaptureListeners>();
  const std::lock_guard lock{listeners.mutex};
  if (listener.expired()) {
    listeners.by_graph.erase(graph);
  } else {
    listeners.by_graph[graph] = std::move(listener);
  }
}

bool is_any_builder_capturing() {
  auto& listeners = immortal<CaptureListeners>();
  const std::lock_guard lock{listeners.mutex};
  return !listeners.by_graph.empty();
}

CapturePoint capture_point(const StreamScope& stream) {
  CapturePoint point;
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
  stream.cuda.cuStreamGetCaptureInfo(stream.handle, &point.status, &point.id, &point.graph, &nodes,
                                     &point.edges, &count);
  if (point.status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return {.status = point.status};
  point.after = {nodes, count};
  return point;
}

void require_own_capture(const StreamScope& stream, std::string_view input) {
  if (!stream.is_capturing() || !listener_of(capture_point(stream).graph)) {
    fail<ValueError>("the input '{}' has no value here: use it in a node, or on a GraphBuilder",
                     input);
  }
}

CUuserObject attach_to_graph(CUgraph graph, std::unique_ptr<Releasable> held) {
  const Driver& cuda = driver();
  CUuserObject object = nullptr;
  cuda.cuUserObjectCreate(
      &object, held.get(), [](void* state) { defer_release(static_cast<Releasable*>(state)); }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  [[maybe_unused]] const Releasable* now_the_drivers = held.release();
  const CUresult status =
      cuda.cuGraphRetainUserObject.attempt(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (status != CUDA_SUCCESS) static_cast<void>(cuda.cuUserObjectRelease.attempt(object, 1));
  cuda.cuGraphRetainUserObject.check(status);
  return object;
}

void attach_or_leak(const std::function<CUgraph()>& graph, const Owner& used) noexcept {
  try {
    attach_to_graph(graph(), std::make_unique<Held<Owner>>(used));
  } catch (...) {
    static_cast<void>(new (std::nothrow) Owner(used));
  }
}

}  // namespace cupola::detail
