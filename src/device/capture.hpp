#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include <cupola/core/callable.hpp>

#include "core/release.hpp"
#include "device/context_state.hpp"

namespace cupola {
class Event;
class KernelCall;
struct Memcpy;
struct Memset;
}  // namespace cupola

/// What every layer needs in order to live with stream capture, Cupola's own or another library's.
namespace cupola::detail {

class StreamScope;

/// Wraps calls that the caller did not ask for. Without it, freeing or unloading anything spoils
/// every capture in global mode, on any thread.
class RelaxedCapture {
 public:
  RelaxedCapture() : cuda_(driver()) { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    const auto& exchange = cuda_.cuThreadExchangeStreamCaptureMode;
    if (const CUresult status = exchange.pointer(&mode_); status != CUDA_SUCCESS) [[unlikely]] {
      warn_if_failed(status, "restoring the thread's capture mode", exchange.name);
    }
  }

 private:
  const Driver& cuda_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Where a stream's next operation would be captured to; `graph` is null if nowhere.
struct CapturePoint {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  cuuint64_t id = 0;
  /// Valid until the next call on the stream. `edges` may be null.
  std::span<const CUgraphNode> after;
  const CUgraphEdgeData* edges = nullptr;
};
CapturePoint capture_point(const StreamScope& stream);

/// Throws unless one of Cupola's builders is capturing the stream: an input means nothing
/// elsewhere.
void require_own_capture(const StreamScope& stream, std::string_view input);

struct CapturedNode {
  CUgraph graph;
  CUgraphNode handle;
  const ContextPointer& context;
};

/// A graph of Cupola's own, which wants to know what its captured nodes are.
class CaptureListener {
 public:
  virtual ~CaptureListener() = default;
  virtual void adopt(const CapturedNode& node, const KernelCall& call) = 0;
  virtual void adopt(const CapturedNode& node, const Memcpy& copy) = 0;
  virtual void adopt(const CapturedNode& node, const Memset& fill) = 0;
  /// These add the node themselves, after the work that has been captured so far.
  virtual void append(const StreamScope& stream, Callable<> callback) = 0;
  virtual void append(const StreamScope& stream, const Event& recorded) = 0;
};

/// Null for another library's graph.
std::shared_ptr<CaptureListener> listener_of(CUgraph graph);

/// A null listener ends it.
void listen_to_capture(CUgraph graph, std::weak_ptr<CaptureListener> listener);

/// Whether any of those captures is under way. A call about a whole context would spoil it.
bool is_any_builder_capturing();

/// Has `graph`, and all that is made from it, keep `held` until the driver is done with them.
/// The graph gets the one reference to the returned object.
CUuserObject attach_to_graph(CUgraph graph, std::unique_ptr<Releasable> held);

/// For what a node uses when its own record could not be made, and the node cannot be taken back.
/// If the graph cannot keep it either, a leak is better than a dangling pointer.
void attach_or_leak(const std::function<CUgraph()>& graph, const Owner& used) noexcept;

/// Follows a call that a capturing stream has recorded. `operation` describes it and owns what it
/// uses; the graph keeps it, whoever's graph that is.
template <class Operation>
void note_captured(const std::same_as<StreamScope> auto& stream, const Operation& operation) {
  try {
    const CapturePoint point = capture_point(stream);
    if (!point.graph) return;
    if (const auto listener = listener_of(point.graph); listener && point.after.size() == 1) {
      listener->adopt({point.graph, point.after[0], stream.context}, operation);
    } else {
      attach_to_graph(point.graph, std::make_unique<Held<Operation>>(operation));
    }
  } catch (...) {
    attach_or_leak([&] { return capture_point(stream).graph; },
                   std::make_shared<Operation>(operation));
    throw;
  }
}

}  // namespace cupola::detail
