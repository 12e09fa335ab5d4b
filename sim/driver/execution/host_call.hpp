#pragma once

#include "driver/execution/action.hpp"

namespace cupola::sim {

class HostCall final : public Action {
 public:
  HostCall(CUhostFn function, void* data) : params{function, data} {
    require(function != nullptr, "the host function is null");
  }

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_HOST; }
  Lane lane() const override { return Lane::kHost; }
  void run(const RunScope& /*scope*/) const override { params.fn(params.userData); }

  CUDA_HOST_NODE_PARAMS params;
};

}  // namespace cupola::sim
