#include <cupola/launch/kernel_call.hpp>

#include <algorithm>

#include "code/code_state.hpp"
#include "launch/packing.hpp"

namespace cupola {

KernelCall::KernelCall(const LaunchConfig& launch_config, Kernel kernel, Arguments arguments)
    : config(launch_config), kernel_(std::move(kernel)) {
  using Kind = Argument::Kind;
  const detail::KernelState& state = detail::state_of(kernel_);
  block_ = detail::pack_block(state.signature, state.name, arguments.list);

  references_.reserve(std::ranges::count_if(arguments.list, [](const Argument& argument) {
    return argument.kind == Kind::Buffer || argument.kind == Kind::Array ||
           argument.kind == Kind::Symbol;
  }));
  for (std::size_t i = 0; i < arguments.list.size(); ++i) {
    const Argument& argument = arguments.list[i];
    if (argument.kind == Kind::Buffer) {
      references_.push_back(
          {i, detail::retained_by_graph(*static_cast<const Buffer*>(argument.data))});
    } else if (const ArrayRef* array = detail::array_in(argument)) {
      const bool has_context = detail::current_context(detail::driver()) != nullptr;
      const detail::ContextPointer context =
          detail::context_on(has_context ? -1 : array->device_id);
      const detail::ContextScope scope{*context};
      detail::require_reachable(*array, context->device, state.name, i);
      references_.push_back({i, detail::retained_by_graph(detail::retain_array(*array))});
    } else if (argument.kind == Kind::Symbol) {
      references_.push_back({i, *static_cast<const Symbol*>(argument.data)});
    } else if ((argument.kind == Kind::Address ||
                state.signature.parameters[i].kind == Parameter::Kind::Pointer) &&
               argument.bits[0] != 0) {
      references_.push_back({i, {}});
    }
  }
}

}  // namespace cupola
