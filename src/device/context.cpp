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
  struct Slot {
    std::mutex mutex;
    std::atomic<bool> retained{false};
    ContextState state{};
    ContextPointer pointer;
  };
  std::array<Slot, kMostDevices> slots;
};

}  // namespace

const ContextPointer& primary_context(int device) {
  auto& slot = immortal<PrimaryContexts>().slots.at(device);
  if (slot.retained.load(std::memory_order_acquire)) return slot.pointer;

  const RelaxedCapture relaxed;
  const std::lock_guard lock{slot.mutex};
  if (!slot.retained) {
    driver().cuDevicePrimaryCtxRetain(&slot.state.handle, device);
    slot.state.device = device;
    slot.state.is_primary = true;
    // With no control block, copying the pointer touches no shared counter.
    slot.pointer = ContextPointer{Owner{}, &slot.state};
    slot.retained.store(true, std::memory_order_release);
  }
  return slot.pointer;
}

ContextPointer context_for(CUcontext handle, Owner owner) {
  for (const auto& slot : immortal<PrimaryContexts>().slots) {
    if (slot.retained.load(std::memory_order_acquire) && slot.state.handle == handle) {
      return slot.pointer;
    }
  }
  const ContextScope scope{handle};
  CUdevice device = 0;
  scope.cuda.cuCtxGetDevice(&device);
  unsigned flags = 0;
  int is_active = 0;
  scope.cuda.cuDevicePrimaryCtxGetState(device, &flags, &is_active);
  if (is_active && primary_context(device)->handle == handle) return primary_context(device);
  return std::make_shared<ContextState>(ContextState{handle, device, false, std::move(owner)});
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

void ContextScope::pop() const noexcept {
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

std::optional<Context> Context::set_current() const {
  CUcontext handle = state_of(*this).handle;
  std::optional<Context> before = current();
  detail::driver().cuCtxSetCurrent(handle);
  return before;
}

void Context::sync() const {
  const detail::ContextScope scope{state_of(*this)};
  detail::wait_interruptibly(*state_);
  scope.cuda.cuCtxSynchronize();
  collect();
}

}  // namespace cupola
