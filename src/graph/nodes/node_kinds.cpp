#include "graph/nodes/node_kinds.hpp"

#include <cstring>

#include "code/code_state.hpp"

namespace cupola {

NodeType type_of(const NodeParams& params) { return static_cast<NodeType>(params.index()); }

std::string_view to_string(NodeType type) { return detail::kind_of(type).name; }

namespace detail {
namespace {

const auto& all_kinds() {
#define X(Kind) , &kind_of<node::Kind>()
  static const std::array kKinds{&kind_of<node::Empty>() CUPOLA_NODE_KINDS(X)};
#undef X
  return kKinds;
}

class ResourceDropper final : public Fields {
 public:
  void memory(MemoryOperand& operand) override { operand = operand.address; }
  void buffer(Buffer& buffer) override { buffer.close(); }
  void event(Event& event) override { event.close(); }
  void callback(HostCallback& function) override { function = {}; }
  void call(KernelCall& call) override {
    Access::parts_of(call) = {closed<Kernel, KernelState>()};
    call.owner = nullptr;
  }
  // These hold only descriptions.
  void scalar(std::optional<ScalarInput>&, std::uint32_t&) override {}
  void condition(std::optional<GraphCondition>&) override {}
  void allocation(node::Allocate&) override {}
  void freed(std::uintptr_t&) override {}
  void unknown() override {}
};

}  // namespace

const NodeKind& kind_of(NodeType type) { return *all_kinds().at(static_cast<std::size_t>(type)); }

NativeParams::NativeParams(const NodeParams& params, const ContextState& in) : context(in) {
  // The driver checks the padding too. One larger memset becomes `rep stos`, which starts slowly.
  static_assert(sizeof native % 64 == 0);
#pragma GCC unroll 8
  for (std::size_t at = 0; at < sizeof native; at += 64)
    std::memset(reinterpret_cast<char*>(&native) + at, 0, 64);
  const NodeKind& kind = kind_of(params);
  native.type = kind.driver_type;
  kind.any_to_driver(params, *this);
}

std::uintptr_t address_in_node(const MemoryOperand& operand, const ContextState& context) {
  if (!operand.buffer || !operand.buffer->is_input()) return operand.address;
  return stand_in_address(*operand.buffer, Device{context.device});
}

std::string label_of(const NodeParams& params, std::string_view name) {
  const std::string title = kind_of(params).title_of(params);
  return name.empty() ? title : fmt::format("{} '{}'", title, name);
}

void drop_resources(NodeParams& params) {
  ResourceDropper dropper;
  kind_of(params).visit_fields(params, dropper);
}

NodeParams read_params(CUgraphNode node, const ContextPointer& context) {
  CUgraphNodeType type{};
  driver().cuGraphNodeGetType(node, &type);
  for (const NodeKind* kind : all_kinds()) {
    if (kind->driver_type == type) return kind->from_driver(node, context);
  }
  return kind_of<node::Opaque>().from_driver(node, context);
}

}  // namespace detail
}  // namespace cupola
