#pragma once

#include <cuda.h>

#include <cstdint>
#include <vector>

namespace cupola::sim {

/// What the driver remembers about one of the program's threads.
struct ThreadState {
  uint64_t id = 0;
  std::vector<CUcontext> contexts;  ///< The last one is current.
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

ThreadState& this_thread();

/// Set while a _ptsz or _ptds function runs: the null stream then means the thread's own.
inline thread_local bool null_stream_is_per_thread = false;

}  // namespace cupola::sim
