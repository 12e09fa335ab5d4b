#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

class ConditionalKind final : public KindOf<node::Conditional> {
 public:
  ConditionalKind()
      : KindOf("conditional", CU_GRAPH_NODE_TYPE_CONDITIONAL, "#c9eeea", InBody::Yes, InChild::No,
               Updatable::No) {}

  node::Conditional blank() const override { return {}; }

  void fields(node::Conditional& params, Fields& visit) const override {
    auto& [type, condition, branch_count] = params;
    visit.choice(type, ConditionalType::Switch);
    visit.numbers(branch_count);
    visit.condition(condition);
  }

  void prepare(node::Conditional& params, const ContextState&) const override {
    if (!params.condition || params.type == ConditionalType::Unknown) {
      throw ValueError("a conditional node needs a type and a GraphCondition");
    }
    if (params.type == ConditionalType::Switch) driver().require(12080, "a switch node");
    if (params.type == ConditionalType::If && params.branch_count > 1)
      driver().require(12080, "an if-else node");
  }

  void to_driver(const node::Conditional& params, NativeParams& to) const override {
    to.native.conditional.handle = params.condition->handle();
    to.native.conditional.type = static_cast<CUgraphConditionalNodeType>(params.type);
    to.native.conditional.size = params.branch_count;
    to.native.conditional.ctx = to.context.handle;
  }

  NodeParams from_driver(CUgraphNode, const ContextPointer&) const override {
    return node::Conditional{.branch_count = 0};
  }

  std::string caption(const node::Conditional&) const override { return {}; }

  std::string title_of(const NodeParams& params) const override {
    const auto& [type, condition, count] = std::get<node::Conditional>(params);
    if (type == ConditionalType::If) return count == 2 ? "if-else" : "if";
    if (type == ConditionalType::Unknown) return "conditional";
    return type == ConditionalType::While ? "while" : "switch";
  }

  std::uint32_t branch_count(const NodeParams& params) const override {
    return std::get<node::Conditional>(params).branch_count;
  }

  std::string branch_title(const NodeParams& params, std::size_t branch) const override {
    const ConditionalType type = std::get<node::Conditional>(params).type;
    if (type == ConditionalType::If) return branch == 0 ? "then" : "else";
    return type == ConditionalType::While ? "body" : fmt::format("case {}", branch);
  }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Conditional>() {
  return immortal<ConditionalKind>();
}

}  // namespace cupola::detail
