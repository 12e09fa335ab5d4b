#pragma once

#include <stop_token>

#include "code/workers/nvrtc_job.hpp"

/// Processes that run NVRTC, whose front end takes one program at a time in each process.
///
/// They are started on demand, and end after some idle seconds or with their parent.
namespace cupola::detail {

/// The worker's end of its socket.
constexpr int kWorkerSocket = 3;

std::filesystem::path worker_program();
/// As many as the processors and the memory allow; 0 if the program is not installed.
unsigned most_workers();

/// The worker ended before it had answered.
struct WorkerCrash : CompileError {
  using CompileError::CompileError;
};

/// Waits for a free worker, and for its answer. A stop, or Ctrl-C, ends the worker and throws.
NvrtcResult run_in_worker(NvrtcJob job, std::optional<HeaderDestination> destination = {},
                          const std::stop_token& stop = {});

/// Has a process of its own precompile a header, at the lowest priority.
void precompile_in_background(NvrtcJob job, HeaderDestination destination);

/// The worker's `main`.
extern "C" int cupola_serve_compiles(const char* nvrtc_path, bool is_heap_fixed);

}  // namespace cupola::detail
