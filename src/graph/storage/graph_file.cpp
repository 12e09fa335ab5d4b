// The stored form of a graph; docs/formats.md has its layout.

#include <fcntl.h>

#include <cupola/core/file.hpp>

#include "code/code_state.hpp"
#include "core/container.hpp"
#include "graph/storage/model.hpp"

namespace cupola {
namespace detail {
namespace {

constexpr ContainerFormat kGraphFormat{"GRPH", "graph file", 1, std::uint64_t{64} << 30};

/// Which of a node's numbers its kind uses.
std::size_t number_count(NodeType type) {
  using enum NodeType;
  return type == Memset     ? 5
         : type == Allocate ? 2
                            : type == Kernel || type == Memcpy || type == Conditional;
}

/// The layout, stated once for both directions.
template <class Archive>
class Layout {
 public:
  explicit Layout(Archive& archive) : io_(archive) {}

  void operator()(GraphModel& model) {
    items(model.inputs, 18);
    io_.modules(model.modules);
    items(model.kernels, 12);
    items(model.regions, 17);
    items(model.graphs, 16);
  }

 private:
  void items(auto& list, std::size_t least_bytes_each) {
    io_.count(list, least_bytes_each);
    for (auto& item : list) fields(item);
  }

  template <class T>
  void maybe(std::optional<T>& value) {
    bool is_present = value.has_value();
    io_.flag(is_present);
    if (is_present) fields(value ? *value : value.emplace());
  }

  void fields(unsigned& number) { io_.number(number); }
  void fields(int& number) { io_.number(number); }
  void fields(ClusterScheduling& policy) { io_.choice(policy, ClusterScheduling::LoadBalancing); }
  void fields(std::optional<unsigned>& default_value) { maybe(default_value); }
  void fields(Dim3& size) { io_.number(size.x), io_.number(size.y), io_.number(size.z); }
  void fields(ModelEdge& edge) { io_.number(edge.from), io_.number(edge.data); }
  void fields(ModelKernel& kernel) { io_.number(kernel.module), io_.bytes(kernel.symbol); }
  void fields(ModelGraph& graph) { items(graph.conditions, 1), items(graph.nodes, 29); }

  void fields(SymbolState& input) {
    io_.choice(input.kind, SymbolState::Kind::Buffer);
    io_.choice(input.dtype, kLastDType);
    io_.number(input.size);
    io_.bytes(input.name);
  }

  void fields(ModelRegion& region) {
    io_.number(region.size);
    io_.flag(region.is_host);
    io_.bytes(region.contents);
  }

  void fields(ModelOperand& operand) {
    io_.choice(operand.kind, ModelOperand::Kind::Condition);
    io_.number(operand.argument), io_.number(operand.index);
    io_.number(operand.offset), io_.number(operand.size);
  }

  void fields(ModelNode& node) {
    io_.choice(node.type, NodeType::Conditional);
    io_.number(node.branch_count);
    io_.bytes(node.name);
    items(node.after, 12);
    items(node.operands, 25);
    for (std::size_t i = 0; i < number_count(node.type); ++i) io_.number(node.numbers[i]);
    if (node.type != NodeType::Kernel) return;

    LaunchConfig& config = node.config;
    fields(config.grid), fields(config.block), maybe(config.cluster);
    io_.number(config.shmem_size);
    io_.flag(config.is_cooperative), io_.flag(config.programmatic_stream_serialization);
    maybe(config.cluster_scheduling_policy_preference), maybe(config.priority);
    io_.bytes(node.block);
  }

  Archive& io_;
};

struct Writing {
  void number(const auto& value) { writer.put(value); }
  void flag(bool value) { writer.put(value); }
  void choice(auto value, auto) { writer.put(value); }
  void count(const auto& list, std::size_t) { writer.put_count(list.size()); }
  void bytes(const auto& data) {
    writer.put_text({reinterpret_cast<const char*>(data.data()), data.size()});
  }
  void modules(const std::vector<ObjectCode>& codes) {
    writer.put_count(codes.size());
    for (const ObjectCode& code : codes) write_contents(writer, state_of(code).completed());
  }

  ByteWriter writer = begin_container();
};

struct Reading {
  template <class T>
  void number(T& value) {
    value = reader.get<T>();
  }
  void flag(bool& value) { value = reader.get_flag(); }
  void choice(auto& value, auto last) { value = reader.get_enum(last); }

  void count(auto& list, std::size_t least_bytes_each) {
    list.resize(reader.get_count(least_bytes_each));
  }

  void count(std::vector<ModelNode>& list, std::size_t least_bytes_each) {
    const std::size_t count = reader.get_count(least_bytes_each);
    if ((nodes += count) > kMostStoredNodes) {
      reader.refuse(fmt::format("it has more than the limit of {} nodes", kMostStoredNodes));
    }
    list.reserve(count);
    while (list.size() < count) {
      list.push_back({.after = std::pmr::vector<ModelEdge>{arena},
                      .operands = std::pmr::vector<ModelOperand>{arena}});
    }
  }

  template <class Bytes>
  void bytes(Bytes& data) {
    const std::string_view text = reader.get_text();
    const auto* start = reinterpret_cast<const typename Bytes::value_type*>(text.data());
    data.assign(start, start + text.size());
  }

  void modules(std::vector<ObjectCode>& codes) {
    for (std::size_t left = reader.get_count(34); left > 0; --left) {
      codes.push_back(make_object_code(read_contents(reader)));
    }
  }

  ByteReader reader;
  std::pmr::memory_resource* arena;
  std::size_t nodes = 0;
};

bool is_sound(const GraphModel& model, const ModelNode& node, std::size_t place) {
  const bool has_branches = node.type == NodeType::Conditional || node.type == NodeType::ChildGraph;
  bool sound = has_branches == (node.branch_count > 0);
  if (node.type == NodeType::ChildGraph) sound &= node.branch_count == 1;
  if (node.type == NodeType::Kernel) sound &= node.numbers[0] < model.kernels.size();
  if (node.type == NodeType::Conditional)
    sound &= node.numbers[0] <= std::size_t(ConditionalType::Switch);
  if (node.type == NodeType::Allocate)
    sound &= node.numbers[1] <= std::size_t(GraphMemoryType::Managed);
  for (const ModelEdge& edge : node.after) sound &= edge.from < place;
  for (const ModelOperand& operand : node.operands) {
    if (operand.kind == ModelOperand::Kind::Region) sound &= operand.index < model.regions.size();
    if (operand.kind == ModelOperand::Kind::Input) sound &= operand.index < model.inputs.size();
  }
  return sound;
}

/// What is wrong with a model's shape, or null. The rest is checked as it is built.
const char* fault_in(const GraphModel& model) {
  for (const ModelKernel& kernel : model.kernels) {
    if (kernel.module >= model.modules.size()) return "a kernel has no code";
  }
  for (const ModelRegion& region : model.regions) {
    if (!region.contents.empty() && region.contents.size() != region.size)
      return "a buffer's contents are not its size";
  }
  std::vector<std::size_t> depths{0};
  std::size_t nodes = 0;
  for (std::size_t graph = 0; graph < model.graphs.size(); ++graph) {
    if (graph >= depths.size()) return "a graph belongs to no node";
    if (depths[graph] > kDeepestStoredNesting) return "it nests deeper than the limit of 64";
    std::size_t place = 0;
    for (const ModelNode& node : model.graphs[graph].nodes) {
      if (!is_sound(model, node, place++)) return "a node refers to something that is not there";
      if (node.branch_count > model.graphs.size() - depths.size())
        return "a node's branches are missing";
      depths.insert(depths.end(), node.branch_count, std::size_t{depths[graph] + 1});
    }
    nodes += place;
  }
  if (nodes > kMostStoredNodes) return "it has more than the limit of 1000000 nodes";
  return model.graphs.empty() ? "it holds no graph" : nullptr;
}

GraphModel decode_graph(std::string_view bytes, std::string_view what) {
  GraphModel model{std::make_shared<std::pmr::monotonic_buffer_resource>()};
  Reading reading{open_container(kGraphFormat, bytes, what), model.arena.get()};
  Layout{reading}(model);
  reading.reader.expect_end();
  if (const char* fault = fault_in(model)) reading.reader.refuse(fault);
  return model;
}

void read_region_contents(GraphModel& model) {
  for (ModelRegion& region : model.regions) {
    const Device device = region.is_host ? Device::current() : Device{region.live->device_id()};
    device.sync();  // Work on any stream may be writing it.
    region.contents.resize(region.size);
    region.live->copy_to(std::as_writable_bytes(std::span{region.contents}), Stream{device});
  }
}

}  // namespace
}  // namespace detail

std::string GraphDefinition::serialize(SaveOptions options) const {
  detail::GraphModel model = detail::model_of(*this);
  if (!model.obstacle_to_saving.empty()) {
    throw ValueError("the graph cannot be saved: " + model.obstacle_to_saving);
  }
  if (const char* fault = detail::fault_in(model))
    detail::fail<ValueError>("the graph cannot be saved: {}", fault);
  if (options.self_contained && !model.first_to_bind.empty()) {
    throw ValueError("the graph cannot travel alone: " + model.first_to_bind +
                     " has to be bound when it is loaded");
  }
  if (options.contents) detail::read_region_contents(model);

  detail::Writing writing;
  detail::Layout{writing}(model);
  return seal_container(detail::kGraphFormat, std::move(writing.writer));
}

void GraphDefinition::save(const std::filesystem::path& path, SaveOptions options) const {
  write_file(path, serialize(options));
}

std::string read_graph_file(const std::filesystem::path& path) {
  return read_container(detail::kGraphFormat, detail::Descriptor::open(path, O_RDONLY),
                        path.native());
}

GraphDefinition load_graph(const std::filesystem::path& path, const LoadOptions& options) {
  detail::GraphModel model = detail::decode_graph(read_graph_file(path), path.native());
  return build_from(std::move(model), options);  // The file's bytes have made room by now.
}

GraphDefinition deserialize_graph(std::string_view bytes, const LoadOptions& options) {
  return build_from(detail::decode_graph(bytes, "the serialized graph"), options);
}

std::string stored_graph_to_dot(std::string_view bytes, std::string_view what) {
  return draw(detail::decode_graph(bytes, what));
}

}  // namespace cupola
