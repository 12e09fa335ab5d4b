// From a model to a live graph.

#include <algorithm>
#include <cstring>
#include <set>

#include <cupola/memory/legacy_pinned_memory_resource.hpp>

#include "code/code_state.hpp"
#include "core/failure.hpp"
#include "graph/nodes/adding.hpp"
#include "graph/storage/model.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

[[noreturn]] void refuse_model(std::string_view cause) {
  fail<FormatError>("the graph is damaged: {}", cause);
}

const auto& item_at(const auto& items, std::size_t index) {
  if (index >= items.size()) refuse_model("a node refers to something that does not precede it");
  return items[index];
}

class Rebuilder {
 public:
  Rebuilder(GraphModel& model, const LoadOptions& options, const NodeMarks& marks)
      : model_(model),
        options_(options),
        marks_(marks),
        device_(options.device ? *options.device : Device::current()),
        root_(device_) {}

  GraphDefinition run() && {
    check_bindings();
    const ContextScope scope{*primary_context(device_.id())};
    make_inputs();
    make_regions();
    for (const ModelKernel& kernel : model_.kernels) {
      kernels_.push_back(kernel.live ? *kernel.live
                                     : model_.modules[kernel.module].kernel(kernel.symbol));
    }
    graphs_.push_back(&state_of(root_));
    for (std::size_t graph = 0; graph < model_.graphs.size(); ++graph) fill(graph);
    return root_;
  }

 private:
  using Kind = ModelOperand::Kind;

  void check_bindings() const {
    std::set<std::string> callbacks;
    std::set<std::string> events;
    for (const ModelGraph& graph : model_.graphs) {
      for (const ModelNode& node : graph.nodes) {
        if (node.live) continue;
        if (node.type == NodeType::Callback) callbacks.insert(node.name);
        if (node.type == NodeType::EventRecord || node.type == NodeType::EventWait)
          events.insert(node.name);
      }
    }
    const auto compare = [](const std::set<std::string>& wanted, const auto& given,
                            const char* what) {
      for (const std::string& name : wanted) {
        if (!given.contains(name)) fail<ValueError>("the graph needs a {} named '{}'", what, name);
      }
      for (const auto& entry : given) {
        if (!wanted.contains(entry.first))
          fail<ValueError>("the graph has no {} named '{}'", what, entry.first);
      }
    };
    compare(callbacks, options_.callbacks, "callback");
    compare(events, options_.events, "event");
  }

  void make_inputs() {
    for (const SymbolState& input : model_.inputs) {
      if (input.kind == SymbolState::Kind::Buffer) {
        inputs_.emplace_back(root_.input_buffer(input.name, input.size));
      } else {
        inputs_.emplace_back(root_.input_scalar(input.name, input.dtype));
      }
    }
  }

  void make_regions() {
    std::optional<Stream> stream;
    for (const ModelRegion& region : model_.regions) {
      if (region.live) {
        regions_.push_back(*region.live);
        continue;
      }
      if (!stream) stream.emplace(device_);
      const Buffer& buffer = regions_.emplace_back(
          region.is_host
              ? std::make_shared<LegacyPinnedMemoryResource>()->allocate(region.size, *stream)
              : Buffer{region.size, *stream});
      if (region.contents.empty()) {
        buffer.fill(0, *stream);
      } else {
        buffer.copy_from(std::as_bytes(std::span{region.contents}), *stream);
      }
    }
    if (stream) stream->sync();
  }

  void fill(std::size_t index) {
    GraphRecord& graph = *item_at(graphs_, index);
    ModelGraph& modelled = model_.graphs[index];
    for (const std::optional<unsigned>& default_value : modelled.conditions) {
      conditions_.push_back(Access::wrap<GraphCondition>(add_condition(graph, default_value)));
    }
    std::vector<CUgraphNode> ends;
    std::vector<CUgraphNode> after;
    std::vector<CUgraphEdgeData> edges;
    for (ModelNode& node : modelled.nodes) {
      after.clear();
      edges.clear();
      for (const ModelEdge& edge : node.after) {
        after.push_back(ends[edge.from]);
        edges.push_back(edge.data);
      }
      const auto marks = marks_.find({index, ends.size()});
      if (marks == marks_.end()) {
        const auto is_special = [](CUgraphEdgeData data) {
          return std::bit_cast<std::uint64_t>(data) != 0;
        };
        ends.push_back(add(
            {graph, after, std::ranges::any_of(edges, is_special) ? edges.data() : nullptr}, node));
      } else {
        // Events can only have ordinary edges.
        CUgraphNode last = add_node({graph, after}, node::EventRecord{marks->second.first}).handle;
        last = add({graph, {&last, 1}}, node);
        ends.push_back(
            add_node({graph, {&last, 1}}, node::EventRecord{marks->second.second}).handle);
      }
    }
  }

  CUgraphNode add(const Placement& where, ModelNode& node) {
    // A child starts empty, and is filled in place when its turn comes.
    NodeRecord& made = node.type == NodeType::ChildGraph
                           ? add_child(where, state_of(GraphDefinition{}))
                           : add_node(where, params_of(node));
    if (!node.name.empty()) made.name = std::move(node.name);
    for (GraphRecord* branch : made.branches) graphs_.push_back(branch);
    if (made.type == NodeType::Allocate) allocations_.push_back(wrap(root_, made).buffer());
    return made.handle;
  }

  NodeParams params_of(ModelNode& node) const {
    if (node.live) return *node.live;
    const auto& [first, second, third, fourth, fifth] = node.numbers;
    const auto operand = [&](std::size_t index) {
      return memory_of(item_at(node.operands, index));
    };
    switch (node.type) {
      case NodeType::Kernel: return call_of(node);
      case NodeType::Allocate:
        return node::Allocate{first, device_, static_cast<GraphMemoryType>(second)};
      case NodeType::Free: return node::Free{operand(0).address};
      case NodeType::Memcpy: return node::Memcpy{operand(0), operand(1), first};
      case NodeType::Memset:
        return node::Memset{
            operand(0),
            static_cast<std::uint32_t>(first),
            static_cast<unsigned>(second),
            third,
            fourth,
            fifth,
            node.operands.size() > 1 ? std::optional{scalar_of(node.operands[1])} : std::nullopt};
      case NodeType::EventRecord: return node::EventRecord{options_.events.at(node.name)};
      case NodeType::EventWait: return node::EventWait{options_.events.at(node.name)};
      case NodeType::Callback: return node::Callback{options_.callbacks.at(node.name)};
      case NodeType::Conditional:
        return node::Conditional{static_cast<ConditionalType>(first),
                                 item_at(conditions_, item_at(node.operands, 0).index),
                                 node.branch_count};
      default: return node::Empty{};
    }
  }

  KernelCall call_of(ModelNode& node) const {
    const Kernel& kernel = kernels_[node.numbers[0]];
    const std::vector<Parameter>& parameters = kernel.signature().parameters;
    for (const Parameter& parameter : parameters) {
      if (parameter.offset + parameter.size > node.block.size())
        refuse_model("a kernel's arguments are too short");
    }
    std::vector<KernelCall::Reference> references;
    references.reserve(node.operands.size());
    for (const ModelOperand& operand : node.operands) {
      const Parameter& parameter = item_at(parameters, operand.argument);
      auto& target = references.emplace_back(KernelCall::Reference{operand.argument, {}}).target;
      std::uint64_t bits = operand.offset;
      std::size_t size = sizeof bits;
      if (operand.kind == Kind::Condition) {
        bits = item_at(conditions_, operand.index).handle();
        target = conditions_[operand.index];
      } else if (operand.kind == Kind::Input &&
                 std::holds_alternative<ScalarInput>(inputs_[operand.index])) {
        size = size_of(scalar_of(operand).dtype());
        target = scalar_of(operand);
      } else if (operand.kind != Kind::Address) {
        bits = target.emplace<Buffer>(buffer_of(operand)).handle();
      }
      if (parameter.size != size) refuse_model("a kernel's argument has the wrong size");
      std::memcpy(&node.block[parameter.offset], &bits, std::min(size, sizeof bits));
    }
    return Access::assemble<KernelCall>(node.config, kernel, std::move(node.block),
                                        std::move(references));
  }

  Buffer buffer_of(const ModelOperand& operand) const {
    const Buffer* whole = operand.kind == Kind::Region       ? &regions_[operand.index]
                          : operand.kind == Kind::Allocation ? &item_at(allocations_, operand.index)
                          : operand.kind == Kind::Input
                              ? std::get_if<Buffer>(&inputs_[operand.index])
                              : nullptr;
    if (!whole) refuse_model("an operand is not memory");
    if (operand.offset == 0 && operand.size == whole->size()) return *whole;
    return whole->slice(operand.offset, operand.size);
  }

  MemoryOperand memory_of(const ModelOperand& operand) const {
    return operand.kind == Kind::Address ? MemoryOperand{operand.offset} : buffer_of(operand);
  }

  const ScalarInput& scalar_of(const ModelOperand& operand) const {
    const auto* scalar =
        operand.kind == Kind::Input ? std::get_if<ScalarInput>(&inputs_[operand.index]) : nullptr;
    if (!scalar) refuse_model("an operand is not a number");
    return *scalar;
  }

  GraphModel& model_;
  const LoadOptions& options_;
  const NodeMarks& marks_;
  Device device_;
  GraphDefinition root_;
  std::vector<GraphRecord*> graphs_;
  std::vector<std::variant<Buffer, ScalarInput>> inputs_;
  std::vector<Buffer> regions_;
  std::vector<Buffer> allocations_;
  std::vector<Kernel> kernels_;
  std::vector<GraphCondition> conditions_;
};

}  // namespace

GraphDefinition build_from(GraphModel model, const LoadOptions& options, const NodeMarks& marks) {
  return Rebuilder{model, options, marks}.run();
}

}  // namespace cupola::detail
