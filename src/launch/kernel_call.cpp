#include <cupola/launch/kernel_call.hpp>

#include <cstring>

#include "code/code_state.hpp"
#include "core/failure.hpp"
#include "launch/packing.hpp"
#include "launch/view_arguments.hpp"
#include "memory/kernel_resource_state.hpp"

namespace cupola {
namespace {

bool holds_bare_address(const Argument& argument, const Parameter& parameter) {
  if (argument.kind != Argument::Kind::Bytes) {
    const bool is_address =
        argument.kind == Argument::Kind::Address || parameter.kind == Parameter::Kind::Pointer;
    return is_address && argument.bits[0] != 0;
  }
  if (!argument.has_pointer && parameter.kind != Parameter::Kind::View) return false;
  // A struct whose pointers are all null is no more than its bytes.
  for (std::size_t at = 0; at + sizeof(void*) <= argument.size; at += sizeof(void*)) {
    std::uintptr_t word = 0;
    std::memcpy(&word, static_cast<const char*>(argument.data) + at, sizeof word);
    if (detail::may_be_device_address(word)) return true;
  }
  return false;
}

}  // namespace

KernelCall::KernelCall(const LaunchConfig& launch_config, Kernel kernel, Arguments arguments)
    : config(launch_config), parts_{std::move(kernel)} {
  using Kind = Argument::Kind;
  const detail::KernelState& state = detail::state_of(parts_.kernel);
  detail::pack_block(state.signature, state.name, arguments.list, parts_.block);

  const auto refer = [&](std::size_t index) -> auto& {
    Reference& reference = parts_.references.emplace_back();
    reference.index = index;
    return reference.target;
  };
  for (std::size_t i = 0; i < arguments.list.size(); ++i) {
    const Argument& argument = arguments.list[i];
    if (argument.kind == Kind::Buffer) {
      refer(i) = detail::retained_by_graph(*static_cast<const Buffer*>(argument.data));
    } else if (const ArrayRef* array = detail::array_in(argument)) {
      const bool has_context = detail::current_context(detail::driver()) != nullptr;
      const detail::ContextPointer context =
          detail::context_on(has_context ? -1 : array->device_id);
      const detail::ContextScope scope{*context};
      detail::require_reachable(*array, context->device, state.name, i);
      ArrayRef spanned = *array;
      spanned.size = detail::reach_of(*array);
      refer(i) = detail::retained_by_graph(detail::retain_array(spanned));
    } else if (argument.kind == Kind::Symbol) {
      refer(i) = *static_cast<const Symbol*>(argument.data);
    } else if (argument.kind == Kind::Resource) {
      const auto copy = std::make_shared<detail::ResourceState>(
          detail::state_of(*static_cast<const KernelResource*>(argument.data)));
      for (Buffer& buffer : copy->buffers) buffer = detail::retained_by_graph(buffer);
      refer(i) =
          detail::Access::wrap<KernelResource>(std::shared_ptr<const detail::ResourceState>{copy});
    } else if (holds_bare_address(argument, state.signature.parameters[i])) {
      refer(i);
    }
  }
}

std::span<const std::byte> KernelCall::argument(std::size_t index) const {
  const std::vector<Parameter>& parameters = kernel().signature().parameters;
  if (index >= parameters.size())
    detail::fail<ValueError>("{} has no argument at index {}", kernel().name(), index);
  return block().subspan(parameters[index].offset, parameters[index].size);
}

}  // namespace cupola
