// Reads the graph files of Cupola 0.1. It never changes.

#include "code/code_state.hpp"
#include "graph/storage/layout.hpp"

namespace cupola::detail {
namespace {

class VersionOneReader {
 public:
  explicit VersionOneReader(ByteReader& reader) : reader_(reader) {}

  GraphModel run() && {
    model_.has_argument_blocks = true;
    repeat(18, [&] {
      model_.inputs.push_back({.kind = reader_.get_enum(SymbolState::Kind::Buffer)});
      model_.inputs.back().dtype = reader_.get_enum(DType::Complex128);
      model_.inputs.back().size = u64();
      model_.inputs.back().name = reader_.get_text();
    });
    repeat(34, [&] { model_.modules.push_back(make_object_code(read_contents(reader_))); });
    repeat(12, [&] { model_.kernels.push_back({u32(), std::string{reader_.get_text()}}); });
    repeat(17, [&] { read_region(model_.regions.emplace_back()); });
    repeat(16, [&] {
      ModelGraph& graph = model_.graphs.emplace_back();
      repeat(1, [&] { graph.conditions.push_back(maybe([&] { return u32(); })); });
      for (std::size_t left = read_node_count(reader_, nodes_); left > 0; --left)
        read_node(graph.nodes.emplace_back(model_.arena.get()));
    });
    return std::move(model_);
  }

 private:
  using Kind = ModelOperand::Kind;

  std::uint32_t u32() { return reader_.get<std::uint32_t>(); }
  std::uint64_t u64() { return reader_.get<std::uint64_t>(); }
  Dim3 dims() { return {u32(), u32(), u32()}; }

  template <class Enum>
  Enum wide_enum(Enum last) {
    const std::uint64_t value = u64();
    if (value > static_cast<std::uint64_t>(last)) reader_.refuse("a field has an unknown value");
    return static_cast<Enum>(value);
  }

  void repeat(std::size_t least_bytes_each, const auto& read) {
    for (std::size_t left = reader_.get_count(least_bytes_each); left > 0; --left) read();
  }

  template <class Read>
  std::optional<std::invoke_result_t<Read>> maybe(const Read& read) {
    return reader_.get_flag() ? std::optional{read()} : std::nullopt;
  }

  void read_region(ModelRegion& region) {
    region.size = u64();
    if (reader_.get_flag()) region.place = ModelRegion::Place::Host;
    region.contents = reader_.get_text();
    region.is_stored = !region.contents.empty();
    if (region.is_stored && region.contents.size() != region.size)
      reader_.refuse("a buffer's contents are not its size");
  }

  void read_node(ModelNode& node) {
    const NodeType type = reader_.get_enum(NodeType::Conditional);
    const std::uint32_t branch_count = u32();
    node.params = &model_.params->emplace_back(kind_of(type).make_blank());
    node.name = reader_.get_text();
    repeat(12, [&] { node.after.push_back({u32(), reader_.get<CUgraphEdgeData>()}); });
    repeat(25, [&] {
      node.operands.push_back({reader_.get_enum(Kind::Address), u32(), u32(), u64(), u64()});
    });
    if (type == NodeType::Kernel) {
      read_kernel(node);
    } else if (type == NodeType::Allocate) {
      *node.params = node::Allocate{u64(), {}, wide_enum(GraphMemoryType::Managed)};
    } else if (type == NodeType::Memset) {
      *node.params = Memset{
          0, static_cast<std::uint32_t>(u64()), static_cast<unsigned>(u64()), u64(), u64(), u64()};
      if (node.operands.size() == 1) node.operands.push_back({Kind::Absent});
    } else if (type == NodeType::Memcpy) {
      *node.params = Memcpy{0, 0, u64()};
    } else if (type == NodeType::Conditional) {
      *node.params = node::Conditional{wide_enum(ConditionalType::Switch), {}, branch_count};
    }
    if (node.branch_count() != branch_count) reader_.refuse("a node's branches are missing");
  }

  void read_kernel(ModelNode& node) {
    const auto index = static_cast<std::uint32_t>(std::min<std::uint64_t>(u64(), UINT32_MAX));
    node.operands.insert(node.operands.begin(), {Kind::Kernel, 0, index, 0, node.operands.size()});
    LaunchConfig& config = std::get<KernelCall>(*node.params).config;
    config.grid = dims();
    config.block = dims();
    config.cluster = maybe([&] { return dims(); });
    config.shmem_size = u32();
    config.is_cooperative = reader_.get_flag();
    config.programmatic_stream_serialization = reader_.get_flag();
    config.cluster_scheduling_policy_preference =
        maybe([&] { return reader_.get_enum(ClusterScheduling::LoadBalancing); });
    config.priority = maybe([&] { return reader_.get<int>(); });
    node.arguments = reader_.get_text();
  }

  ByteReader& reader_;
  GraphModel model_;
  std::size_t nodes_ = 0;
};

}  // namespace

GraphModel read_layout_of_version_1(ByteReader& reader) { return VersionOneReader{reader}.run(); }

}  // namespace cupola::detail
