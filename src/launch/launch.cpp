#include <cupola/launch/launch.hpp>

#include <algorithm>

#include <cupola/launch/kernel_call.hpp>

#include "code/code_state.hpp"
#include "code/native_launch.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "launch/launch_failure.hpp"
#include "launch/packing.hpp"

namespace cupola {
namespace detail {
namespace {

[[gnu::always_inline]] inline void queue_kernel(const StreamScope& on, const LaunchConfig& config,
                                                const Kernel& kernel, void** arguments) {
  CUfunction function = state_of(kernel).function_in(*on.context, config.shmem_size);
  const NativeLaunch native{config, on.handle};
  const auto& call = on.cuda.cuLaunchKernelEx;
  const CUresult status = call.attempt(&native.config, function, arguments, nullptr);
  if (status != CUDA_SUCCESS) [[unlikely]] {
    fail_launch(status, call.name, kernel, config, on.context->device);
  }
}

bool are_arrays_ready(Arguments arguments, const StreamScope& on) {
  return std::ranges::all_of(arguments.list, [&](const Argument& argument) {
    const ArrayRef* array = array_in(argument);
    return !array || (is_surely_reachable(*array, on.context->device) && !must_wait(*array, on));
  });
}

/// For a launch that is captured, or whose arrays have to be looked up or waited for.
[[gnu::noinline]] void launch_with_care(const Stream& stream, const LaunchConfig& config,
                                        const Kernel& kernel, Arguments arguments,
                                        const PackedArguments& packed) {
  const StreamScope on{stream};
  if (packed.input) require_own_capture(on, packed.input->name);
  for (std::size_t i = 0; i < arguments.list.size(); ++i) {
    const ArrayRef* array = array_in(arguments.list[i]);
    if (array) require_reachable(*array, on.context->device, kernel.name(), i);
  }
  ProducerWaits waits{stream, on};
  for (const Argument& argument : arguments.list) {
    if (const ArrayRef* array = array_in(argument)) waits.wait_for(*array);
  }
  // Asked first, so that nothing can fail once the kernel has been queued.
  const bool is_captured = on.is_capturing();
  queue_kernel(on, config, kernel, packed.pointers);
  if (is_captured) note_captured(on, KernelCall{config, kernel, arguments});
  waits.finish();
}

}  // namespace
}  // namespace detail

// The driver's launch pushes this out of the processor's cache each time, so it is kept in one
// piece.
[[gnu::hot]] void launch(const Stream& stream, const LaunchConfig& config, const Kernel& kernel,
                         Arguments arguments) {
  const detail::KernelState& state = detail::state_of(kernel);
  const detail::PackedArguments packed{state.signature, state.name, arguments.list};
  const detail::StreamScope on{stream, detail::ContextNeed::ForDefaultStreams};
  if (packed.input || (packed.has_arrays && !detail::are_arrays_ready(arguments, on)) ||
      on.is_capturing()) [[unlikely]] {
    return detail::launch_with_care(stream, config, kernel, arguments, packed);
  }
  detail::queue_kernel(on, config, kernel, packed.pointers);
}

}  // namespace cupola
