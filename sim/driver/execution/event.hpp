#pragma once

#include "driver/core/context.hpp"
#include "driver/graph/capture.hpp"

namespace cupola::sim {

class SharedEvent;

struct Event {
  static constexpr const char* kKind = "event";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUevent handle = nullptr;
  ContextPtr context;
  unsigned flags = 0;
  WorkPtr record;         ///< The point that it was last recorded at; null if it never was.
  CapturePoint captured;  ///< Set if it was last recorded in a capture.
  std::shared_ptr<SharedEvent> shared;  ///< Set once other processes may record it too.

  void set_record(WorkPtr work);
  /// These two are about its latest record, in any process.
  bool is_done() const;
  WorkPtr awaited_work() const;
};

}  // namespace cupola::sim
