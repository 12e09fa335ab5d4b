#include "driver/core/context.hpp"

#include "driver/code/code.hpp"
#include "driver/core/thread_state.hpp"
#include "driver/execution/event.hpp"
#include "driver/execution/stream.hpp"
#include "driver/memory/address_space.hpp"
#include "driver/memory/pool.hpp"
#include "driver/texture/texture.hpp"

namespace cupola::sim {
namespace {

constexpr unsigned kContextApiVersion = 3020;

CUcontext current_handle() {
  const auto& stack = this_thread().contexts;
  return stack.empty() ? nullptr : stack.back();
}

/// Like `context_or_current`, but lets a faulted context pass.
ContextPtr find_context(CUcontext handle) {
  if (const auto green = green_context_of(handle)) return lookup<Context>(green->primary->handle);
  if (handle != nullptr) return lookup<Context>(handle);
  handle = current_handle();
  if (handle == nullptr) refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  auto context = registry<Context>().find(handle);
  if (!context) refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been destroyed");
  return context;
}

/// A primary context keeps its handle and its device, and may be made current, while it is
/// inactive.
CUdevice device_of_context(CUcontext handle) {
  auto* const named = handle != nullptr ? handle : current_handle();
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    if (named != nullptr && get_device(ordinal).primary_context == named) return ordinal;
  }
  return find_context(handle)->device->ordinal;
}

void check_can_be_current(CUcontext handle) { device_of_context(handle); }

void check_context_flags(unsigned flags) {
  require_flags(flags, CU_CTX_FLAGS_MASK);
  const unsigned policy = flags & CU_CTX_SCHED_MASK;
  require((policy & (policy - 1)) == 0, "the flags {:#x} name two scheduling policies", flags);
}

CUcontext create_context(Device& device, unsigned flags, CUcontext handle) {
  const ContextPtr context = registry<Context>().add(
      {.handle = handle, .id = next_context_id(), .device = &device, .flags = flags});
  context->queues.legacy_stream = make_default_stream(context, nullptr, CU_STREAM_LEGACY);
  ++device.contexts;
  device.publish();
  return context->handle;
}

template <class T>
void remove_all_in(const ContextPtr& context) {
  const auto belongs = [&](const T& object) { return object.context == context; };
  for (const auto& object : registry<T>().select(belongs)) registry<T>().remove(object->handle);
}

void destroy_context(CUcontext handle) {
  const auto context = registry<Context>().find(handle);
  if (!context) return;
  registry<Context>().remove(handle);
  abandon_captures_in(*context);
  remove_all_in<Stream>(context);
  remove_all_in<Event>(context);
  remove_all_in<TextureObject>(context);
  remove_all_in<MipmappedArray>(context);
  remove_all_in<Array>(context);
  wait_for_context(context);
  unload_modules_of(*context);
  free_allocations_of(*context);
  context->queues = {};
  --context->device->contexts;
  context->device->publish();
}

void create_and_push(CUcontext* handle, unsigned flags, CUdevice device) {
  check_context_flags(flags);
  CUcontext& result = deref(handle);
  result = create_context(get_device(device), flags, nullptr);
  this_thread().contexts.push_back(result);
}

void synchronize_context(CUcontext handle) {
  const auto context = context_or_current(handle);
  check_no_capture_in(*context);
  wait_for_context(context);
  release_idle_pool_memory();
  context->check();
}

size_t& context_limit(Context& context, CUlimit limit) {
  const auto index = static_cast<size_t>(limit);
  require(index < CU_LIMIT_MAX, "there is no limit {}", index);
  if (index >= context.limits.size() || limit == CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH) {
    refuse(CUDA_ERROR_UNSUPPORTED_LIMIT, "this device has no limit {}", index);
  }
  return context.limits[index];
}

}  // namespace

uint64_t next_context_id() {
  static uint64_t last = 0;
  return ++last;
}

std::shared_ptr<GreenContext> green_context_of(CUcontext handle) {
  if (registry<GreenContext>().size() == 0) return nullptr;
  return registry<GreenContext>().find(
      reinterpret_cast<CUgreenCtx>(handle != nullptr ? handle : current_handle()));
}

ContextPtr context_named(CUcontext handle) {
  return handle != nullptr ? find_context(handle) : lookup<Context>(handle);
}

ContextPtr context_or_current(CUcontext handle) {
  auto context = find_context(handle);
  context->check();
  return context;
}

ContextPtr current_context() { return context_or_current(nullptr); }

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice ordinal) {
  return call(__func__, [&] {
    CUcontext& result = deref(handle);
    Device& device = get_device(ordinal);
    if (!registry<Context>().find(device.primary_context)) {
      device.primary_context = create_context(device, device.primary_flags, device.primary_context);
    }
    ++device.primary_references;
    result = device.primary_context;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice ordinal) {
  return call(__func__, [&] {
    Device& device = get_device(ordinal);
    if (device.primary_references == 0) {
      refuse(CUDA_ERROR_INVALID_CONTEXT, "the primary context of device {} is not retained",
             ordinal);
    }
    if (--device.primary_references > 0) return;
    device.primary_flags = 0;
    destroy_context(device.primary_context);
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice ordinal) {
  return call(__func__, [&] { destroy_context(get_device(ordinal).primary_context); });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice ordinal, unsigned flags) {
  return call(__func__, [&] {
    Device& device = get_device(ordinal);
    check_context_flags(flags);
    device.primary_flags = flags;
    if (const auto active = registry<Context>().find(device.primary_context)) active->flags = flags;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned* flags, int* active) {
  return call(__func__, [&] {
    const Device& device = get_device(ordinal);
    deref(flags) = device.primary_flags;
    deref(active) = registry<Context>().find(device.primary_context) != nullptr;
  });
}

CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  return call(__func__, [&] { create_and_push(handle, flags, device); });
}

CUresult cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams* params, unsigned flags,
                        CUdevice device) {
  return call(__func__, [&] {
    if (params != nullptr && (params->numExecAffinityParams > 0 || params->cigParams != nullptr)) {
      refuse(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no execution affinity and no graphics");
    }
    create_and_push(handle, flags, device);
  });
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return call(__func__, [&] {
    require(handle != nullptr, "the context is null");
    if (lookup<Context>(handle)->is_primary()) {
      refuse(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
    }
    if (current_handle() == handle) this_thread().contexts.pop_back();
    destroy_context(handle);
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  return call(__func__, [&] {
    require(handle != nullptr, "the context is null");
    check_can_be_current(handle);
    this_thread().contexts.push_back(handle);
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext* handle) {
  return call(__func__, [&] {
    auto& stack = this_thread().contexts;
    if (stack.empty()) refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    set_if_wanted(handle, stack.back());
    stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return call(__func__, [&] {
    if (handle != nullptr) check_can_be_current(handle);
    auto& stack = this_thread().contexts;
    if (!stack.empty()) stack.pop_back();
    if (handle != nullptr) stack.push_back(handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return call(__func__, [&] { deref(handle) = current_handle(); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call(__func__, [&] { deref(device) = device_of_context(nullptr); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return call(__func__, [&] { deref(device) = device_of_context(handle); });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return call(__func__, [&] {
    const auto green = green_context_of(handle);
    deref(id) = green ? green->id : find_context(handle)->id;
  });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return call(__func__, [&] {
    find_context(handle);
    deref(version) = kContextApiVersion;
  });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return call(__func__, [&] { deref(flags) = find_context(nullptr)->flags | CU_CTX_MAP_HOST; });
}

CUresult cuCtxSetFlags(unsigned flags) {
  return call(__func__, [&] {
    const auto context = current_context();
    check_context_flags(flags);
    context->flags = flags;
    if (context->is_primary()) context->device->primary_flags = flags;
  });
}

CUresult cuCtxSynchronize() {
  return call(__func__, [&] { synchronize_context(nullptr); });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return call(__func__, [&] { synchronize_context(handle); });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return call(__func__, [&] { deref(value) = context_limit(*current_context(), limit); });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return call(__func__, [&] {
    check_unsafe_call();
    context_limit(*current_context(), limit) = value;
  });
}

CUresult cuCtxGetCacheConfig(CUfunc_cache* config) {
  return call(__func__, [&] { deref(config) = current_context()->cache_config; });
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
  return call(__func__, [&] {
    check_cache_config(config);
    current_context()->cache_config = config;
  });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return call(__func__, [&] {
    current_context();
    set_if_wanted(least, 0);
    set_if_wanted(greatest, hardware::kGreatestPriority);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer_handle, unsigned flags) {
  return call(__func__, [&] {
    const auto context = current_context();
    const auto peer = lookup<Context>(peer_handle);
    require_flags(flags, 0);
    if (peer->device == context->device) {
      refuse(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "both contexts are on the same device");
    }
    if (!context->peers.insert(peer->id).second) {
      refuse(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "access to this peer is already enabled");
    }
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer_handle) {
  return call(__func__, [&] {
    if (current_context()->peers.erase(lookup<Context>(peer_handle)->id) == 0) {
      refuse(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "access to this peer is not enabled");
    }
  });
}

}  // extern "C"
}  // namespace cupola::sim
