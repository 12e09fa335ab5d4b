#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include <cupola/graph/node_params.hpp>

struct CUgraph_st;
struct CUgraphNode_st;

namespace cupola {

class Graph;
class GraphDefinition;
class GraphNode;
struct GraphProfile;
struct ProfileOptions;

namespace detail {
struct GraphRecord;
struct NodeRecord;
}  // namespace detail

/// The ways to add a node. On a definition the new node depends on nothing; on a node, on that
/// node.
///
/// A node keeps the kernels, buffers, events and callbacks that it uses alive, even once closed.
template <class Self, class Node = GraphNode>
class NodeAdders {
 public:
  template <class... Args>
  Node launch(const LaunchConfig& config, const Kernel& kernel, const Args&... args) const {
    return launch(config, kernel,
                  Arguments{std::array<Argument, sizeof...(Args)>{Argument(args)...}});
  }
  Node launch(const LaunchConfig& config, const Kernel& kernel, Arguments arguments) const {
    return self().add_kernel(config, kernel, arguments);
  }
  Node allocate(std::size_t size) const { return self().add(node::Allocate{size}); }
  Node deallocate(std::uintptr_t address) const { return self().add(node::Free{address}); }

  /// Fills `width` elements, each the size of `value`.
  template <class T>
    requires(std::is_trivially_copyable_v<T> &&
             (sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4))
  Node memset(MemoryOperand dst, T value, std::size_t width) const {
    std::uint32_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return self().add(node::Memset{std::move(dst), bits, sizeof value, width});
  }
  Node memset(MemoryOperand dst, const ScalarInput& value, std::size_t width) const {
    return self().add(node::Memset{.dst = std::move(dst), .width = width, .value_input = value});
  }
  Node memcpy(MemoryOperand dst, MemoryOperand src, std::size_t size) const {
    return self().add(node::Memcpy{std::move(dst), std::move(src), size});
  }

  Node record(Event event) const { return self().add(node::EventRecord{std::move(event)}); }
  Node wait(Event event) const { return self().add(node::EventWait{std::move(event)}); }
  /// Runs on every launch, under the rules of `host_launch`.
  Node callback(HostCallback function) const {
    return self().add(node::Callback{std::move(function)});
  }

  /// A body may hold kernel, empty, memset, memcpy, child and conditional nodes.
  Node if_then(const GraphCondition& condition) const {
    return branch(ConditionalType::If, condition, 1);
  }
  Node if_else(const GraphCondition& condition) const {
    return branch(ConditionalType::If, condition, 2);
  }
  /// Tests first, so the body may never run.
  Node while_loop(const GraphCondition& condition) const {
    return branch(ConditionalType::While, condition, 1);
  }
  /// Runs the branch that the condition's value numbers, or none if there is no such branch.
  Node switch_on(const GraphCondition& condition, unsigned count) const {
    return branch(ConditionalType::Switch, condition, count);
  }

 private:
  const Self& self() const { return static_cast<const Self&>(*this); }
  Node branch(ConditionalType type, const GraphCondition& condition, unsigned count) const {
    return self().add(node::Conditional{type, condition, count});
  }
};

/// One step of a graph. It keeps the whole of that graph, and of any graph around it, alive.
class GraphNode : public Handle<detail::NodeRecord>, public NodeAdders<GraphNode> {
 public:
  GraphNode add(NodeParams params) const;
  /// Adds a copy of `child`, which may hold no allocate, free or conditional node.
  GraphNode embed(const GraphDefinition& child) const;
  /// Adds an empty node after this one and all of `others`.
  GraphNode join(std::vector<GraphNode> others) const;

  NodeType type() const;
  /// Its `CUgraphNodeType`.
  int driver_type() const;
  /// Never changed: an update replaces it. Once the node is destroyed it holds no resource.
  std::shared_ptr<const NodeParams> params() const;
  /// Such as "node 3 (kernel saxpy)", as errors name it.
  std::string describe() const;

  /// A label for pictures and profiles, and what a saved callback or event is bound by.
  std::string name() const;
  const GraphNode& set_name(std::string name) const;

  GraphDefinition graph() const;
  /// The graphs inside a child or conditional node, which are edited in place.
  std::vector<GraphDefinition> branches() const;
  GraphDefinition child_graph() const;
  GraphDefinition body() const;
  GraphDefinition then() const;
  GraphDefinition otherwise() const;
  /// An allocate node's memory, for the nodes after it.
  Buffer buffer() const;

  std::vector<GraphNode> predecessors() const;
  std::vector<GraphNode> successors() const;

  /// Replaces the parameters, for later instantiations, with others of the same kind.
  void update(NodeParams params) const;
  /// Replaces a child node's graph with a copy of `child`. Views of the old one become invalid.
  void update(const GraphDefinition& child) const;

  /// Removes the node and its edges. It may be repeated.
  void destroy() const;
  bool is_valid() const;
  /// Null once destroyed.
  CUgraphNode_st* handle() const;
  /// The `cudaGraphDeviceNode_t` of a kernel node that `is_device_updatable`.
  std::uintptr_t device_handle() const;
  /// As in DOT output, and as in profilers. They need a driver for CUDA 13.1.
  unsigned local_id() const;
  std::uint64_t tools_id() const;

  friend bool operator==(const GraphNode& a, const GraphNode& b) {
    return a.identity() == b.identity();
  }

 private:
  friend struct detail::Access;
  friend NodeAdders;
  using Handle::Handle;

  GraphNode add_kernel(const LaunchConfig& config, const Kernel& kernel, Arguments arguments) const;
};

/// What of its first node an edge waits for. All but `Completion` join two kernels.
enum class EdgeKind : std::uint8_t {
  Completion,
  /// Each block has called `cudaTriggerProgrammaticLaunchCompletion`, or ended.
  Programmatic,
  /// Each block has begun. The second kernel may still call `cudaGridDependencySynchronize`.
  ProgrammaticAtStart,
  /// Each block has begun.
  LaunchCompletion,
};

struct GraphEdge {
  GraphNode from;
  GraphNode to;
  EdgeKind kind = EdgeKind::Completion;

  friend bool operator==(const GraphEdge&, const GraphEdge&) = default;
};

struct InstantiateOptions {
  /// A launch first frees what the last one allocated and did not free.
  bool auto_free_on_launch = false;
  std::optional<Stream> upload_stream{};
  bool device_launch = false;
  bool use_node_priority = false;
};

struct SaveOptions {
  /// Store what its buffers and its code's variables hold now. Otherwise the buffers load as
  /// zeros, and the variables with their initializers.
  bool contents = true;
  /// Refuse callback and event nodes, for a reader that will have nothing to bind them to.
  bool self_contained = false;
};

/// One of a graph's named inputs: a buffer of at least `size` bytes, or a scalar of `dtype`.
struct GraphInput {
  std::string name;
  bool is_buffer = false;
  std::size_t size = 0;
  DType dtype = DType::Unknown;
  /// For an array.
  std::optional<std::vector<std::size_t>> shape{};
  bool is_output = false;
};

/// An editable graph of work, or a view of a child or a body inside one.
///
/// A refused change leaves it as it was.
class GraphDefinition : public Handle<detail::GraphRecord>, public NodeAdders<GraphDefinition> {
 public:
  /// Each node belongs to the device that is current when it is made.
  GraphDefinition();
  /// Every node belongs to `device`.
  explicit GraphDefinition(Device device);

  /// A view of another library's graph, which that library destroys. It keeps `owner` alive.
  static GraphDefinition borrow(CUgraph_st* handle, Owner owner = {});

  GraphNode add(NodeParams params, std::span<const GraphNode> after = {}) const;
  GraphNode embed(const GraphDefinition& child, std::span<const GraphNode> after = {}) const;
  GraphNode empty() const;
  GraphNode join(const std::vector<GraphNode>& nodes) const;

  /// For one conditional node, here or further in. A default is applied at every launch; without
  /// one, device code must call `cudaGraphSetConditional`.
  GraphCondition create_condition(std::optional<unsigned> default_value = {}) const;

  /// Stand-ins for a buffer and a number, which `Graph::launch` binds by name.
  Buffer input_buffer(std::string name, std::size_t size) const;
  ScalarInput input_scalar(std::string name, DType dtype) const;
  /// Buffers that take only arrays of this shape and type, or bytes of exactly that size.
  Buffer input_array(std::string name, std::vector<std::size_t> shape, DType dtype) const;
  Buffer output_array(std::string name, std::vector<std::size_t> shape, DType dtype) const;
  std::vector<GraphInput> inputs() const;

  /// Of this level only.
  std::vector<GraphNode> nodes() const;
  std::vector<GraphEdge> edges() const;
  /// Empty if there is no such edge.
  std::optional<EdgeKind> edge_kind(const GraphNode& from, const GraphNode& to) const;
  /// Each is one driver call, and passes over edges that are already there, or already gone.
  /// A cycle is found only by `instantiate`.
  void add_edges(std::span<const GraphEdge> edges) const;
  void remove_edges(std::span<const GraphEdge> edges) const;

  /// Takes a snapshot, which outlives the definition.
  Graph instantiate(const InstantiateOptions& options = {}) const;
  /// A graph with allocate, free or conditional nodes cannot be cloned.
  GraphDefinition clone() const;

  /// With its code, so that it runs in any process; see <cupola/graph/storage.hpp>. Throws
  /// `ValueError`, naming the node, for anything that would mean nothing there.
  std::string serialize(SaveOptions options = {}) const;
  /// Serializes into the memory that `allocate` returns for that many bytes.
  void serialize(SaveOptions options, const std::function<char*(std::size_t)>& allocate) const;
  void save(const std::filesystem::path& path, SaveOptions options = {}) const;

  /// Cupola's picture of it, in Graphviz's language; see <cupola/graph/picture.hpp>.
  std::string to_dot() const;
  /// The driver's own, with `CUgraphDebugDot_flags`.
  void debug_dot_print(const std::filesystem::path& path, unsigned flags = 0) const;
  /// Times each node; see <cupola/graph/profile.hpp>.
  GraphProfile profile(const Stream& stream, const ProfileOptions& options) const;

  /// False for a view whose node has been destroyed, or whose capture failed.
  bool is_valid() const;
  /// Null if not valid. What the caller then makes of it keeps the nodes' resources alive too.
  CUgraph_st* handle() const;
  /// Needs a driver for CUDA 13.1.
  unsigned id() const;

  friend bool operator==(const GraphDefinition& a, const GraphDefinition& b) {
    return a.identity() == b.identity();
  }

 private:
  friend struct detail::Access;
  friend NodeAdders;
  using Handle::Handle;

  GraphNode add_kernel(const LaunchConfig& config, const Kernel& kernel, Arguments arguments) const;
};

}  // namespace cupola
