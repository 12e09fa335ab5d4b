#pragma once

#include <unordered_map>

#include "driver/execution/conditions.hpp"
#include "driver/graph/graph.hpp"

namespace cupola::sim {

struct Step {
  CUgraphNode node = nullptr;
  ActionPtr action;
  std::vector<size_t> after;   ///< Steps of the same level.
  std::vector<size_t> nested;  ///< Levels of the same plan.
  bool enabled = true;
};

/// A snapshot of one graph.
struct Level {
  std::vector<Step> steps;
  std::vector<size_t> order;  ///< Each step comes after those it depends on.
  std::vector<size_t> exits;  ///< The steps that nothing depends on.
  std::vector<UserReference> user_objects;
};

/// A snapshot of a graph, which is level 0, and of all graphs within it.
struct Plan {
  std::vector<Level> levels;
  std::map<CUgraphConditionalHandle, unsigned> default_values;
  std::shared_ptr<ConditionValues> conditions = std::make_shared<ConditionValues>();
};

/// Refuses a graph that cannot run, and says why in `report` if there is one.
Plan make_plan(const Graph& graph, CUDA_GRAPH_INSTANTIATE_PARAMS* report = nullptr);

struct Executable {
  static constexpr const char* kKind = "executable graph";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_VALUE;

  struct Place {
    size_t level;
    size_t step;
  };

  CUgraphExec handle = nullptr;
  uint64_t flags = 0;
  std::shared_ptr<Plan> plan;  ///< Launches share it, so it is copied before a change.
  std::unordered_map<CUgraphNode, Place> places;
  WorkPtr last_launch;
};

}  // namespace cupola::sim
