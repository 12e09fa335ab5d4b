// The kinds of node that exist only in graphs. A launch looks into them rather than running them.
#pragma once

#include "driver/execution/action.hpp"

namespace cupola::sim {

/// An empty node or a child graph, and the base of the other kinds here.
class Structural : public Action {
 public:
  explicit Structural(CUgraphNodeType type) : type_(type) {}

  CUgraphNodeType type() const override { return type_; }
  Lane lane() const override { return Lane::kInstant; }
  void run(const RunScope& /*scope*/) const override {}

 private:
  CUgraphNodeType type_;
};

/// A record or a wait. As on a GPU, it does not keep its event alive.
class EventAction final : public Structural {
 public:
  EventAction(CUgraphNodeType type, CUevent handle) : Structural(type), event(handle) {}

  CUevent event;
};

class Conditional final : public Structural {
 public:
  explicit Conditional(const CUDA_CONDITIONAL_NODE_PARAMS& params)
      : Structural(CU_GRAPH_NODE_TYPE_CONDITIONAL), condition(params.handle), kind(params.type) {}

  CUgraphConditionalHandle condition;
  CUgraphConditionalNodeType kind;
};

template <class Kind>
const Kind& as(const ActionPtr& action) {
  return static_cast<const Kind&>(*action);
}

const char* node_type_name(CUgraphNodeType type);

}  // namespace cupola::sim
