#include <cupola/launch/launch.hpp>

#include <cupola/launch/kernel_call.hpp>

#include "code/code_state.hpp"
#include "code/native_launch.hpp"
#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "launch/launch_failure.hpp"
#include "launch/packing.hpp"

namespace cupola {
namespace detail {
namespace {

[[gnu::always_inline]] inline void queue_kernel(const StreamScope& on, const LaunchConfig& config,
                                                const Kernel& kernel, void** arguments) {
  const NativeLaunch native{state_of(kernel), config, *on.context, on.handle};
  const auto& call = on.cuda.cuLaunchKernelEx;
  const CUresult status = call.attempt(&native.config, native.function, arguments, nullptr);
  if (status != CUDA_SUCCESS) [[unlikely]] {
    fail_launch(status, call.name, kernel, config, on.context->device);
  }
}

[[gnu::always_inline]] inline bool are_settled(Arguments arguments, const StreamScope& on) {
  for (const Argument& argument : arguments.list) {
    if (const Buffer* buffer = buffer_in(argument)) {
      if (!is_settled(*buffer, on)) return false;
    } else if (const ArrayRef* array = array_in(argument)) {
      if (!is_surely_reachable(*array, on.context->device) || !is_settled(*array, on)) return false;
    } else if (const ResourceState* resource = resource_in(argument)) {
      if (resource->device != on.context->device) return false;
      for (const Buffer& buffer : resource->buffers) {
        if (!is_settled(buffer, on)) return false;
      }
    }
  }
  return true;
}

/// The device whose default stream a launch means: the thread's, unless the operands are all
/// elsewhere.
[[gnu::noinline]] int device_of_operands(Arguments arguments) {
  const int own = Device::current().id();
  int first = -1;
  for (const Argument& argument : arguments.list) {
    int device = array_in(argument) ? array_in(argument)->device_id : -1;
    if (const Buffer* buffer = buffer_in(argument)) device = buffer->device_id();
    if (const ResourceState* resource = resource_in(argument)) device = resource->device;
    if (device == own) return own;
    if (first < 0) first = device;
  }
  return first < 0 ? own : first;
}

/// For a launch that is captured, or whose operands have to be looked up or ordered.
[[gnu::noinline, gnu::hot]] void launch_with_care(const Stream& stream, const LaunchConfig& config,
                                                  const Kernel& kernel, Arguments arguments,
                                                  const PackedArguments& packed,
                                                  const StreamScope& on) {
  if (packed.input) require_own_capture(on, packed.input->name);
  for (std::size_t i = 0; i < arguments.list.size(); ++i) {
    const ResourceState* resource = resource_in(arguments.list[i]);
    if (resource && resource->device != on.context->device) {
      fail<ValueError>("{}: argument {} is a {} of device {}, and the stream is on device {}",
                       kernel.name(), i + 1, resource->noun, resource->device, on.context->device);
    }
    const ArrayRef* array = array_in(arguments.list[i]);
    if (!array || is_surely_reachable(*array, on.context->device)) continue;
    const ContextScope scope{*on.context};
    require_reachable(*array, on.context->device, kernel.name(), i);
  }
  Ordering order{stream, on};
  for (const Argument& argument : arguments.list) add_argument(order, argument);
  std::optional<ContextScope> scope;
  if (order.is_captured()) scope.emplace(*on.context);
  queue_kernel(on, config, kernel, packed.pointers);
  if (scope) {
    KernelCall call{config, kernel, arguments};
    prepare_config(call.config, state_of(kernel), *on.context);
    note_captured(on, call);
  }
  order.finish();
}

}  // namespace

int device_of_launch(const Stream& stream, Arguments arguments) {
  return StreamScope{stream, [&] { return device_of_operands(arguments); },
                     ContextNeed::ForDefaultStreams}
      .context->device;
}

}  // namespace detail

Device device_of(Arguments arguments) { return Device{detail::device_of_operands(arguments)}; }

// The driver's launch pushes this out of the processor's cache each time, so it is kept in one
// piece.
[[gnu::hot]] void launch(const Stream& stream, const LaunchConfig& config, const Kernel& kernel,
                         Arguments arguments) {
  const detail::KernelState& state = detail::state_of(kernel);
  const detail::PackedArguments packed{state.signature, state.name, arguments.list};
  const detail::StreamScope on{stream, [&] { return detail::device_of_operands(arguments); },
                               detail::ContextNeed::ForDefaultStreams};
  if (packed.input || !detail::are_settled(arguments, on) || on.is_capturing()) [[unlikely]] {
    return detail::launch_with_care(stream, config, kernel, arguments, packed, on);
  }
  detail::queue_kernel(on, config, kernel, packed.pointers);
}

}  // namespace cupola
