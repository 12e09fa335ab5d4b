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
#include <cupola/memory/operations.hpp>

namespace cupola {

enum class GraphMemoryType : std::uint8_t { Device, Host, Managed };

/// `Unknown` is for a conditional that another library made, which driver 580 does not describe.
enum class ConditionalType : std::uint8_t { If, While, Switch, Unknown };

/// What each kind of node does. The same values make a node, describe it and update it.
namespace node {

struct Empty {};

using Kernel = KernelCall;
using Memset = cupola::Memset;
using Memcpy = cupola::Memcpy;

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

/// Another library's node that Cupola cannot describe, such as a copy to a CUDA array.
struct Opaque {
  /// A `CUgraphNodeType`.
  int driver_type = 0;
};

}  // namespace node

/// Every kind but `Empty`. Files store their positions: add at the end only.
#define CUPOLA_NODE_KINDS(X) \
  X(Kernel)                  \
  X(Allocate)                \
  X(Free)                    \
  X(Memset)                  \
  X(Memcpy)                  \
  X(ChildGraph)              \
  X(EventRecord)             \
  X(EventWait)               \
  X(Callback)                \
  X(Conditional)             \
  X(Opaque)

#define X(Kind) , node::Kind
using NodeParams = std::variant<node::Empty CUPOLA_NODE_KINDS(X)>;
#undef X

/// The index of each alternative of `NodeParams`.
#define X(Kind) , Kind
enum class NodeType : std::uint8_t { Empty CUPOLA_NODE_KINDS(X) };
#undef X

// Nothing inline uses `NodeParams`: instantiating it would slow down every file that includes this.
NodeType type_of(const NodeParams& params);

/// Such as "event record".
std::string_view to_string(NodeType type);

}  // namespace cupola
