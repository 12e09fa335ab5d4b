#pragma once

#include <array>
#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "driver/core/device.hpp"
#include "driver/core/registry.hpp"
#include "driver/execution/scheduler.hpp"

namespace cupola::sim {

struct Stream;

/// What a green context has of its own, as any other context does.
struct ContextQueues {
  std::shared_ptr<Stream> legacy_stream;
  std::map<uint64_t, std::shared_ptr<Stream>> per_thread_streams;
  WorkPtr barrier;  ///< What cuCtxWaitEvent has all later work wait for.
};

struct Context {
  static constexpr const char* kKind = "context";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_CONTEXT;

  CUcontext handle = nullptr;
  uint64_t id = 0;
  Device* device = nullptr;
  unsigned flags = 0;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  /// Indexed by CUlimit.
  std::array<size_t, CU_LIMIT_CIG_ENABLED + 1> limits{
      1024, 8650752, 8388608, 0, 2048, 64, 9830400, hardware::kSharedPerBlockOptIn, 0};
  size_t heap_in_use = 0;
  std::set<uint64_t> peers;  ///< The ids of contexts whose memory its kernels may use.

  ContextQueues queues{};
  std::list<WorkPtr> unfinished;  ///< Owns the context's work, oldest first.

  std::optional<Refusal> fault;
  /// Tells running kernels to stop.
  std::unique_ptr<std::atomic<bool>> cancel = std::make_unique<std::atomic<bool>>(false);

  bool is_primary() const { return handle == device->primary_context; }
  CUresult status() const { return fault ? fault->code() : CUDA_SUCCESS; }

  /// The first fault sticks until the context is destroyed.
  void set_fault(const Refusal& cause) {
    if (!fault) fault = cause;
    *cancel = true;
  }

  /// Refuses with the fault, if there is one, so that every call that reports it logs its cause.
  void check() const {
    if (fault) throw Refusal(*fault);
  }
};

using ContextPtr = std::shared_ptr<Context>;

/// A share of a primary context's multiprocessors, with default streams of its own.
struct GreenContext {
  static constexpr const char* kKind = "green context";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_CONTEXT;

  CUgreenCtx handle = nullptr;
  uint64_t id = 0;
  ContextPtr primary;
  CUdevResource sms{};
  ContextQueues queues{};

  CUcontext as_context() const { return reinterpret_cast<CUcontext>(handle); }
};

/// Null unless `handle`, or the current context if that is null, is a green one.
std::shared_ptr<GreenContext> green_context_of(CUcontext handle);
/// The context behind a handle, which may be a green one's.
ContextPtr context_named(CUcontext handle);
uint64_t next_context_id();

/// The calling thread's context; refuses if there is none, or if it has faulted.
ContextPtr current_context();
/// The same for `handle`, where null means the current context.
ContextPtr context_or_current(CUcontext handle);

}  // namespace cupola::sim
