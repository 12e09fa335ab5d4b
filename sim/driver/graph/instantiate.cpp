#include <algorithm>

#include "driver/execution/stream.hpp"
#include "driver/graph/capture.hpp"
#include "driver/graph/executable.hpp"
#include "driver/memory/transfer.hpp"

namespace cupola::sim {
namespace {

/// Whether the device can run it without the host's help.
bool runs_on_device(const ActionPtr& action) {
  switch (action->type()) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return as<Copy>(action).source.memory != Memory::kPageable &&
             as<Copy>(action).destination.memory != Memory::kPageable;
    case CU_GRAPH_NODE_TYPE_KERNEL:
    case CU_GRAPH_NODE_TYPE_MEMSET:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return true;
    default: return false;
  }
}

/// Fills in `order` and `exits`. The order lacks the steps on and after a cycle.
void sort_steps(Level& level) {
  std::vector<std::vector<size_t>> dependents(level.steps.size());
  std::vector<size_t> unmet;
  for (const Step& step : level.steps) {
    for (const size_t earlier : step.after) dependents[earlier].push_back(unmet.size());
    if (step.after.empty()) level.order.push_back(unmet.size());
    unmet.push_back(step.after.size());
  }
  for (size_t next = 0; next < level.order.size(); ++next) {
    for (const size_t later : dependents[level.order[next]]) {
      if (--unmet[later] == 0) level.order.push_back(later);
    }
  }
  for (size_t i = 0; i < dependents.size(); ++i) {
    if (dependents[i].empty()) level.exits.push_back(i);
  }
}

class Planner {
 public:
  explicit Planner(CUDA_GRAPH_INSTANTIATE_PARAMS* report) : report_(report) {}

  Plan plan(const Graph& graph) && {
    const bool for_device =
        report_ != nullptr && (report_->flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0;
    if (for_device && graph.nodes.empty()) {
      reject(CUDA_GRAPH_INSTANTIATE_ERROR, nullptr, "a device graph cannot be empty");
    }
    add_level(graph, for_device, nullptr);
    return std::move(plan_);
  }

 private:
  [[noreturn]] void reject(CUgraphInstantiateResult result, CUgraphNode node,
                           const std::string& reason) const {
    if (report_ != nullptr) {
      report_->result_out = result;
      report_->hErrNode_out = node;
    }
    throw Refusal(CUDA_ERROR_INVALID_VALUE, reason);
  }

  void add_conditions(const Graph& graph) {
    for (const auto& [handle, condition] : graph.conditions) {
      if (!condition.used) {
        reject(CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED, nullptr,
               "a condition belongs to no conditional node");
      }
      plan_.conditions->declare(handle);
      if (condition.default_value) plan_.default_values[handle] = *condition.default_value;
    }
  }

  Step make_step(const Node& node, bool on_device, const Context* only_context) {
    if (on_device && !runs_on_device(node.action)) {
      reject(node.type() == CU_GRAPH_NODE_TYPE_MEMCPY
                 ? CUDA_GRAPH_INSTANTIATE_MULTIPLE_CTXS_NOT_SUPPORTED
                 : CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED,
             node.handle,
             fmt::format("this {} node cannot run in a conditional body or a device graph",
                         node_type_name(node.type())));
    }
    const Context* context = node.action->context.get();
    if (only_context != nullptr && context != nullptr && context != only_context) {
      reject(CUDA_GRAPH_INSTANTIATE_MULTIPLE_CTXS_NOT_SUPPORTED, node.handle,
             "a conditional body must stay in the context of its node");
    }
    const bool conditional = node.type() == CU_GRAPH_NODE_TYPE_CONDITIONAL;
    Step step{.node = node.handle, .action = node.action};
    for (const CUgraph nested : node.nested) {
      step.nested.push_back(add_level(*lookup<Graph>(nested), on_device || conditional,
                                      conditional ? context : only_context));
    }
    return step;
  }

  size_t add_level(const Graph& graph, bool on_device, const Context* only_context) {
    const size_t index = plan_.levels.size();
    plan_.levels.emplace_back();
    add_conditions(graph);
    Level level;
    std::unordered_map<const Node*, size_t> index_of;
    for (const auto& [handle, node] : graph.nodes) {
      index_of[node] = level.steps.size();
      level.steps.push_back(make_step(*node, on_device, only_context));
    }
    for (const auto& [serial, edge] : graph.edges) {
      level.steps[index_of[edge.to]].after.push_back(index_of[edge.from]);
    }
    sort_steps(level);
    if (level.order.size() < level.steps.size()) {
      std::ranges::sort(level.order);
      size_t stuck = 0;
      while (stuck < level.order.size() && level.order[stuck] == stuck) ++stuck;
      reject(CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE, level.steps[stuck].node,
             "the graph has a cycle");
    }
    for (const auto& [handle, held] : graph.user_objects) {
      level.user_objects.push_back(held.reference);
    }
    plan_.levels[index] = std::move(level);
    return index;
  }

  CUDA_GRAPH_INSTANTIATE_PARAMS* report_;
  Plan plan_;
};

void instantiate(CUgraphExec* handle, CUgraph graph_handle, CUDA_GRAPH_INSTANTIATE_PARAMS& params) {
  constexpr uint64_t kExclusive =
      CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
  params.result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  params.hErrNode_out = nullptr;
  CUgraphExec& result = deref(handle);
  const auto graph = lookup<Graph>(graph_handle);
  current_context();
  check_unsafe_call();
  require_flags(params.flags, kExclusive | CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD |
                                  CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  require((params.flags & kExclusive) != kExclusive, "a device graph cannot free on launch");
  if ((params.flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) get_stream(params.hUploadStream);
  if (graph->owner != nullptr) {
    refuse(CUDA_ERROR_NOT_SUPPORTED, "a nested graph is instantiated with the graph around it");
  }
  const auto plan = std::make_shared<Plan>(make_plan(*graph, &params));
  if ((graph->has_memory_nodes || !graph->conditions.empty()) &&
      registry<Executable>().find(graph->last_executable)) {
    refuse(CUDA_ERROR_NOT_SUPPORTED,
           "a graph with allocation, free or conditional nodes has one executable at a time");
  }
  Executable executable{.flags = params.flags & ~uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD},
                        .plan = plan};
  for (size_t level = 0; level < plan->levels.size(); ++level) {
    const auto& steps = plan->levels[level].steps;
    for (size_t i = 0; i < steps.size(); ++i) executable.places[steps[i].node] = {level, i};
  }
  result = graph->last_executable = registry<Executable>().add(std::move(executable))->handle;
  params.result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

}  // namespace

Plan make_plan(const Graph& graph, CUDA_GRAPH_INSTANTIATE_PARAMS* report) {
  return Planner(report).plan(graph);
}

extern "C" {

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return call(__func__, [&] {
    require((flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0, "an upload needs a stream");
    CUDA_GRAPH_INSTANTIATE_PARAMS params{.flags = flags};
    instantiate(handle, graph, params);
  });
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* handle, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  return call(__func__, [&] { instantiate(handle, graph, deref(params)); });
}

CUresult cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t* flags) {
  return call(__func__, [&] {
    deref(flags) = lookup<Executable>(handle)->flags &
                   ~uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY};
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return call(__func__, [&] {
    check_unsafe_call();
    registry<Executable>().remove(lookup<Executable>(handle)->handle);
  });
}

}  // extern "C"
}  // namespace cupola::sim
