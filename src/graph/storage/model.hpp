#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory_resource>

#include <cupola/code/object_code.hpp>
#include <cupola/graph/storage.hpp>

#include "graph/tree.hpp"

/// A graph with indices in place of handles and addresses. It is what a file holds, what a picture
/// is drawn from, and what a copy is built from; it needs no driver.
namespace cupola::detail {

constexpr std::size_t kMostStoredNodes = 1'000'000;
constexpr std::size_t kDeepestStoredNesting = 64;

/// Whatever in a node has to be found again in another process.
struct ModelOperand {
  enum class Kind : std::uint8_t {
    // Stored in files: add at the end only.
    Region,
    Input,
    /// Of the allocate nodes, in their order.
    Allocation,
    Condition,
    /// In `offset`. Never stored.
    Address,
  };

  Kind kind = Kind::Address;
  /// Which of a kernel's arguments it is.
  std::uint32_t argument = 0;
  std::uint32_t index = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct ModelEdge {
  /// An earlier node of the same graph.
  std::uint32_t from = 0;
  CUgraphEdgeData data{};
};

struct ModelNode {
  NodeType type = NodeType::Empty;
  std::string name;
  std::pmr::vector<ModelEdge> after;
  /// A kernel's references; a copy's two sides; a fill's destination, then its input if it has one;
  /// a free's address; a conditional's condition.
  std::pmr::vector<ModelOperand> operands;
  /// Kernel: its index. Allocate: size, memory type. Memset: value, element size, width, height,
  /// pitch. Memcpy: size. Conditional: type.
  std::array<std::uint64_t, 5> numbers{};
  LaunchConfig config;
  std::vector<std::byte> block;
  std::uint32_t branch_count = 0;

  /// For a model of a live graph: the callback or the event, which a copy shares.
  Bundle live;
};

/// Graphs are listed breadth first: the root, then each branch in the order that nodes have them.
struct ModelGraph {
  std::vector<std::optional<unsigned>> conditions;
  std::vector<ModelNode> nodes;
};

/// Memory of the graph's own. Buffers that overlap share one.
struct ModelRegion {
  std::uint64_t size = 0;
  bool is_host = false;
  std::string contents;
  std::optional<Buffer> live;
};

struct ModelKernel {
  std::uint32_t module = 0;
  std::string symbol;
  std::optional<Kernel> live;
};

struct GraphModel {
  /// Holds the short lists of nodes that were read from a file, sparing each node two allocations.
  std::shared_ptr<std::pmr::monotonic_buffer_resource> arena;
  std::vector<SymbolState> inputs;
  std::vector<ObjectCode> modules;
  std::vector<ModelKernel> kernels;
  std::vector<ModelRegion> regions;
  std::vector<ModelGraph> graphs;

  /// Why it cannot be saved, and why it cannot even be copied in this process; else empty.
  std::string obstacle_to_saving;
  std::string obstacle_to_copying;
  /// The first callback or event node, if there is one.
  std::string first_to_bind;

  std::string label_of(const ModelNode& node) const;
};

GraphModel model_of(const GraphDefinition& definition);

/// Where a node is in a model.
struct NodePlace {
  std::size_t graph;
  std::size_t node;

  friend auto operator<=>(const NodePlace&, const NodePlace&) = default;
};

/// For each node with branches, the index of the first.
std::map<NodePlace, std::size_t> first_branches(const GraphModel& model);

/// Events to record just before and after some nodes.
using NodeMarks = std::map<NodePlace, std::pair<Event, Event>>;

/// Consumes the model. Throws `FormatError` for one that contradicts itself.
GraphDefinition build_from(GraphModel model, const LoadOptions& options,
                           const NodeMarks& marks = {});

/// A share of the longest node's time from 0 to 1, a caption, and whether to stand out.
struct NodeShade {
  double share;
  std::string caption;
  bool is_critical;
};
std::string draw(const GraphModel& model, const std::map<NodePlace, NodeShade>& shades = {});

}  // namespace cupola::detail
