#include "graph/storage/layout.hpp"

#include "graph/storage/data.hpp"

namespace cupola::detail {
namespace {

/// The layout, stated once for both directions.
template <class Archive>
class Layout final : SomeFields {
 public:
  Layout(Archive& archive, GraphModel& model) : SomeFields(true), io_(archive), model_(model) {}

  void run() {
    items(model_.inputs, 25);
    io_.modules(model_.modules);
    items(model_.kernels, 12);
    items(model_.variables, 21);
    items(model_.regions, 22);
    items(model_.graphs, 16);
  }

 private:
  /// As the base's, but with no virtual call and a known size, since a file is mostly numbers.
  void numbers(auto&... values) { io_.numbers(values...); }

  void bytes(std::span<std::byte> number) override { io_.raw(number); }
  void small(std::uint8_t& value, std::uint8_t last) override {
    numbers(value);
    if (value > last) refuse("a field has an unknown value");
  }
  void refuse(std::string_view cause) override { io_.refuse(cause); }

  void items(auto& list, std::size_t least_bytes_each) {
    io_.count(list, least_bytes_each);
    for (auto& item : list) fields(item);
  }

  void fields(std::optional<unsigned>& default_value) {
    bool is_present = default_value.has_value();
    choice(is_present, true);
    if (is_present) numbers(default_value ? *default_value : default_value.emplace());
  }

  void fields(SymbolState& input) {
    choice(input.kind, SymbolState::Kind::Buffer);
    // By name, so that the list of types can grow in any order.
    std::string type{input.dtype == DType::Unknown ? "" : to_string(input.dtype)};
    io_.text(type);
    input.dtype = parse_dtype(type).value_or(DType::Unknown);
    numbers(input.size);
    io_.text(input.name);
    bool is_array = input.shape.has_value();
    choice(is_array, true);
    if (!is_array) return;
    choice(input.is_output, true);
    items(input.shape ? *input.shape : input.shape.emplace(), 8);
  }

  void fields(std::size_t& extent) { numbers(extent); }

  void fields(ModelKernel& kernel) {
    numbers(kernel.module);
    io_.text(kernel.symbol);
  }

  void fields(ModelVariable& variable) {
    numbers(variable.size, variable.module);
    choice(variable.is_stored, true);
    io_.text(variable.symbol);
  }

  void fields(ModelRegion& region) {
    numbers(region.size, region.offset, region.variable);
    choice(region.is_stored, true);
    choice(region.place, ModelRegion::Place::Variable);
  }

  void fields(ModelGraph& graph) {
    items(graph.conditions, 1);
    io_.nodes(graph.nodes, model_, [this](ModelNode& node) { fields(node); });
  }

  void fields(ModelEdge& edge) { numbers(edge.from, edge.data); }

  void fields(ModelOperand& operand) {
    numbers(operand.kind, operand.argument, operand.index, operand.offset, operand.size);
    if (operand.kind > ModelOperand::Kind::Absent) refuse("a field has an unknown value");
  }

  void fields(ModelNode& node) {
    NodeType type = node.params ? node.type() : NodeType::Empty;
    choice(type, static_cast<NodeType>(std::variant_size_v<NodeParams> - 1));
    io_.text(node.name);
    items(node.after, 12);
    items(node.operands, 25);
    io_.text(node.arguments);
    io_.params(node, type, model_, [&] { kind_of(type).visit_fields(*node.params, *this); });
  }

  Archive& io_;
  GraphModel& model_;
};

struct Writing {
  void raw(std::span<const std::byte> bytes) {
    writer.bytes.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  void numbers(const auto&... values) { (writer.put(values), ...); }
  void text(std::string_view text) { writer.put_text(text); }
  void count(const auto& list, std::size_t) { writer.put_count(list.size()); }
  void nodes(std::vector<ModelNode>& list, const GraphModel&, const auto& write) {
    count(list, 0);
    for (ModelNode& node : list) write(node);
  }
  static void params(ModelNode&, NodeType, GraphModel&, const auto& write) { write(); }
  void modules(const std::vector<ObjectCode>& codes) {
    count(codes, 0);
    for (const ObjectCode& code : codes) text(code.serialize());
  }
  [[noreturn]] static void refuse(std::string_view cause) {
    fail<ValueError>("the graph cannot be saved: {}", cause);
  }

  ByteWriter writer;
};

struct Reading {
  void raw(std::span<std::byte> bytes) {
    std::memcpy(bytes.data(), reader.take(bytes.size()).data(), bytes.size());
  }
  void numbers(auto&... values) {
    const char* from = reader.take((sizeof values + ...)).data();
    (std::memcpy(&values, std::exchange(from, from + sizeof values), sizeof values), ...);
  }
  void text(auto& text) {
    if (const std::string_view stored = reader.get_text(); !stored.empty()) text = stored;
  }
  void count(auto& list, std::size_t least_bytes_each) {
    list.resize(reader.get_count(least_bytes_each));
  }
  void nodes(std::vector<ModelNode>& list, const GraphModel& model, const auto& read) {
    const std::size_t count = read_node_count(reader, total_nodes);
    list.reserve(count);
    while (list.size() < count) read(list.emplace_back(model.arena.get()));
  }
  /// A kernel's nodes mostly have the same numbers. Sharing those keeps a large model in the cache.
  void params(ModelNode& node, NodeType type, GraphModel& model, const auto& read) {
    Numbers& last = recent[node.operands.empty() ? 0 : node.operands[0].index % recent.size()];
    const std::string_view rest = reader.rest();
    if (last.params && last.type == type && rest.starts_with(last.stored)) {
      reader.take(last.stored.size());
      node.params = last.params;
      return;
    }
    node.params = &model.params->emplace_back(kind_of(type).make_blank());
    read();
    last = {type, rest.substr(0, rest.size() - reader.rest().size()), node.params};
  }
  void modules(std::vector<ObjectCode>& codes) {
    for (std::size_t left = reader.get_count(48); left > 0; --left)
      codes.push_back(ObjectCode::deserialize(reader.get_text()));
  }
  [[noreturn]] void refuse(std::string_view cause) const { reader.refuse(cause); }

  ByteReader& reader;
  std::size_t total_nodes = 0;
  struct Numbers {
    NodeType type;
    std::string_view stored;
    NodeParams* params;
  };
  std::array<Numbers, 64> recent{};
};

bool is_sound(const GraphModel& model, const ModelOperand& operand) {
  using enum ModelOperand::Kind;
  switch (operand.kind) {
    case Region: return operand.index < model.regions.size();
    case Input: return operand.index < model.inputs.size();
    case Kernel: return operand.index < model.kernels.size();
    case Address: return operand.offset == 0 || model.keeps_addresses;
    case Allocation:
    case Condition:
    case Absent: break;
  }
  return true;
}

bool is_sound(const GraphModel& model, const ModelNode& node, std::size_t place) {
  bool sound = node.type() != NodeType::Opaque;
  for (const ModelEdge& edge : node.after) sound &= edge.from < place;
  for (const ModelOperand& operand : node.operands) sound &= is_sound(model, operand);
  return sound;
}

}  // namespace

std::string write_layout(GraphModel& model) {
  Writing writing;
  Layout{writing, model}.run();
  return std::move(writing.writer.bytes);
}

GraphModel read_layout(ByteReader& reader) {
  GraphModel model;
  Reading reading{reader};
  Layout{reading, model}.run();
  for_each_stored(model, [&](ModelData& data) { data.contents = reader.take(data.size); });
  return model;
}

std::size_t read_node_count(ByteReader& reader, std::size_t& total) {
  const std::size_t count = reader.get_count(29);
  if ((total += count) > kMostStoredNodes)
    reader.refuse(fmt::format("it has more than the limit of {} nodes", kMostStoredNodes));
  return count;
}

const char* fault_in(const GraphModel& model) {
  for (const ModelKernel& kernel : model.kernels) {
    if (kernel.module >= model.modules.size()) return "a kernel has no code";
  }
  for (const ModelVariable& variable : model.variables) {
    if (variable.module >= model.modules.size()) return "a variable has no code";
  }
  for (const ModelRegion& region : model.regions) {
    if (region.place == ModelRegion::Place::Variable
            ? region.variable >= model.variables.size()
            : region.offset >= kKeptAlignment || region.size > SIZE_MAX / 2) {
      return "a buffer has no place";
    }
  }
  std::vector<std::size_t> depths{0};
  std::size_t nodes = 0;
  for (std::size_t graph = 0; graph < model.graphs.size(); ++graph) {
    if (graph >= depths.size()) return "a graph belongs to no node";
    if (depths[graph] > kDeepestStoredNesting) return "it nests deeper than the limit of 64";
    std::size_t place = 0;
    for (const ModelNode& node : model.graphs[graph].nodes) {
      if (!is_sound(model, node, place++)) return "a node refers to something that is not there";
      const std::size_t branches = node.branch_count();
      if (branches > model.graphs.size() - depths.size()) return "a node's branches are missing";
      depths.insert(depths.end(), branches, std::size_t{depths[graph] + 1});
    }
    nodes += place;
  }
  if (nodes > kMostStoredNodes) return "it has more than the limit of 1000000 nodes";
  return model.graphs.empty() ? "it holds no graph" : nullptr;
}

}  // namespace cupola::detail
