#pragma once

#include <string>

#include <cupola/code/object_code.hpp>

#include "graph/nodes/kind.hpp"
#include "memory/buffer_state.hpp"
#include "memory/inputs.hpp"
#include "memory/kernel_resource_state.hpp"

/// What can be done with the parameters of any kind of node.
namespace cupola::detail {

/// Such as "kernel saxpy", or "callback 'log'" for a node with a name.
std::string label_of(const NodeParams& params, std::string_view name);

/// Replaces each operand with one that keeps nothing alive.
void drop_resources(NodeParams& params);

/// Reads a node that Cupola did not make.
NodeParams read_params(CUgraphNode node, const ContextPointer& context);

/// For a visitor that changes nothing.
inline void read_fields(const NodeParams& params, Fields& visit) {
  kind_of(params).visit_fields(const_cast<NodeParams&>(params), visit);
}

/// Calls `on_buffer` with each `Buffer`, and `on_symbol` with each scalar input and condition that
/// stands for a number.
template <class OnBuffer, class OnSymbol>
void for_each_operand(const NodeParams& params, const OnBuffer& on_buffer,
                      const OnSymbol& on_symbol) {
  struct Finder final : SomeFields {
    Finder(const OnBuffer& buffers, const OnSymbol& symbols)
        : found_buffer(buffers), found_symbol(symbols) {}

    void memory(MemoryOperand& operand) override {
      if (operand.buffer) buffer(*operand.buffer);
    }
    void buffer(Buffer& given) override {
      if (!given.is_closed()) found_buffer(std::as_const(given));
    }
    void scalar(std::optional<ScalarInput>& input, std::uint32_t&) override {
      if (input) found_symbol(*input);
    }
    void call(KernelCall& given) override {
      for (const KernelCall::Reference& reference : given.references()) {
        if (const auto* each = std::get_if<Buffer>(&reference.target)) found_buffer(*each);
        if (const auto* each = std::get_if<Symbol>(&reference.target)) found_symbol(*each);
        if (const auto* each = std::get_if<KernelResource>(&reference.target)) {
          for (const Buffer& behind : state_of(*each).buffers) found_buffer(behind);
        }
      }
    }

    const OnBuffer& found_buffer;
    const OnSymbol& found_symbol;
  } finder{on_buffer, on_symbol};
  read_fields(params, finder);
}

template <class Visit>
void for_each_buffer(const NodeParams& params, const Visit& visit) {
  for_each_operand(params, visit, [](const Symbol&) {});
}

/// `visit` takes a `SymbolPointer`.
template <class Visit>
void for_each_input(const NodeParams& params, const Visit& visit) {
  for_each_operand(
      params,
      [&](const Buffer& buffer) {
        if (state_of(buffer).input) visit(state_of(buffer).input);
      },
      [&](const Symbol& symbol) {
        if (state_of(symbol).kind == SymbolState::Kind::Scalar) visit(Access::share(symbol));
      });
}

/// An executable's memcpy node must keep the memory types that it was made with, and a captured one
/// has "unified" for both. Other kinds of node are left as they are.
void keep_declared_memory_types(CUgraphNode node, CUgraphNodeParams& native);

CUgraphNodeParams native_child_params(CUgraph child);

}  // namespace cupola::detail
