#include <array>
#include <mutex>

#include <cupola/core/lifetime.hpp>
#include <cupola/device/device.hpp>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "device/context_state.hpp"
#include "device/waiting.hpp"

namespace cupola {
namespace detail {
namespace {

struct PrimaryContexts {
  /// Never freed, so that references to it stay good after a reset.
  struct Retained {
    ContextState state{};
    /// With no control block, copying the pointer touches no shared counter.
    ContextPointer pointer{Owner{}, &state};
    const Retained* before = nullptr;
  };
  struct Slot {
    /// Null until first used, and again once it is seen to have been reset.
    const ContextPointer* live() const {
      const Retained* last = retained.load(std::memory_order_acquire);
      return last && !last->state.is_reset.load(std::memory_order_relaxed) ? &last->pointer
                                                                           : nullptr;
    }

    std::mutex mutex;
    std::atomic<const Retained*> retained{nullptr};
  };

  std::array<Slot, kMostDevices> slots;
};

bool detect_resets() noexcept {
  bool is_any_reset = false;
  for (const auto& slot : immortal<PrimaryContexts>().slots) {
    const ContextPointer* context = slot.live();
    is_any_reset |= context && look_for_reset(**context) == CUDA_SUCCESS && (*context)->is_reset;
  }
  return is_any_reset;
}

}  // namespace

CUresult look_for_reset(const ContextState& context) noexcept {
  if (!context.is_primary || context.is_reset) return CUDA_SUCCESS;
  unsigned long long id = 0;
  const CUresult status = started_driver.load()->cuCtxGetId.pointer(context.handle, &id);
  if (status == CUDA_ERROR_CONTEXT_IS_DESTROYED || status == CUDA_ERROR_INVALID_CONTEXT ||
      (status == CUDA_SUCCESS && id != context.id)) {
    has_reported_fault = false;
    context.is_reset = true;
  }
  return context.is_reset || is_fault(status) ? CUDA_SUCCESS : status;
}

bool has_been_reset(const ContextState& context) {
  driver().cuCtxGetId.check(look_for_reset(context));
  return context.is_reset;
}

void refuse_reset_context() { throw StateError(std::string{kResetAdvice}); }

const ContextPointer& primary_context(int device) {
  auto& slot = immortal<PrimaryContexts>().slots.at(device);
  if (const ContextPointer* live = slot.live()) return *live;

  const RelaxedCapture relaxed;
  const std::lock_guard lock{slot.mutex};
  if (const ContextPointer* live = slot.live()) return *live;
  auto fresh = std::make_unique<PrimaryContexts::Retained>();
  driver().cuDevicePrimaryCtxRetain(&fresh->state.handle, device);
  driver().cuCtxGetId(fresh->state.handle, &fresh->state.id);
  fresh->state.device = device;
  fresh->state.is_primary = true;
  fresh->before = slot.retained;
  reset_detector = detect_resets;
  slot.retained.store(fresh.get(), std::memory_order_release);
  return fresh.release()->pointer;
}

const ContextPointer& checked_primary_context(int device) {
  has_been_reset(*primary_context(device));
  return primary_context(device);
}

ContextPointer context_for(CUcontext handle, Owner owner) {
  for (const auto& slot : immortal<PrimaryContexts>().slots) {
    const auto* last = slot.retained.load(std::memory_order_acquire);
    if (last && last->state.handle == handle) return primary_context(last->state.device);
  }
  if (ContextPointer green = find_green_context(handle)) return green;
  const ContextScope scope{handle};
  CUdevice device = 0;
  scope.cuda.cuCtxGetDevice(&device);
  unsigned flags = 0;
  int is_active = 0;
  scope.cuda.cuDevicePrimaryCtxGetState(device, &flags, &is_active);
  if (is_active && primary_context(device)->handle == handle) return primary_context(device);
  unsigned long long id = 0;
  scope.cuda.cuCtxGetId(handle, &id);
  return ContextPointer{new ContextState{handle, device, false, std::move(owner), id}};
}

CUcontext context_of_stream(CUstream stream) {
  const Driver& cuda = driver();
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  // Before CUDA 13, cuStreamGetCtx may refuse a green context's stream.
  if (cuda.version < 13000) cuda.cuStreamGetGreenCtx(stream, &green);
  green ? cuda.cuCtxFromGreenCtx(&context, green) : cuda.cuStreamGetCtx(stream, &context);
  return context;
}

void record_context(const ContextState& context, CUevent event) {
  const Driver& cuda = driver();
  if (cuda.cuCtxRecordEvent) return cuda.cuCtxRecordEvent(context.handle, event);
  ContextScope{context}.cuda.cuCtxSynchronize();
}

ContextPointer ambient_context(CUcontext current) {
  return current ? context_for(current) : primary_context(0);
}

ContextPointer context_on(int device) {
  if (device < 0) return any_context();
  CUcontext current = current_context(driver());
  const ContextPointer context = current ? context_for(current) : nullptr;
  return context && context->device == device ? context : primary_context(device);
}

ContextPointer any_context() {
  const Driver& cuda = driver();
  if (CUcontext current = current_context(cuda)) return context_for(current);
  for (int device = 0; device < Device::count(); ++device) {
    unsigned flags = 0;
    int is_active = 0;
    cuda.cuDevicePrimaryCtxGetState(device, &flags, &is_active);
    if (is_active) return primary_context(device);
  }
  return primary_context(0);
}

void warn_if_failed(CUresult status, const char* action, const char* call) noexcept {
  if (status == CUDA_SUCCESS || status == CUDA_ERROR_DEINITIALIZED || is_fault(status)) return;
  warn(fmt::format("{}: {} failed with CUDA error {}", action, call, static_cast<int>(status)));
}

namespace {

struct Switches {
  int depth = 0;
  CUcontext outermost = nullptr;
};
constinit thread_local Switches switches;

}  // namespace

CUcontext ContextScope::callers_context() {
  return switches.depth > 0 ? switches.outermost : current_context(driver());
}

void ContextScope::push(CUcontext context, CUcontext current) {
  cuda.cuCtxPushCurrent(context);
  pushed_ = true;
  if (switches.depth++ == 0) switches.outermost = current;
}

void ContextScope::pop() const noexcept {
  --switches.depth;
  CUcontext popped = nullptr;
  warn_if_failed(cuda.cuCtxPopCurrent.attempt(&popped), "restoring the thread's context",
                 cuda.cuCtxPopCurrent.name);
}

}  // namespace detail

using detail::Access;
using detail::state_of;

Context Context::borrow(CUctx_st* handle, Owner owner) {
  if (!handle) throw ValueError("cannot borrow a null context");
  return Access::wrap<Context>(detail::context_for(handle, std::move(owner)));
}

std::optional<Context> Context::current() {
  CUcontext handle = nullptr;
  detail::driver().cuCtxGetCurrent(&handle);
  if (!handle) return std::nullopt;
  return borrow(handle);
}

CUctx_st* Context::handle() const noexcept { return state_ ? state_->handle : nullptr; }

Device Context::device() const { return Device{state_of(*this).device}; }

bool Context::is_green() const noexcept { return state_ && state_->green; }

std::optional<Context> Context::set_current() const {
  CUcontext handle = state_of(*this).handle;
  std::optional<Context> before = current();
  detail::driver().cuCtxSetCurrent(handle);
  // A green context must not be destroyed while a thread has it current.
  thread_local detail::ContextPointer made_current;
  made_current = state_;
  return before;
}

void Context::sync() const {
  const detail::ContextScope scope{state_of(*this)};
  detail::wait_interruptibly(*state_);
  scope.cuda.cuCtxSynchronize();
  collect();
}

}  // namespace cupola
