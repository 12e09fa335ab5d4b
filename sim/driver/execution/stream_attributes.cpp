// What a stream gives its kernels by default. All are hints, which only a capture shows.

#include "driver/execution/launch.hpp"
#include "driver/execution/stream.hpp"

namespace cupola::sim {
namespace {

void check_stream_attribute(CUstreamAttrID id) {
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN: return;
    default: refuse(CUDA_ERROR_INVALID_VALUE, "a stream has no attribute {}", static_cast<int>(id));
  }
}

}  // namespace

extern "C" {

CUresult cuStreamGetAttribute(CUstream handle, CUstreamAttrID id, CUstreamAttrValue* value) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    check_stream_attribute(id);
    deref(value) = LaunchShape{.attributes = stream->attributes}.attribute(id);
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) value->priority = stream->priority;
    // The driver answers -1 for a policy that was never set.
    if (id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY && !stream->attributes.contains(id))
      value->priority = -1;
  });
}

CUresult cuStreamSetAttribute(CUstream handle, CUstreamAttrID id, const CUstreamAttrValue* value) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    check_stream_attribute(id);
    const CUstreamAttrValue setting = checked_attribute(id, deref(value));
    if (id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY) {
      require(setting.priority >= CU_SYNC_POLICY_AUTO &&
                  setting.priority <= CU_SYNC_POLICY_BLOCKING_SYNC,
              "there is no such synchronization policy");
    }
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
      stream->priority = setting.priority;
    } else {
      stream->attributes[id] = setting;
    }
  });
}

CUresult cuStreamCopyAttributes(CUstream to, CUstream from) {
  return call(__func__, [&] {
    const auto copy = get_stream(to);
    const auto original = get_stream(from);
    require(copy->context == original->context, "the streams are of different contexts");
    copy->attributes = original->attributes;
    copy->priority = original->priority;
  });
}

}  // extern "C"
}  // namespace cupola::sim
