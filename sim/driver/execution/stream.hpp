#pragma once

#include <map>
#include <memory>
#include <vector>

#include "driver/core/context.hpp"
#include "driver/execution/action.hpp"
#include "driver/graph/capture.hpp"

namespace cupola::sim {

struct Stream {
  static constexpr const char* kKind = "stream";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUstream handle = nullptr;
  ContextPtr context;
  uint64_t id = 0;
  unsigned flags = 0;
  int priority = 0;
  std::shared_ptr<GreenContext> green{};
  std::map<CUstreamAttrID, CUstreamAttrValue> attributes{};  ///< Those set, but for `priority`.

  CapturePoint captured;
  WorkPtr tail;
  uint64_t submitted = 0;
  WorkPtr milestone;  ///< Earlier work that a caller who runs far ahead waits for.
  bool milestone_is_stuck = false;

  ContextQueues& queues() const { return green ? green->queues : context->queues; }
  uint64_t green_id() const { return green ? green->id : 0; }
  bool is_legacy() const { return handle == CU_STREAM_LEGACY; }
  /// Whether its work is ordered with the legacy stream's.
  bool is_blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
};

using StreamPtr = std::shared_ptr<Stream>;

StreamPtr make_default_stream(const ContextPtr& context, const std::shared_ptr<GreenContext>& green,
                              CUstream handle);

/// The stream behind a handle, the default ones included. Refuses if its context has faulted.
StreamPtr get_stream(CUstream handle);

/// Appends work, which may be null, that also waits for `prerequisites`. Never blocks.
/// Like `synchronize`, it is refused during a capture.
WorkPtr append(Stream& stream, std::shared_ptr<const Operation> operation,
               std::vector<WorkPtr> prerequisites = {});

/// Holds back a caller who is far ahead of the stream, as a full launch queue does.
/// It may release the lock, so it comes last in a call.
void throttle(Stream& stream);

/// Captures `action` if the stream is capturing; otherwise appends it, then throttles.
void submit(const StreamPtr& stream, ActionPtr action);

/// Waits for the stream's work, and refuses if the context has faulted by then.
void synchronize(const StreamPtr& stream);

}  // namespace cupola::sim
