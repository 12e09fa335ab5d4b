// Shares of a device's multiprocessors. Each is numbered from 0, and none slows a kernel.

#include <algorithm>
#include <cstring>
#include <span>

#include "driver/core/context.hpp"
#include "driver/core/settings.hpp"
#include "driver/execution/stream.hpp"
#include "driver/memory/storage.hpp"

namespace cupola::sim {
namespace {

constexpr unsigned kCoscheduled = 8;
constexpr unsigned kFinestGroup = 2;

struct ResourceDescription {
  static constexpr const char* kKind = "resource description";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_VALUE;

  CUdevResourceDesc handle = nullptr;
  unsigned sm_count = 0;
};

/// `split` tells the results of one split from those of others, and is 0 for a whole.
CUdevResource sm_resource(unsigned count, uint64_t split = 0) {
  CUdevResource resource{.type = CU_DEV_RESOURCE_TYPE_SM};
  resource.sm.smCount = count;
  if (release().cuda >= 13000)
    resource.sm.minSmPartitionSize = resource.sm.smCoscheduledAlignment = kCoscheduled;
  std::memcpy(resource._internal_padding, &split, sizeof split);
  return resource;
}

uint64_t split_of(const CUdevResource& resource) {
  require(resource.type == CU_DEV_RESOURCE_TYPE_SM, "the resource is not one of SMs");
  uint64_t split = 0;
  std::memcpy(&split, resource._internal_padding, sizeof split);
  return split;
}

CUdevResource resource_in(const std::shared_ptr<GreenContext>& green, CUdevResourceType type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM)
    refuse(CUDA_ERROR_INVALID_RESOURCE_TYPE, "up to CUDA 13.0, there are only SM resources");
  return green ? green->sms : sm_resource(hardware::kMultiprocessors);
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return call(__func__, [&] {
    get_device(device);
    deref(resource) = resource_in(nullptr, type);
  });
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType type) {
  return call(__func__, [&] {
    context_or_current(context);
    deref(resource) = resource_in(green_context_of(context), type);
  });
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx green, CUdevResource* resource,
                                  CUdevResourceType type) {
  return call(__func__, [&] { deref(resource) = resource_in(lookup<GreenContext>(green), type); });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                     const CUdevResource* whole, CUdevResource* rest,
                                     unsigned flags, unsigned least) {
  return call(__func__, [&] {
    require_flags(flags, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING |
                             CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE);
    if (flags != 0) require_release(12050, "the flags of a split");
    if (split_of(deref(whole)) != 0)
      refuse(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION, "the result of a split cannot be split");
    const unsigned all = whole->sm.smCount;
    if (least > all)
      refuse(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION, "there are only {} SMs", all);
    const unsigned step = (flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING) != 0
                              ? kFinestGroup
                              : kCoscheduled;
    const unsigned each = std::min<unsigned>(round_up(std::max(least, 1U), step), all);
    deref(count) = groups != nullptr ? std::min(deref(count), all / each) : all / each;
    const uint64_t split = next_handle();
    if (groups != nullptr) std::fill_n(groups, *count, sm_resource(each, split));
    set_if_wanted(rest, sm_resource(all - *count * each, split));
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* resources,
                                   unsigned count) {
  return call(__func__, [&] {
    CUdevResourceDesc& result = deref(description);
    if (count > 1) require_release(12050, "how to join resources");
    unsigned sm_count = 0;
    for (const CUdevResource& resource : std::span(&deref(resources), count)) {
      if (split_of(resource) != split_of(resources[0]))
        refuse(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION, "the SMs come from different splits");
      sm_count += resource.sm.smCount;
    }
    require(sm_count > 0 && sm_count <= hardware::kMultiprocessors, "a context cannot have {} SMs",
            sm_count);
    result = registry<ResourceDescription>().add({.sm_count = sm_count})->handle;
  });
}

CUresult cuGreenCtxCreate(CUgreenCtx* handle, CUdevResourceDesc description, CUdevice ordinal,
                          unsigned flags) {
  return call(__func__, [&] {
    CUgreenCtx& result = deref(handle);
    require(flags == CU_GREEN_CTX_DEFAULT_STREAM, "the flags must be CU_GREEN_CTX_DEFAULT_STREAM");
    const auto primary = registry<Context>().find(get_device(ordinal).primary_context);
    if (!primary)
      refuse(CUDA_ERROR_NOT_SUPPORTED,
             "the simulator needs the primary context to be retained first");
    const auto green = registry<GreenContext>().add(
        {.id = next_context_id(),
         .primary = primary,
         .sms = sm_resource(lookup<ResourceDescription>(description)->sm_count)});
    green->queues.legacy_stream = make_default_stream(primary, green, CU_STREAM_LEGACY);
    result = green->handle;
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx handle) {
  return call(__func__, [&] {
    lookup<GreenContext>(handle)->queues = {};
    registry<GreenContext>().remove(handle);
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx handle) {
  return call(__func__, [&] { deref(context) = lookup<GreenContext>(handle)->as_context(); });
}

}  // extern "C"
}  // namespace cupola::sim
