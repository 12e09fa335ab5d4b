#include <map>

#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {
namespace {

struct ServiceStreams {
  using ByDevice = std::map<std::pair<int, ServiceStream>, Stream>;

  std::mutex mutex;
  ByDevice streams;
};

void drop_service_streams() noexcept {
  auto& all = immortal<ServiceStreams>();
  ServiceStreams::ByDevice dropped;  // Destroyed after the lock.
  const std::lock_guard lock{all.mutex};
  dropped.swap(all.streams);
}

}  // namespace

Stream service_stream(const ContextPointer& context, ServiceStream kind) {
  // Another library's context may be destroyed at any time, so nothing of it is kept.
  if (!context->is_primary) return Stream{Access::wrap<Context>(context)};
  auto& all = immortal<ServiceStreams>();
  const std::pair key{context->device, kind};
  {
    const std::lock_guard lock{all.mutex};
    const auto found = all.streams.find(key);
    if (found != all.streams.end() && state_of(found->second).context == context)
      return found->second;
  }
  add_collector(drop_service_streams);
  const Stream fresh{Access::wrap<Context>(context)};
  Stream replaced = fresh;
  const std::lock_guard lock{all.mutex};
  std::swap(all.streams.try_emplace(key, fresh).first->second, replaced);
  return fresh;
}

}  // namespace cupola::detail
