#pragma once

#include <cuda.h>

#include <memory>
#include <string>

#include "driver/core/context.hpp"

namespace cupola::sim {

/// An operation that can also be a graph node.
class Action : public Operation {
 public:
  virtual CUgraphNodeType type() const = 0;
  /// Its parameters, for a drawing of the graph.
  virtual std::string summary() const { return {}; }

  /// Where it runs; null for one that runs wherever it is launched.
  ContextPtr context;
};

using ActionPtr = std::shared_ptr<const Action>;

}  // namespace cupola::sim
