#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory_resource>

#include <cupola/code/object_code.hpp>
#include <cupola/graph/storage.hpp>

#include "graph/nodes/node_kinds.hpp"
#include "graph/tree.hpp"

/// A graph with indices in place of handles and addresses. It is what a file holds, what a picture
/// is drawn from, and what a copy is built from; it needs no driver.
namespace cupola::detail {

constexpr std::size_t kMostStoredNodes = 1'000'000;
constexpr std::size_t kDeepestStoredNesting = 64;
/// What CUDA promises of every allocation, and so the most that a kernel can rely on.
constexpr std::size_t kKeptAlignment = 256;

/// Whatever in a node has to be found again in another process.
struct ModelOperand {
  enum class Kind : std::uint8_t {
    // Stored in files: add at the end only.
    Region,
    Input,
    /// Of the allocate nodes, in their order.
    Allocation,
    Condition,
    /// In `offset`. Only an export stores any but the null address.
    Address,
    /// The next `size` operands are among its arguments.
    Kernel,
    /// An optional operand that is not there.
    Absent,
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
  explicit ModelNode(std::pmr::memory_resource* arena) : after(arena), operands(arena) {}

  NodeType type() const { return type_of(*params); }
  std::uint32_t branch_count() const { return kind_of(*params).branch_count(*params); }

  /// Its numbers, with blank operands. They are among the model's, and other nodes may share them.
  NodeParams* params = nullptr;
  std::string name;
  std::pmr::vector<ModelEdge> after;
  /// In the order in which its kind lists them.
  std::pmr::vector<ModelOperand> operands;
  /// For each of a kernel's arguments, a 32-bit size and that many bytes. Offsets are left to the
  /// driver that loads it, since they differ from one GPU to the next.
  std::string_view arguments;

  /// For a model of a live graph: the callback or the event, which a copy shares.
  Bundle live;
};

/// Graphs are listed breadth first: the root, then each branch in the order that nodes have them.
struct ModelGraph {
  std::vector<std::optional<unsigned>> conditions;
  std::vector<ModelNode> nodes;
};

/// Memory whose bytes a file may hold.
struct ModelData {
  std::uint64_t size = 0;
  bool is_stored = false;
  /// In the file that was read.
  std::string_view contents;
  std::optional<Buffer> live;
};

/// A range that the graph was given. Buffers that overlap share one.
struct ModelRegion : ModelData {
  enum class Place : std::uint8_t { Device, Host, Variable };

  Place place = Place::Device;
  std::uint32_t variable = 0;
  /// From the start of that variable, or from a multiple of `kKeptAlignment`.
  std::uint64_t offset = 0;
};

/// A `__device__` or `__constant__` variable.
struct ModelVariable : ModelData {
  std::uint32_t module = 0;
  std::string symbol;
};

struct ModelKernel {
  std::uint32_t module = 0;
  std::string symbol;
  std::optional<Kernel> live;
};

struct GraphModel {
  /// Holds the nodes' short lists, sparing each node three allocations.
  std::shared_ptr<std::pmr::monotonic_buffer_resource> arena =
      std::make_shared<std::pmr::monotonic_buffer_resource>();
  std::shared_ptr<std::deque<NodeParams>> params = std::make_shared<std::deque<NodeParams>>();
  std::vector<SymbolState> inputs;
  std::vector<ObjectCode> modules;
  std::vector<ModelKernel> kernels;
  std::vector<ModelVariable> variables;
  std::vector<ModelRegion> regions;
  std::vector<ModelGraph> graphs;
  /// Version 1 stored `arguments` as one block, each at the offset that it had when it was saved.
  bool has_argument_blocks = false;
  /// As an export's does, in place of regions.
  bool keeps_addresses = false;

  /// For a live graph: its device, if any node has one.
  std::optional<int> device;
  /// Why it cannot be saved, and why it cannot even be copied in this process; else empty.
  std::string obstacle_to_saving;
  std::string obstacle_to_copying;
  /// The first callback or event node, if there is one.
  std::string first_to_bind;

  std::string label_of(const ModelNode& node) const;
};

enum class Addresses : bool { Relocated, Kept };
GraphModel model_of(const GraphDefinition& definition, Addresses addresses = Addresses::Relocated);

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
