// From a live graph to its model.

#include "graph/storage/model.hpp"

#include <algorithm>
#include <cstring>

#include "core/failure.hpp"
#include "graph/executable/diagnosis.hpp"
#include "graph/executable/input_table.hpp"
#include "graph/nodes/node_kinds.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

class Modeller {
 public:
  GraphModel run(GraphRecord& root) && {
    model_.inputs = inputs_of(root);
    for (std::vector<GraphRecord*> graphs{&root}; model_.graphs.size() < graphs.size();) {
      GraphRecord& graph = *graphs[model_.graphs.size()];
      for (NodeRecord* node : add_graph(graph)) {
        graphs.insert(graphs.end(), node->branches.begin(), node->branches.end());
      }
    }
    place_regions();
    return std::move(model_);
  }

 private:
  using Kind = ModelOperand::Kind;

  std::vector<NodeRecord*> add_graph(GraphRecord& graph) {
    ModelGraph& modelled = model_.graphs.emplace_back();
    for (const SymbolPointer& condition : graph.conditions) {
      conditions_.emplace(condition.get(), conditions_.size());
      modelled.conditions.push_back(condition->default_value);
    }
    const std::vector<EdgeRecord> edges = edges_of(graph);
    std::vector<NodeRecord*> order = in_running_order(nodes_of(graph), edges);
    std::unordered_map<const NodeRecord*, std::uint32_t> places;
    modelled.nodes.reserve(order.size());
    for (NodeRecord* node : order) {
      places.emplace(node, places.size());
      record_ = node;
      node_ = &modelled.nodes.emplace_back(ModelNode{.type = node->type, .name = node->name});
      node_->branch_count = node->branches.size();
      std::visit([this](const auto& params) { add(params); }, *node->params);
    }
    for (const EdgeRecord& edge : edges) {
      modelled.nodes[places[edge.to]].after.push_back({places[edge.from], edge.data});
    }
    return order;
  }

  void add(const node::Empty&) {}
  void add(const node::ChildGraph&) {}
  void add(const node::Opaque&) { cannot_copy("is of a kind that Cupola does not know"); }
  void add(const node::EventRecord&) { add_outside("event"); }
  void add(const node::EventWait&) { add_outside("event"); }
  void add(const node::Callback&) { add_outside("callback"); }
  void add(const node::Free& free) {
    add_address(free.address, 0, "frees memory that the graph did not allocate");
  }

  void add(const node::Kernel& call) {
    node_->config = call.config;
    node_->block.assign(call.block().begin(), call.block().end());
    node_->numbers[0] = index_of(call.kernel());
    if (call.is_foreign())
      cannot_save("was captured from another library, so its arguments are unknown");
    for (const auto& [argument, target] : call.references()) {
      if (const auto* resource = std::get_if<KernelResource>(&target)) {
        cannot_save(fmt::format("has a {} as argument {}, which a file cannot hold",
                                state_of(*resource).noun, argument + 1));
        continue;
      }
      const Parameter& parameter = call.kernel().signature().parameters[argument];
      if (const auto* buffer = std::get_if<Buffer>(&target)) {
        add_buffer(*buffer);
      } else if (const auto* symbol = std::get_if<Symbol>(&target)) {
        add_symbol(state_of(*symbol));
      } else {
        std::uintptr_t address = 0;
        std::memcpy(&address, &node_->block[parameter.offset], sizeof address);
        add_address(address, 0,
                    fmt::format("has a raw address as argument {}: pass a Buffer or an input",
                                argument + 1));
      }
      node_->operands.back().argument = argument;
      // This process's addresses have no place in a file.
      std::fill_n(&node_->block[parameter.offset], parameter.size, std::byte{});
    }
  }

  void add(const node::Allocate& allocation) {
    node_->numbers = {allocation.size, static_cast<std::uint64_t>(allocation.memory_type)};
    node_->live = record_->params;
    allocations_[allocation.address] = {allocation_count_++, allocation.size};
    if (!allocation.peer_access.empty()) cannot_save("grants access to other devices");
    note_device(allocation.device ? allocation.device->id() : record_->context->device);
  }

  void add(const node::Memset& fill) {
    node_->numbers = {fill.value, fill.element_size, fill.width, fill.height, fill.pitch};
    add_operand(fill.dst);
    if (fill.value_input) add_symbol(state_of(*fill.value_input));
  }

  void add(const node::Memcpy& copy) {
    node_->numbers[0] = copy.size;
    add_operand(copy.dst);
    add_operand(copy.src);
    if (!copy.is_linear) cannot_copy("is a copy in several dimensions");
  }

  void add(const node::Conditional& branch) {
    node_->numbers[0] = static_cast<std::uint64_t>(branch.type);
    if (!branch.condition) return cannot_copy("was made by another library");
    add_symbol(state_of(*branch.condition));
  }

  void add_outside(std::string_view what) {
    node_->live = record_->params;
    if (model_.first_to_bind.empty()) model_.first_to_bind = record_->describe();
    if (record_->name.empty())
      cannot_save(fmt::format("has no name by which to bind its {} at load", what));
  }

  std::size_t index_of(const Kernel& kernel) {
    const auto [known, is_new] = kernels_.try_emplace(kernel.identity(), model_.kernels.size());
    if (kernel.is_closed())
      cannot_copy("was captured from another library, which alone knows its kernel");
    note_device(record_->context->device);
    if (!is_new) return known->second;

    ModelKernel& modelled = model_.kernels.emplace_back(ModelKernel{.live = kernel});
    if (kernel.is_closed()) return known->second;
    modelled.symbol = kernel.signature().symbol;
    if (const auto code = kernel.code()) {
      const auto [module, is_new_module] =
          modules_.try_emplace(code->identity(), model_.modules.size());
      if (is_new_module) model_.modules.push_back(*code);
      modelled.module = module->second;
    } else {
      cannot_save("runs a kernel whose code Cupola did not load");
    }
    return known->second;
  }

  void add_operand(const MemoryOperand& operand) {
    note_device(record_->context->device);
    if (operand.buffer) return add_buffer(*operand.buffer);
    add_address(operand.address, 0, "has a raw address as an operand: pass a Buffer or an input");
  }

  void add_symbol(const SymbolState& symbol, std::uint64_t offset = 0, std::uint64_t size = 0) {
    if (symbol.kind != SymbolState::Kind::Condition) {
      const auto input = std::ranges::find(model_.inputs, symbol.name, &SymbolState::name);
      const auto index = static_cast<std::uint32_t>(input - model_.inputs.begin());
      return node_->operands.push_back({Kind::Input, 0, index, offset, size});
    }
    const auto known = conditions_.find(&symbol);
    if (known == conditions_.end()) cannot_copy("uses a condition of another graph");
    node_->operands.push_back({Kind::Condition, 0, known == conditions_.end() ? 0 : known->second});
  }

  /// For what is known to be a pointer: only then is it no guess to match it with an allocation.
  bool add_if_allocated_here(std::uintptr_t address, std::size_t size) {
    auto allocation = allocations_.upper_bound(address);
    if (allocation == allocations_.begin()) return false;
    const std::uint64_t offset = address - (--allocation)->first;
    if (offset >= allocation->second.second) return false;
    node_->operands.push_back({Kind::Allocation, 0, allocation->second.first, offset,
                               size ? size : allocation->second.second - offset});
    return true;
  }

  void add_address(std::uintptr_t address, std::size_t size, std::string_view problem) {
    if (add_if_allocated_here(address, size)) return;
    node_->operands.push_back({.kind = Kind::Address, .offset = address});
    if (address != 0) cannot_save(problem);
  }

  void add_buffer(const Buffer& buffer) {
    if (const SymbolPointer& input = input_of(buffer))
      return add_symbol(*input, offset_of(buffer), buffer.size());
    if (add_if_allocated_here(buffer.handle(), buffer.size())) return;
    // For now, with its address in place of a region and an offset.
    node_->operands.push_back({Kind::Region, 0, 0, buffer.handle(), buffer.size()});
    const BufferState& whole = state_of(buffer).root();
    if (modules_.contains(whole.owner.get())) cannot_save("is given a module's global as a Buffer");
    if (whole.is_parked) parkable_[whole.address] = whole.is_parked;
    std::uintptr_t& end = extents_[whole.address];
    end = std::max(end, whole.address + whole.size);
  }

  void place_regions() {
    std::map<std::uintptr_t, std::uint32_t> starts;
    for (auto extent = extents_.begin(); extent != extents_.end();) {
      auto [start, end] = *extent;
      for (++extent; extent != extents_.end() && extent->first < end; ++extent) {
        end = std::max(end, extent->second);
      }
      starts.emplace(start, model_.regions.size());
      const PointerFacts facts = pointer_facts(start);
      model_.regions.push_back({.size = end - start,
                                .is_host = facts.is_known && facts.is_host,
                                .live = Buffer::borrow(start, end - start)});
      if (const auto flag = parkable_.lower_bound(start);
          flag != parkable_.end() && flag->first < end)
        state_of(*model_.regions.back().live).is_parked = flag->second;
    }
    for (ModelGraph& graph : model_.graphs) {
      for (ModelNode& node : graph.nodes) {
        for (ModelOperand& operand : node.operands) {
          if (operand.kind != Kind::Region) continue;
          const auto& [start, region] = *std::prev(starts.upper_bound(operand.offset));
          operand.index = region;
          operand.offset -= start;
        }
      }
    }
  }

  void note_device(int device) {
    if (device_.value_or(device) != device) cannot_copy("is on a second device");
    device_ = device;
  }

  void cannot_save(std::string_view problem) {
    if (model_.obstacle_to_saving.empty())
      model_.obstacle_to_saving = fmt::format("{} {}", record_->describe(), problem);
  }

  void cannot_copy(std::string_view problem) {
    cannot_save(problem);
    if (model_.obstacle_to_copying.empty())
      model_.obstacle_to_copying = fmt::format("{} {}", record_->describe(), problem);
  }

  GraphModel model_;
  const NodeRecord* record_ = nullptr;
  ModelNode* node_ = nullptr;
  std::optional<int> device_;
  std::unordered_map<const void*, std::size_t> kernels_;
  std::unordered_map<const void*, std::uint32_t> modules_;
  std::unordered_map<const SymbolState*, std::uint32_t> conditions_;
  /// By address, the index and size of the latest allocate node that has it.
  std::map<std::uintptr_t, std::pair<std::uint32_t, std::size_t>> allocations_;
  std::uint32_t allocation_count_ = 0;
  /// From the start to the end of each buffer's whole allocation.
  std::map<std::uintptr_t, std::uintptr_t> extents_;
  /// For those that can be parked, the flag that says whether they are.
  std::map<std::uintptr_t, const std::atomic<bool>*> parkable_;
};

}  // namespace

std::string GraphModel::label_of(const ModelNode& node) const {
  std::string label{to_string(node.type)};
  if (node.type == NodeType::Kernel) {
    const std::string& symbol = kernels.at(node.numbers[0]).symbol;
    if (!symbol.empty()) label += ' ' + Signature{symbol, {}}.name();
  } else if (node.type == NodeType::Conditional) {
    label = conditional_name(static_cast<ConditionalType>(node.numbers[0]), node.branch_count);
  }
  return node.name.empty() ? label : fmt::format("{} '{}'", label, node.name);
}

GraphModel model_of(const GraphDefinition& definition) {
  GraphRecord& graph = state_of(definition);
  const TreeLock lock{*graph.tree};
  return Modeller{}.run(valid(graph));
}

std::map<NodePlace, std::size_t> first_branches(const GraphModel& model) {
  std::map<NodePlace, std::size_t> firsts;
  std::size_t next = 1;
  for (std::size_t graph = 0; graph < model.graphs.size(); ++graph) {
    const std::vector<ModelNode>& nodes = model.graphs[graph].nodes;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
      if (nodes[node].branch_count > 0)
        firsts[{graph, node}] = std::exchange(next, next + nodes[node].branch_count);
    }
  }
  return firsts;
}

}  // namespace cupola::detail
