// Changing an executable graph, a node at a time or all at once.

#include <algorithm>

#include "driver/execution/launch.hpp"
#include "driver/graph/executable.hpp"
#include "driver/graph/node_params.hpp"
#include "driver/memory/transfer.hpp"

namespace cupola::sim {
namespace {

constexpr size_t kUnpaired = SIZE_MAX;

/// Why one thing cannot take the place of another.
struct Mismatch {
  CUgraphExecUpdateResult result;
  const char* reason;
  CUgraphNode node = nullptr;
  CUgraphNode from_node = nullptr;
};

std::optional<Mismatch> compare_kernels(const KernelLaunch& old, const KernelLaunch& fresh,
                                        bool priorities_matter) {
  const auto priority = [](const KernelLaunch& launch) {
    return launch.shape.attribute(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority;
  };
  if (old.shape.cooperative() != fresh.shape.cooperative() ||
      (priorities_matter && priority(old) != priority(fresh))) {
    return Mismatch{CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED,
                    "a kernel's priority, or whether it is cooperative, cannot change"};
  }
  return {};
}

bool copy_can_become(const Copy& old, const Copy& fresh) {
  const auto is_linear = [](const Copy& copy) {
    return copy.params.Height == 1 && copy.params.Depth == 1;
  };
  // Pinned memory counts as whatever it is declared to be.
  const auto kind = [](CUmemorytype declared, const Range& range) {
    return std::tuple(declared == CU_MEMORYTYPE_DEVICE ? Memory::kDevice : range.memory,
                      declared == CU_MEMORYTYPE_UNIFIED, range.is_pooled);
  };
  const auto kinds = [&](const Copy& copy) {
    return std::pair(kind(copy.params.srcMemoryType, copy.source),
                     kind(copy.params.dstMemoryType, copy.destination));
  };
  return is_linear(old) && is_linear(fresh) && kinds(old) == kinds(fresh);
}

bool fill_can_become(const CUDA_MEMSET_NODE_PARAMS& old, const CUDA_MEMSET_NODE_PARAMS& fresh) {
  return old.height == fresh.height &&
         (old.height == 1 || (old.width == fresh.width && old.pitch == fresh.pitch &&
                              old.elementSize == fresh.elementSize));
}

std::optional<Mismatch> compare_actions(const ActionPtr& old, const ActionPtr& fresh,
                                        uint64_t flags) {
  const auto unless = [](bool allowed, const char* reason) {
    return allowed ? std::nullopt
                   : std::optional(Mismatch{CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, reason});
  };
  if (old == fresh) return {};
  if (old->type() != fresh->type()) {
    return Mismatch{CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, "a node's type cannot change"};
  }
  if (old->context != fresh->context) {
    return Mismatch{old->type() == CU_GRAPH_NODE_TYPE_KERNEL
                        ? CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE
                        : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED,
                    "a node's context cannot change"};
  }
  switch (old->type()) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return compare_kernels(as<KernelLaunch>(old), as<KernelLaunch>(fresh),
                             (flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) != 0);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return unless(copy_can_become(as<Copy>(old), as<Copy>(fresh)),
                    "only a linear copy can change, and only within the same kinds of memory");
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return unless(fill_can_become(as<Fill>(old).params, as<Fill>(fresh).params),
                    "the shape of a fill with rows cannot change");
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      if (as<Conditional>(old).kind == as<Conditional>(fresh).kind) return {};
      return Mismatch{CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED,
                      "the kind of a conditional node cannot change"};
    default: return {};
  }
}

/// Pairs the steps of two levels as the driver does: the exits in order, and from there each
/// step's dependencies in order. Gives the step of `old` for each step of `fresh`.
std::optional<Mismatch> pair_steps(const Level& old, const Level& fresh,
                                   std::vector<size_t>& partner) {
  constexpr auto kChanged = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  if (old.steps.size() != fresh.steps.size())
    return Mismatch{kChanged, "the number of nodes differs"};
  if (old.exits.size() != fresh.exits.size()) {
    const bool more = fresh.exits.size() > old.exits.size();
    return Mismatch{kChanged, "the number of last nodes differs",
                    more ? fresh.steps[fresh.exits.back()].node : nullptr};
  }
  partner.assign(fresh.steps.size(), kUnpaired);
  std::vector<bool> taken(old.steps.size());
  for (size_t i = 0; i < fresh.exits.size(); ++i) partner[fresh.exits[i]] = old.exits[i];
  for (auto index = fresh.order.rbegin(); index != fresh.order.rend(); ++index) {
    const Step& step = fresh.steps[*index];
    const std::vector<size_t>& expected = old.steps[partner[*index]].after;
    if (step.after.size() != expected.size()) {
      return Mismatch{kChanged, "a node has another number of dependencies", step.node};
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      size_t& paired = partner[step.after[i]];
      if (paired == kUnpaired ? taken[expected[i]] : paired != expected[i]) {
        return Mismatch{kChanged, "a node has another dependency", step.node,
                        fresh.steps[step.after[i]].node};
      }
      paired = expected[i];
      taken[paired] = true;
    }
  }
  return {};
}

/// Gives a level of `plan`, and those within it, the actions of a level of `source`.
std::optional<Mismatch> take_actions(Plan& plan, size_t level, const Plan& source,
                                     size_t source_level, uint64_t flags) {
  const Level& fresh = source.levels[source_level];
  std::vector<size_t> partner;
  if (const auto mismatch = pair_steps(plan.levels[level], fresh, partner)) return mismatch;
  plan.levels[level].user_objects = fresh.user_objects;
  for (size_t i = 0; i < partner.size(); ++i) {
    Step& step = plan.levels[level].steps[partner[i]];
    const Step& wanted = fresh.steps[i];
    auto mismatch = compare_actions(step.action, wanted.action, flags);
    if (!mismatch && step.nested.size() != wanted.nested.size()) {
      mismatch = {CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED, "the number of bodies differs"};
    }
    if (mismatch) return Mismatch{mismatch->result, mismatch->reason, wanted.node};
    step.action = wanted.action;
    for (size_t k = 0; k < step.nested.size(); ++k) {
      mismatch = take_actions(plan, step.nested[k], source, wanted.nested[k], flags);
      if (mismatch) return mismatch;
    }
  }
  return {};
}

Executable::Place place_of(const Executable& executable, CUgraphNode node) {
  const auto found = executable.places.find(lookup<Node>(node)->handle);
  require(found != executable.places.end(),
          "the node was not in the graph that the executable was made from");
  return found->second;
}

/// The step of a node, in a plan that no running launch is reading.
Step& step_to_change(Executable& executable, CUgraphNode node) {
  const auto [level, index] = place_of(executable, node);
  if (executable.plan.use_count() > 1) executable.plan = std::make_shared<Plan>(*executable.plan);
  return executable.plan->levels[level].steps[index];
}

void update_step(CUgraphExec handle, CUgraphNode node, const CUgraphNodeParams& params) {
  const auto executable = lookup<Executable>(handle);
  Step& step = step_to_change(*executable, node);
  ActionPtr action = make_action(params, step.action);
  auto mismatch = compare_actions(step.action, action, executable->flags);
  if (!mismatch && params.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    Plan changed = *executable->plan;
    mismatch = take_actions(changed, step.nested.front(),
                            make_plan(*lookup<Graph>(params.graph.graph)), 0, executable->flags);
    if (mismatch) refuse(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "{}", mismatch->reason);
    *executable->plan = std::move(changed);
    return;
  }
  if (mismatch) refuse(CUDA_ERROR_INVALID_VALUE, "{}", mismatch->reason);
  step.action = std::move(action);
}

Step& switchable_step(CUgraphExec executable, CUgraphNode node) {
  Step& step = step_to_change(*lookup<Executable>(executable), node);
  const CUgraphNodeType type = step.action->type();
  require(type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
              type == CU_GRAPH_NODE_TYPE_MEMSET,
          "a {} node cannot be disabled", node_type_name(type));
  return step;
}

}  // namespace

extern "C" {

CUresult cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph,
                              CUgraphExecUpdateResultInfo* info) {
  return call(__func__, [&] {
    deref(info) = {.result = CU_GRAPH_EXEC_UPDATE_ERROR};
    const auto executable = lookup<Executable>(handle);
    const Plan source = make_plan(*lookup<Graph>(graph));
    const auto changed = std::make_shared<Plan>(*executable->plan);
    if (const auto mismatch = take_actions(*changed, 0, source, 0, executable->flags)) {
      *info = {mismatch->result, mismatch->node, mismatch->from_node};
      refuse(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "{}", mismatch->reason);
    }
    changed->conditions = source.conditions;
    changed->default_values = source.default_values;
    executable->plan = changed;
    info->result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return call(__func__, [&] { switchable_step(executable, node).enabled = enabled != 0; });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  return call(__func__, [&] { deref(enabled) = switchable_step(executable, node).enabled; });
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                  CUgraphNodeParams* params) {
  return call(__func__, [&] { update_step(executable, node, deref(params)); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return call(__func__, [&] { update_step(executable, node, general(params)); });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* params) {
  return call(__func__, [&] { update_step(executable, node, general(params)); });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMCPY3D* params, CUcontext context) {
  return call(__func__, [&] { update_step(executable, node, general(params, context)); });
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* params, CUcontext context) {
  return call(__func__, [&] { update_step(executable, node, general(params, context)); });
}

CUresult cuGraphExecHostNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_HOST_NODE_PARAMS* params) {
  return call(__func__, [&] { update_step(executable, node, general(params)); });
}

CUresult cuGraphExecBatchMemOpNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  return call(__func__, [&] { update_step(executable, node, general(params)); });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            CUgraph child) {
  return call(__func__, [&] { update_step(executable, node, general(child)); });
}

CUresult cuGraphExecEventRecordNodeSetEvent(CUgraphExec executable, CUgraphNode node,
                                            CUevent event) {
  return call(__func__, [&] {
    update_step(executable, node, general(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event));
  });
}

CUresult cuGraphExecEventWaitNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  return call(__func__, [&] {
    update_step(executable, node, general(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event));
  });
}

}  // extern "C"
}  // namespace cupola::sim
