#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include <cupola/array/array.hpp>
#include <cupola/launch/host_launch.hpp>
#include <cupola/launch/kernel_call.hpp>

namespace cupola {

/// One side of a copy or a fill: a buffer, which the graph keeps alive, or a bare address.
struct MemoryOperand {
  MemoryOperand(Buffer memory) : address(memory.handle()), buffer(std::move(memory)) {}
  template <class T>
  MemoryOperand(const Array<T>& array) : MemoryOperand(array.buffer()) {}
  /// `keep` is kept alive in a buffer's place.
  MemoryOperand(std::uintptr_t start, Owner keep = {}) : address(start), owner(std::move(keep)) {}

  std::uintptr_t address;
  std::optional<Buffer> buffer;
  Owner owner;
};

enum class GraphMemoryType : std::uint8_t { Device, Host, Managed };

/// `Unknown` is for a conditional that another library made, which driver 580 does not describe.
enum class ConditionalType : std::uint8_t { If, While, Switch, Unknown };

/// What each kind of node does. The same values make a node, describe it and update it.
namespace node {

struct Empty {};

using Kernel = KernelCall;

struct Allocate {
  std::size_t size = 0;
  /// By default, the graph's.
  std::optional<Device> device{};
  GraphMemoryType memory_type = GraphMemoryType::Device;
  /// Other devices that may read and write it.
  std::vector<Device> peer_access{};
  /// Filled in when the node is made, and the same for every launch.
  std::uintptr_t address = 0;
};

struct Free {
  std::uintptr_t address = 0;
};

struct Memset {
  MemoryOperand dst;
  std::uint32_t value = 0;
  /// 1, 2 or 4 bytes.
  unsigned element_size = 1;
  /// In elements.
  std::size_t width = 0;
  std::size_t height = 1;
  /// In bytes, from one row to the next.
  std::size_t pitch = 0;
  /// In place of `value` and `element_size`.
  std::optional<ScalarInput> value_input{};
};

struct Memcpy {
  MemoryOperand dst;
  MemoryOperand src;
  std::size_t size = 0;
  /// False for another library's pitched, multi-dimensional or array copy.
  bool is_linear = true;
};

/// Made by `embed`. Its contents are `GraphNode::child_graph()`.
struct ChildGraph {};

struct EventRecord {
  Event event;
};

struct EventWait {
  Event event;
};

struct Callback {
  HostCallback function;
};

struct Conditional {
  ConditionalType type = ConditionalType::Unknown;
  std::optional<GraphCondition> condition{};
  /// 2 makes an `If` an if-else.
  unsigned branch_count = 1;
};

/// A kind that Cupola has no class for.
struct Opaque {
  /// A `CUgraphNodeType`.
  int driver_type = 0;
};

}  // namespace node

using NodeParams = std::variant<node::Empty, node::Kernel, node::Allocate, node::Free, node::Memset,
                                node::Memcpy, node::ChildGraph, node::EventRecord, node::EventWait,
                                node::Callback, node::Conditional, node::Opaque>;

/// The index of each alternative of `NodeParams`.
enum class NodeType : std::uint8_t {
  // Stored in files: add at the end only.
  Empty,
  Kernel,
  Allocate,
  Free,
  Memset,
  Memcpy,
  ChildGraph,
  EventRecord,
  EventWait,
  Callback,
  Conditional,
  Opaque,
};

// Nothing inline uses `NodeParams`: instantiating it would slow down every file that includes this.
NodeType type_of(const NodeParams& params);

/// Such as "event record".
std::string_view to_string(NodeType type);

}  // namespace cupola
