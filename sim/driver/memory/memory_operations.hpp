#pragma once

#include <span>
#include <vector>

#include "driver/memory/transfer.hpp"

namespace cupola::sim {

/// Writes of words, and waits for them, done by the stream itself.
class MemoryOperations final : public Action {
 public:
  MemoryOperations(const CUstreamBatchMemOpParams* first, unsigned count, unsigned flags,
                   ContextPtr owner);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_BATCH_MEM_OP; }
  Lane lane() const override { return Lane::kDevice; }
  void run(const RunScope& scope) const override;

  std::vector<CUstreamBatchMemOpParams> steps;
};

}  // namespace cupola::sim
