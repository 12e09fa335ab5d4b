// From a model to a live graph.

#include <algorithm>
#include <set>

#include "code/code_state.hpp"
#include "graph/nodes/adding.hpp"
#include "graph/storage/data.hpp"
#include "launch/packing.hpp"

namespace cupola::detail {
namespace {

[[noreturn]] void refuse_model(std::string_view cause) {
  fail<FormatError>("the graph is damaged: {}", cause);
}

const auto& item_at(const auto& items, std::size_t index) {
  if (index >= items.size()) refuse_model("a node refers to something that does not precede it");
  return items[index];
}

void check_bindings(const GraphModel& model, const LoadOptions& options) {
  struct Wanted final : SomeFields {
    void event(Event&) override { events.insert(*name); }
    void callback(HostCallback&) override { callbacks.insert(*name); }

    const std::string* name = nullptr;
    std::set<std::string> callbacks, events;
  } wanted;
  for (const ModelGraph& graph : model.graphs) {
    for (const ModelNode& node : graph.nodes) {
      wanted.name = &node.name;
      if (!node.live && !node.name.empty()) read_fields(*node.params, wanted);
    }
  }
  const auto compare = [](const std::set<std::string>& names, const auto& given, const char* what) {
    for (const std::string& name : names) {
      if (!given.contains(name)) fail<ValueError>("the graph needs a {} named '{}'", what, name);
    }
    for (const auto& entry : given) {
      if (!names.contains(entry.first))
        fail<ValueError>("the graph has no {} named '{}'", what, entry.first);
    }
  };
  compare(wanted.callbacks, options.callbacks, "callback");
  compare(wanted.events, options.events, "event");
}

[[gnu::always_inline]] inline void prefetch_node(const ModelNode& node) {
  __builtin_prefetch(node.after.data());
  __builtin_prefetch(node.arguments.data());
  __builtin_prefetch(node.arguments.data() + node.arguments.size());
  for (const ModelOperand& operand : node.operands) __builtin_prefetch(&operand);
}

class Rebuilder final : Fields {
 public:
  Rebuilder(GraphModel& model, const LoadOptions& options, const NodeMarks& marks)
      : model_(model),
        options_(options),
        marks_(marks),
        device_(options.device ? *options.device : Device::current()),
        root_(device_) {}

  GraphDefinition run() && {
    check_bindings(model_, options_);
    const ContextScope scope{*primary_context(device_.id())};
    for (const SymbolState& input : model_.inputs) {
      if (input.shape) {
        const auto declare =
            input.is_output ? &GraphDefinition::output_array : &GraphDefinition::input_array;
        inputs_.emplace_back((root_.*declare)(input.name, *input.shape, input.dtype));
      } else if (input.kind == SymbolState::Kind::Buffer) {
        inputs_.emplace_back(root_.input_buffer(input.name, input.size));
      } else {
        inputs_.emplace_back(root_.input_scalar(input.name, input.dtype));
      }
    }
    for (const ModelKernel& kernel : model_.kernels) {
      kernels_.push_back(kernel.live ? *kernel.live
                                     : model_.modules[kernel.module].kernel(kernel.symbol));
      // Otherwise the driver would read past the stored arguments.
      if (!kernel.live && !driver_agrees_on_sizes(state_of(kernels_.back())))
        refuse_model("a kernel's stored signature is not that of its code");
    }
    regions_ = restore_data(model_, device_);
    graphs_.push_back(&state_of(root_));
    for (std::size_t graph = 0; graph < model_.graphs.size(); ++graph) fill(graph);
    return root_;
  }

 private:
  using Kind = ModelOperand::Kind;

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
      if (&node != &modelled.nodes.back()) prefetch_node((&node)[1]);
      after.clear();
      edges.clear();
      for (const ModelEdge& edge : node.after) {
        after.push_back(ends[edge.from]);
        edges.push_back(marks_.empty() ? edge.data : CUgraphEdgeData{});  // Events take no other.
      }
      const auto marks = marks_.find({index, ends.size()});
      if (marks == marks_.end()) {
        ends.push_back(add({graph, after, edges.data()}, node));
      } else {
        CUgraphNode last = add_node({graph, after}, node::EventRecord{marks->second.first}).handle;
        last = add({graph, {&last, 1}}, node);
        ends.push_back(
            add_node({graph, {&last, 1}}, node::EventRecord{marks->second.second}).handle);
      }
    }
  }

  CUgraphNode add(const Placement& where, ModelNode& node) {
    node_ = &node;
    next_operand_ = 0;
    auto params = std::make_shared<NodeParams>(node.live ? *node.live : *node.params);
    if (!node.live) kind_of(*params).visit_fields(*params, *this);
    // A child starts empty, and is filled in place when its turn comes.
    NodeRecord& made = node.type() == NodeType::ChildGraph
                           ? add_child(where, state_of(GraphDefinition{}))
                           : add_node(where, std::move(params));
    if (!node.name.empty()) made.name = std::move(node.name);
    for (GraphRecord* branch : made.branches) graphs_.push_back(branch);
    if (made.type == NodeType::Allocate) allocations_.push_back(wrap(root_, made).buffer());
    return made.handle;
  }

  const ModelOperand& take_operand() { return item_at(node_->operands, next_operand_++); }

  const std::string& name_to_bind() const {
    if (node_->name.empty()) refuse_model("a callback or event node has no name");
    return node_->name;
  }

  void memory(MemoryOperand& operand) override { operand = memory_of(take_operand()); }
  void buffer(Buffer& given) override {
    const MemoryOperand operand = memory_of(take_operand());
    given = operand.buffer ? *operand.buffer : Buffer::borrow(0, 0);
  }
  void freed(std::uintptr_t& address) override { address = memory_of(take_operand()).address; }
  void allocation(node::Allocate& allocated) override { allocated.device = device_; }
  void event(Event& bound) override { bound = options_.events.at(name_to_bind()); }
  void callback(HostCallback& bound) override { bound = options_.callbacks.at(name_to_bind()); }
  void unknown() override { refuse_model("a node is of no known kind"); }

  void scalar(std::optional<ScalarInput>& input, std::uint32_t&) override {
    const ModelOperand& operand = take_operand();
    if (operand.kind != Kind::Absent) input = scalar_of(operand);
  }

  void condition(std::optional<GraphCondition>& tested) override {
    tested = item_at(conditions_, take_operand().index);
  }

  void call(KernelCall& made) override {
    const ModelOperand& head = take_operand();
    if (head.kind != Kind::Kernel) refuse_model("a kernel node has no kernel");
    auto& [kernel, block, references, is_foreign] = Access::parts_of(made);
    kernel = kernels_[head.index];
    is_foreign = model_.keeps_addresses;
    const std::vector<Parameter>& parameters = state_of(kernel).signature.parameters;
    lay_out(head.index, parameters, block);
    while (references.size() < head.size) {
      const ModelOperand& operand = take_operand();
      const Parameter& parameter = item_at(parameters, operand.argument);
      if (!references.empty() && references.end()[-1].index >= operand.argument)
        refuse_model("a kernel's arguments are out of order");
      auto& [index, target] = references.emplace_back();
      index = operand.argument;
      std::uint64_t bits = 0;
      std::size_t size = sizeof bits;
      if (operand.kind == Kind::Condition) {
        bits = item_at(conditions_, operand.index).handle();
        target = Symbol{conditions_[operand.index]};
      } else if (operand.kind == Kind::Input &&
                 std::holds_alternative<ScalarInput>(inputs_[operand.index])) {
        size = size_of(scalar_of(operand).dtype());
        target = Symbol{scalar_of(operand)};
      } else if (operand.kind == Kind::Address) {
        bits = operand.offset;
      } else {
        const Buffer& buffer = target.emplace<Buffer>(buffer_of(operand));
        if (operand.kind != Kind::Input) bits = buffer.handle();
      }
      const bool is_view = std::holds_alternative<Buffer>(target) || operand.kind == Kind::Address;
      if (is_view ? parameter.size < size : parameter.size != size)
        refuse_model("a kernel's argument has the wrong size");
      copy_argument(block.begin() + parameter.offset, &bits, std::min(size, sizeof bits));
    }
  }

  /// The current node's arguments, each at the offset that this driver wants.
  void lay_out(std::size_t kernel, const std::vector<Parameter>& parameters,
               ArgumentBlock& block) const {
    if (!parameters.empty()) block.grow_to(parameters.back().offset + parameters.back().size);
    ByteReader stored{node_->arguments, "the graph"};
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const std::string_view bytes = model_.has_argument_blocks
                                         ? argument_of_version_1(kernel, i)
                                         : stored.take(stored.get<std::uint32_t>());
      if (bytes.size() != parameters[i].size || parameters[i].offset + bytes.size() > block.size())
        refuse_model("a kernel's argument has the wrong size");
      copy_argument(block.begin() + parameters[i].offset, bytes.data(), bytes.size());
    }
    if (!model_.has_argument_blocks) stored.expect_end();
  }

  /// It lies at the offset that the stored code gives, or failing that at the driver's.
  std::string_view argument_of_version_1(std::size_t kernel, std::size_t position) const {
    const Signature& loaded = kernels_[kernel].signature();
    const std::vector<Signature>& stored =
        model_.modules[model_.kernels[kernel].module].signatures();
    const auto own = std::ranges::find(stored, loaded.symbol, &Signature::symbol);
    const bool has_offsets = own != stored.end() &&
                             own->parameters.size() == loaded.parameters.size() &&
                             own->parameters[0].size != 0;
    const std::vector<Parameter>& parameters = (has_offsets ? *own : loaded).parameters;
    if (parameters.back().offset + parameters.back().size != node_->arguments.size()) {
      fail<FormatError>(
          "the arguments of {} were stored for another layout than this driver's: load the graph "
          "where it was saved, and save it again",
          loaded.name());
    }
    const Parameter& parameter = parameters[position];
    return node_->arguments.substr(std::min<std::size_t>(parameter.offset, node_->arguments.size()),
                                   parameter.size);
  }

  MemoryOperand memory_of(const ModelOperand& operand) const {
    if (operand.kind == Kind::Address) return operand.offset;
    return buffer_of(operand);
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
  const ModelNode* node_ = nullptr;
  std::size_t next_operand_ = 0;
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
