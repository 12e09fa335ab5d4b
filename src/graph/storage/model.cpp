// From a live graph to its model.

#include "graph/storage/model.hpp"

#include <algorithm>
#include <cstring>

#include "code/code_state.hpp"
#include "graph/executable/diagnosis.hpp"
#include "graph/executable/input_table.hpp"
#include "graph/storage/data.hpp"

namespace cupola::detail {
namespace {

class Modeller final : Fields {
 public:
  GraphModel run(GraphRecord& root, Addresses addresses) && {
    model_.keeps_addresses = addresses == Addresses::Kept;
    model_.inputs = inputs_of(root);
    for (std::vector<GraphRecord*> graphs{&root}; model_.graphs.size() < graphs.size();) {
      GraphRecord& graph = *graphs[model_.graphs.size()];
      for (NodeRecord* node : add_graph(graph)) {
        graphs.insert(graphs.end(), node->branches.begin(), node->branches.end());
      }
    }
    place_regions(model_, buffers_);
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
      node_ = &modelled.nodes.emplace_back(model_.arena.get());
      node_->name = node->name;
      read_fields(*node->params, *this);
      node_->params = &model_.params->emplace_back(*node->params);
      drop_resources(*node_->params);
    }
    for (const EdgeRecord& edge : edges) {
      modelled.nodes[places[edge.to]].after.push_back({places[edge.from], edge.data});
    }
    return order;
  }

  void memory(MemoryOperand& operand) override {
    note_device(record_->context->device);
    if (operand.buffer) return buffer(*operand.buffer);
    add_address(operand.address, "has a raw address as an operand: pass a Buffer or an input");
  }

  void buffer(Buffer& given) override { add_buffer(given); }

  void scalar(std::optional<ScalarInput>& input, std::uint32_t&) override {
    if (input) return add_symbol(state_of(*input));
    node_->operands.push_back({Kind::Absent});
  }

  void condition(std::optional<GraphCondition>& tested) override {
    if (!tested) return cannot_copy("was made by another library");
    add_symbol(state_of(*tested));
  }

  void event(Event&) override { add_outside("event"); }
  void callback(HostCallback&) override { add_outside("callback"); }
  void unknown() override { cannot_copy("is of a kind that Cupola does not know"); }

  void freed(std::uintptr_t& address) override {
    add_address(address, "frees memory that the graph did not allocate");
  }

  void allocation(node::Allocate& allocated) override {
    node_->live = record_->params;
    allocations_[allocated.address] = {allocation_count_++, allocated.size};
    if (model_.keeps_addresses)
      cannot_save("allocates, at an address that cannot be kept: allocate beforehand");
    if (!allocated.peer_access.empty()) cannot_save("grants access to other devices");
    note_device(allocated.device ? allocated.device->id() : record_->context->device);
  }

  void call(KernelCall& given) override {
    node_->operands.reserve(1 + given.references().size());
    node_->operands.push_back({.kind = Kind::Kernel,
                               .index = index_of(given.kernel()),
                               .size = given.references().size()});
    if (state_of(given.kernel()).was_given_cluster_size && !given.config.cluster)
      cannot_save("has its cluster size set on the kernel: give it in the LaunchConfig instead");
    if (given.is_foreign())
      cannot_relocate(
          "was captured from another library, so its arguments are unknown: export the graph "
          "instead");
    const std::vector<Parameter>& parameters = given.kernel().signature().parameters;
    const std::size_t most = given.block().size() + parameters.size() * sizeof(std::uint32_t);
    char* const start = static_cast<char*>(model_.arena->allocate(most + 1, 1));
    char* end = start;
    auto reference = given.references().begin();
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const std::uint32_t size = parameters[i].size;
      std::memcpy(end, &size, sizeof size);
      end += sizeof size;
      std::memcpy(end, &given.block()[parameters[i].offset], size);
      for (; reference != given.references().end() && reference->index == i; ++reference) {
        add_argument(*reference, parameters[i], {end, size});
      }
      end += size;
    }
    node_->arguments = {start, end};
  }

  void add_argument(const KernelCall::Reference& reference, const Parameter& parameter,
                    std::span<char> bytes) {
    const std::size_t number = reference.index + 1;
    const auto* given = std::get_if<Buffer>(&reference.target);
    // A view starts with its address, and the rest is its shape.
    if (given && parameter.kind == Parameter::Kind::View) bytes = bytes.first(sizeof(void*));
    std::uintptr_t address = 0;
    const bool is_one_word = bytes.size() == sizeof address;
    if (is_one_word) std::memcpy(&address, bytes.data(), sizeof address);
    if (given && is_one_word && (given->is_input() || given->handle() == address)) {
      add_buffer(*given);
    } else if (const auto* symbol = std::get_if<Symbol>(&reference.target)) {
      add_symbol(state_of(*symbol));
    } else if (std::holds_alternative<std::monostate>(reference.target) && is_one_word) {
      add_address(
          address,
          fmt::format("has a raw address as argument {}: pass a Buffer or an input", number));
    } else {
      if (const auto* resource = std::get_if<KernelResource>(&reference.target)) {
        cannot_save(fmt::format("has a {} as argument {}, which a file cannot hold",
                                state_of(*resource).noun, number));
      } else {
        cannot_relocate(
            fmt::format("has an address inside argument {}: pass the memory as an argument "
                        "of its own, as a Buffer or an input",
                        number));
      }
      --node_->operands.front().size;
      return;  // A copy in this process takes the bytes as they are.
    }
    node_->operands.back().argument = reference.index;
    std::ranges::fill(bytes, 0);  // This process's addresses have no place in a file.
  }

  void add_outside(std::string_view what) {
    node_->live = record_->params;
    if (model_.first_to_bind.empty()) model_.first_to_bind = record_->describe();
    if (record_->name.empty())
      cannot_save(fmt::format("has no name by which to bind its {} at load", what));
  }

  std::uint32_t index_of(const Kernel& kernel) {
    const auto [known, is_new] = kernels_.try_emplace(kernel.identity(), model_.kernels.size());
    note_device(record_->context->device);
    if (!is_new) return known->second;

    ModelKernel& modelled = model_.kernels.emplace_back(ModelKernel{.live = kernel});
    modelled.symbol = kernel.signature().symbol;
    if (const auto code = kernel.code()) {
      const auto [module, is_new_module] =
          modules_.try_emplace(code->identity(), model_.modules.size());
      if (is_new_module) model_.modules.push_back(*code);
      modelled.module = module->second;
    } else {
      cannot_relocate("runs a kernel whose code Cupola did not load");
    }
    return known->second;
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

  void add_address(std::uintptr_t address, std::string_view problem) {
    if (add_if_allocated_here(address, 0)) return;
    node_->operands.push_back({.kind = Kind::Address, .offset = address});
    if (address != 0) cannot_relocate(problem);
  }

  void add_buffer(const Buffer& given) {
    if (const SymbolPointer& input = input_of(given))
      return add_symbol(*input, offset_of(given), given.size());
    if (given.handle() == 0) return node_->operands.push_back({Kind::Address});
    if (add_if_allocated_here(given.handle(), given.size())) return;
    if (model_.keeps_addresses) return add_address(given.handle(), {});
    // Until `place_regions`, with its address in place of a region and an offset.
    node_->operands.push_back({Kind::Region, 0, 0, given.handle(), given.size()});
    const auto [known, is_new] = buffers_.try_emplace(given.handle(), given);
    if (!is_new && known->second.size() < given.size()) known->second = given;
  }

  void note_device(int device) {
    if (model_.device.value_or(device) != device) cannot_copy("is on a second device");
    model_.device = device;
  }

  void cannot_save(std::string_view problem) {
    if (model_.obstacle_to_saving.empty())
      model_.obstacle_to_saving = fmt::format("{} {}", record_->describe(), problem);
  }

  void cannot_relocate(std::string_view problem) {
    if (!model_.keeps_addresses) cannot_save(problem);
  }

  void cannot_copy(std::string_view problem) {
    cannot_save(problem);
    if (model_.obstacle_to_copying.empty())
      model_.obstacle_to_copying = fmt::format("{} {}", record_->describe(), problem);
  }

  GraphModel model_;
  const NodeRecord* record_ = nullptr;
  ModelNode* node_ = nullptr;
  std::unordered_map<const void*, std::uint32_t> kernels_;
  std::unordered_map<const void*, std::uint32_t> modules_;
  std::unordered_map<const SymbolState*, std::uint32_t> conditions_;
  /// By address, the index and size of the latest allocate node that has it.
  std::map<std::uintptr_t, std::pair<std::uint32_t, std::size_t>> allocations_;
  std::uint32_t allocation_count_ = 0;
  BuffersByAddress buffers_;
};

}  // namespace

std::string GraphModel::label_of(const ModelNode& node) const {
  std::string label = detail::label_of(*node.params, {});
  for (const ModelOperand& operand : node.operands) {
    if (operand.kind != ModelOperand::Kind::Kernel) continue;
    const std::string& symbol = kernels.at(operand.index).symbol;
    if (!symbol.empty()) label += ' ' + Signature{symbol, {}}.name();
  }
  return node.name.empty() ? label : fmt::format("{} '{}'", label, node.name);
}

GraphModel model_of(const GraphDefinition& definition, Addresses addresses) {
  GraphRecord& graph = state_of(definition);
  const TreeLock lock{*graph.tree};
  return Modeller{}.run(valid(graph), addresses);
}

std::map<NodePlace, std::size_t> first_branches(const GraphModel& model) {
  std::map<NodePlace, std::size_t> firsts;
  std::size_t next = 1;
  for (std::size_t graph = 0; graph < model.graphs.size(); ++graph) {
    const std::vector<ModelNode>& nodes = model.graphs[graph].nodes;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
      if (const std::size_t count = nodes[node].branch_count(); count > 0)
        firsts[{graph, node}] = std::exchange(next, next + count);
    }
  }
  return firsts;
}

}  // namespace cupola::detail
