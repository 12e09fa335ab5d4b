#include "graph/nodes/node_kinds.hpp"

#include <array>

#include "code/code_state.hpp"
#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {

NodeType type_of(const NodeParams& params) { return static_cast<NodeType>(params.index()); }

std::string_view to_string(NodeType type) {
  constexpr std::array<std::string_view, std::variant_size_v<NodeParams>> kNames{
      "empty",       "kernel",       "allocate",   "free",     "memset",      "memcpy",
      "child graph", "event record", "event wait", "callback", "conditional", "opaque"};
  return kNames.at(static_cast<std::size_t>(type));
}

namespace detail {
namespace {

void prepare_operand(MemoryOperand& operand, std::size_t extent, const char* side) {
  if (!operand.buffer) return;
  if (operand.owner) fail<ValueError>("{0}_owner cannot be given when {0} is a Buffer", side);
  operand.buffer = retained_by_graph(*operand.buffer);
  if (extent > operand.buffer->size()) {
    fail<ValueError>("the node would touch {} bytes of {}, a buffer of {}", extent, side,
                     operand.buffer->size());
  }
}

void prepare_memset(node::Memset& fill) {
  if (fill.value_input) fill.element_size = fill_width(*fill.value_input);
  if (fill.element_size != 1 && fill.element_size != 2 && fill.element_size != 4) {
    fail<ValueError>("value must be 1, 2, or 4 bytes, got {}", fill.element_size);
  }
  std::size_t row = 0;
  std::size_t extent = 0;
  if (__builtin_mul_overflow(fill.width, fill.element_size, &row) ||
      __builtin_mul_overflow(std::max<std::size_t>(fill.height, 1) - 1, fill.pitch, &extent) ||
      __builtin_add_overflow(extent, row, &extent)) {
    throw OverflowError("the size of the memset does not fit in 64 bits");
  }
  prepare_operand(fill.dst, extent, "dst");
}

}  // namespace

std::string_view conditional_name(ConditionalType type, std::size_t branch_count) {
  if (type == ConditionalType::If) return branch_count == 2 ? "if-else" : "if";
  if (type == ConditionalType::Unknown) return "conditional";
  return type == ConditionalType::While ? "while" : "switch";
}

std::string label_of(const NodeParams& params, std::string_view name) {
  std::string label{to_string(type_of(params))};
  if (const auto* call = std::get_if<node::Kernel>(&params); call && !call->kernel().is_closed()) {
    label += ' ' + call->kernel().name();
  } else if (const auto* branch = std::get_if<node::Conditional>(&params)) {
    label = conditional_name(branch->type, branch->branch_count);
  }
  return name.empty() ? label : fmt::format("{} '{}'", label, name);
}

bool may_hold_resources(NodeType type) {
  using enum NodeType;
  return type == Kernel || type == Memset || type == Memcpy || type == EventRecord ||
         type == EventWait || type == Callback;
}

NodeParams without_resources(const NodeParams& params) {
  NodeParams bare = params;
  std::visit(
      Overloaded{
          [](node::Kernel& call) {
            Kernel none = call.kernel();
            none.close();
            call = Access::assemble<KernelCall>(call.config, none);
          },
          [](node::Memset& fill) { fill.dst = fill.dst.address; },
          [](node::Memcpy& copy) { copy.dst = copy.dst.address, copy.src = copy.src.address; },
          [](node::EventRecord& mark) { mark.event.close(); },
          [](node::EventWait& mark) { mark.event.close(); },
          [](node::Callback& call) { call.function = {}; },
          [](auto&) {},
      },
      bare);
  return bare;
}

void prepare_params(NodeParams& params) {
  std::visit(
      Overloaded{
          [](const node::Kernel& call) {
            if (call.kernel().is_closed()) {
              throw NotImplementedError("the driver does not say which kernel this node runs");
            }
          },
          [](node::Memset& fill) { prepare_memset(fill); },
          [](node::Memcpy& copy) {
            if (!copy.is_linear) {
              throw NotImplementedError("only one-dimensional copies can be made or updated");
            }
            prepare_operand(copy.dst, copy.size, "dst");
            prepare_operand(copy.src, copy.size, "src");
          },
          [](const node::EventRecord& mark) { state_of(mark.event); },
          [](const node::EventWait& mark) { state_of(mark.event); },
          [](const node::Callback& call) {
            if (!call.function) throw ValueError("a callback node needs something to call");
          },
          [](const node::Conditional& branch) {
            if (!branch.condition || branch.type == ConditionalType::Unknown) {
              throw ValueError("a conditional node needs a type and a GraphCondition");
            }
          },
          [](const node::ChildGraph&) {
            throw ValueError("a child graph is given as a definition");
          },
          [](const node::Opaque&) { throw ValueError("an opaque node cannot be made or updated"); },
          [](const auto&) {},
      },
      params);
}

}  // namespace detail
}  // namespace cupola
