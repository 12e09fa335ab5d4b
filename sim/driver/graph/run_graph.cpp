// A launch turns each node into Work. Only a conditional node runs its bodies itself.

#include "driver/execution/event.hpp"
#include "driver/execution/launch.hpp"
#include "driver/execution/stream.hpp"
#include "driver/graph/capture.hpp"
#include "driver/graph/executable.hpp"
#include "driver/graph/memory_nodes.hpp"

namespace cupola::sim {
namespace {

/// The first and the last work of a launch. The last keeps the user objects alive until the end.
class LaunchBracket final : public Operation {
 public:
  LaunchBracket(const Plan& plan, bool is_first) {
    if (is_first) {
      conditions_ = plan.conditions;
      default_values_ = plan.default_values;
      return;
    }
    for (const Level& level : plan.levels) {
      held_.insert(held_.end(), level.user_objects.begin(), level.user_objects.end());
    }
  }

  Lane lane() const override { return Lane::kInstant; }
  void run(const RunScope& /*scope*/) const override {
    for (const auto& [handle, value] : default_values_) conditions_->set(handle, value);
  }

 private:
  std::shared_ptr<ConditionValues> conditions_;
  std::map<CUgraphConditionalHandle, unsigned> default_values_;
  std::vector<UserReference> held_;
};

class ConditionalRun final : public Operation {
 public:
  ConditionalRun(std::shared_ptr<const Plan> plan, const Step& step)
      : plan_(std::move(plan)), step_(step) {}

  Lane lane() const override { return Lane::kDevice; }
  void run(const RunScope& scope) const override { run_conditional(step_, scope); }

 private:
  void run_conditional(const Step& step, const RunScope& scope) const {
    const auto& node = as<Conditional>(step.action);
    const auto value = [&] { return scope.conditions->get(node.condition); };
    if (node.kind == CU_GRAPH_COND_TYPE_WHILE) {
      while (value() != 0 && !*scope.context.cancel) run_level(step.nested.front(), scope);
      return;
    }
    const size_t body = node.kind == CU_GRAPH_COND_TYPE_IF ? size_t{value() == 0} : value();
    if (body < step.nested.size()) run_level(step.nested[body], scope);
  }

  void run_level(size_t index, const RunScope& scope) const {
    const Level& level = plan_->levels[index];
    for (const size_t next : level.order) {
      const Step& step = level.steps[next];
      if (step.action->type() == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
        run_conditional(step, scope);
      } else if (!step.nested.empty()) {
        run_level(step.nested.front(), scope);
      } else if (step.enabled) {
        step.action->run(scope);
      }
    }
  }

  std::shared_ptr<const Plan> plan_;
  const Step& step_;
};

/// Refuses a level that uses something destroyed, and collects its memory nodes in order.
void inspect_level(const Plan& plan, size_t index, std::vector<const MemoryAction*>& memory) {
  const Level& level = plan.levels[index];
  for (const size_t next : level.order) {
    const Step& step = level.steps[next];
    if (const auto& context = step.action->context) lookup<Context>(context->handle)->check();
    switch (step.action->type()) {
      case CU_GRAPH_NODE_TYPE_KERNEL:
        if (const auto& function = *as<KernelLaunch>(step.action).function;
            step.enabled && function.module->unloaded) {
          refuse(CUDA_ERROR_INVALID_HANDLE, "the graph's kernel {} has been unloaded",
                 function.info().name);
        }
        break;
      case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      case CU_GRAPH_NODE_TYPE_WAIT_EVENT: lookup<Event>(as<EventAction>(step.action).event); break;
      case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      case CU_GRAPH_NODE_TYPE_MEM_FREE: memory.push_back(&as<MemoryAction>(step.action)); break;
      default:
        for (const size_t nested : step.nested) inspect_level(plan, nested, memory);
    }
  }
}

/// Schedules a level after `start`, and returns the work that it ends with.
std::vector<WorkPtr> schedule_level(const std::shared_ptr<const Plan>& plan, size_t index,
                                    const ContextPtr& context, const WorkPtr& start) {
  const Level& level = plan->levels[index];
  std::vector<WorkPtr> scheduled(level.steps.size());
  for (const size_t next : level.order) {
    const Step& step = level.steps[next];
    const CUgraphNodeType type = step.action->type();
    std::vector<WorkPtr> after;
    after.reserve(step.after.size() + 1);
    for (const size_t earlier : step.after) after.push_back(scheduled[earlier]);
    if (after.empty()) after.push_back(start);

    Work work{.context = step.action->context ? step.action->context : context,
              .operation = step.enabled ? step.action : nullptr,
              .conditions = plan->conditions};
    if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      work.operation = std::make_shared<ConditionalRun>(plan, step);
    } else if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
      after = schedule_level(plan, step.nested.front(), context, schedule({context}, after));
    } else if (type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) {
      after.push_back(lookup<Event>(as<EventAction>(step.action).event)->awaited_work());
    }
    scheduled[next] = schedule(std::move(work), after);
    if (type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
      lookup<Event>(as<EventAction>(step.action).event)->set_record(scheduled[next]);
    }
  }
  std::vector<WorkPtr> exits{start};
  for (const size_t exit : level.exits) exits.push_back(scheduled[exit]);
  return exits;
}

}  // namespace

extern "C" {

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return call(__func__, [&] {
    const auto executable = lookup<Executable>(handle);
    const auto stream = get_stream(stream_handle);
    check_outside_capture(*stream);
    const std::shared_ptr<const Plan> plan = executable->plan;
    std::vector<const MemoryAction*> memory;
    inspect_level(*plan, 0, memory);
    book_graph_memory(memory,
                      (executable->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0);
    // Launches of one executable never overlap, whatever their streams.
    const WorkPtr start =
        append(*stream, std::make_shared<LaunchBracket>(*plan, true), {executable->last_launch});
    executable->last_launch = append(*stream, std::make_shared<LaunchBracket>(*plan, false),
                                     schedule_level(plan, 0, stream->context, start));
    throttle(*stream);
  });
}

CUresult cuGraphUpload(CUgraphExec handle, CUstream stream) {
  return call(__func__, [&] {
    const auto executable = lookup<Executable>(handle);
    executable->last_launch = append(*get_stream(stream), nullptr, {executable->last_launch});
  });
}

}  // extern "C"
}  // namespace cupola::sim
