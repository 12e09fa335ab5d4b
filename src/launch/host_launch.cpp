#include <cupola/launch/host_launch.hpp>

#include <cstring>
#include <vector>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "launch/callback_runner.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace {

template <class Enqueue>
void on_stream_for_callback(const Stream& stream, const Enqueue& enqueue) {
  if (detail::exiting) throw StateError("the process is exiting, and runs no more callbacks");
  detail::safe_point();
  const detail::StreamScope on{stream, detail::ContextNeed::ForDefaultStreams};
  enqueue(on);
}

void capture_callback(const detail::StreamScope& on, HostCallback callback) {
  CUgraph graph = capture_point(on).graph;
  if (!graph) throw StateError("the capture has been invalidated");
  if (const auto listener = detail::listener_of(graph))
    return listener->append(on, std::move(callback));
  auto held = std::make_unique<detail::Held<HostCallback>>(std::move(callback));
  HostCallback* kept = &held->value;
  detail::attach_to_graph(graph, std::move(held));
  on.cuda.cuLaunchHostFunc(on.handle, detail::run_kept_callback, kept);
}

}  // namespace

HostFunction::HostFunction(void (*function)(void*), void* user_data, Owner owner)
    : function_(function), user_data_(user_data), owner_(std::move(owner)) {
  if (!function) throw ValueError("a host function cannot be null");
  if (function == host_copy && !user_data) {
    throw ValueError("HOST_COPY_FN (host_copy) needs the record from pack_host_copy_args");
  }
}

HostFunction::HostFunction(void (*function)(void*), std::span<const std::byte> user_data,
                           Owner owner)
    : HostFunction(function, user_data.empty() ? nullptr : this, std::move(owner)) {
  if (function == host_copy && user_data.size() != sizeof(HostCopyArgs)) {
    detail::fail<ValueError>("HOST_COPY_FN (host_copy) needs a record of {} bytes, not {}",
                             sizeof(HostCopyArgs), user_data.size());
  }
  if (user_data.empty()) return;
  const auto copy = std::make_shared<std::vector<std::byte>>(user_data.begin(), user_data.end());
  user_data_ = copy->data();
  copy_ = copy;
}

void host_launch(const Stream& stream, HostCallback callback) {
  if (!callback) throw ValueError("host_launch needs something to call");
  on_stream_for_callback(stream, [&](const auto& on) {
    if (on.is_capturing()) return capture_callback(on, std::move(callback));
    enqueue_callback(on, std::move(callback));
  });
}

void WordCallback::launch(const Stream& stream) const {
  on_stream_for_callback(
      stream, [&](const auto& on) { on.cuda.cuLaunchHostFunc(on.handle, entry_, word_); });
}

void WordCallback::run(void (*invoke)(void*), void* word) noexcept {
  detail::run_host_callback([&] { invoke(word); });
}

void host_copy(void* args) noexcept {
  HostCopyArgs copy{};
  std::memcpy(&copy, args, sizeof copy);
  if (copy.nbytes > 0) std::memcpy(copy.dst, copy.src, copy.nbytes);
}

HostCopyOperand::HostCopyOperand(const Buffer& buffer)
    : HostCopyOperand(buffer.handle(), buffer.size()) {
  const auto resource = buffer.memory_resource();
  if (resource && !resource->is_host_accessible()) {
    throw ValueError("the Buffer's memory resource is not host-accessible");
  }
}

HostCopyArgs pack_host_copy_args(HostCopyOperand dst, HostCopyOperand src, std::size_t nbytes) {
  for (const auto& [side, name] : {std::pair{dst, "dst"}, std::pair{src, "src"}}) {
    if (nbytes > side.size) {
      detail::fail<ValueError>("nbytes ({}) exceeds the size of {} ({})", nbytes, name, side.size);
    }
    if (nbytes > 0 && side.address == 0) detail::fail<ValueError>("{} is a null address", name);
  }
  const auto [low, high] = std::minmax(dst.address, src.address);
  if (high - low < nbytes) throw ValueError("dst and src overlap");
  return {reinterpret_cast<void*>(dst.address), reinterpret_cast<const void*>(src.address), nbytes};
}

}  // namespace cupola
