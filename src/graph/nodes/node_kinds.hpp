#pragma once

#include <string>

#include <cupola/graph/node_params.hpp>

#include "memory/buffer_state.hpp"
#include "memory/inputs.hpp"
#include "memory/kernel_resource_state.hpp"

/// What differs from one kind of node to the next, apart from the driver's side of it.
namespace cupola::detail {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// "if", "if-else", "while" or "switch".
std::string_view conditional_name(ConditionalType type, std::size_t branch_count);

/// Such as "kernel saxpy", or "callback 'log'" for a node with a name.
std::string label_of(const NodeParams& params, std::string_view name);

bool may_hold_resources(NodeType type);
/// The same numbers, keeping nothing alive.
NodeParams without_resources(const NodeParams& params);

/// Checks what the caller gave, and puts it in the form in which a node keeps it.
void prepare_params(NodeParams& params);

template <class Visit>
void for_each_buffer(const NodeParams& params, const Visit& visit) {
  if (const auto* call = std::get_if<node::Kernel>(&params)) {
    for (const KernelCall::Reference& reference : call->references()) {
      if (const auto* buffer = std::get_if<Buffer>(&reference.target)) visit(*buffer);
      if (const auto* resource = std::get_if<KernelResource>(&reference.target)) {
        for (const Buffer& buffer : state_of(*resource).buffers) visit(buffer);
      }
    }
  } else if (const auto* fill = std::get_if<node::Memset>(&params)) {
    if (fill->dst.buffer) visit(*fill->dst.buffer);
  } else if (const auto* copy = std::get_if<node::Memcpy>(&params)) {
    if (copy->dst.buffer) visit(*copy->dst.buffer);
    if (copy->src.buffer) visit(*copy->src.buffer);
  }
}

/// `visit` takes a `SymbolPointer`.
template <class Visit>
void for_each_input(const NodeParams& params, const Visit& visit) {
  for_each_buffer(params, [&](const Buffer& buffer) {
    if (is_input_address(state_of(buffer).address)) visit(input_of(buffer));
  });
  if (const auto* call = std::get_if<node::Kernel>(&params)) {
    for (const KernelCall::Reference& reference : call->references()) {
      const auto* symbol = std::get_if<Symbol>(&reference.target);
      if (symbol && state_of(*symbol).kind == SymbolState::Kind::Scalar)
        visit(Access::share(*symbol));
    }
  } else if (const auto* fill = std::get_if<node::Memset>(&params); fill && fill->value_input) {
    visit(Access::share(*fill->value_input));
  }
}

}  // namespace cupola::detail
