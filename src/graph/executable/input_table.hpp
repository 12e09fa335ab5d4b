#pragma once

#include <array>
#include <map>
#include <set>

#include <cupola/graph/executable.hpp>

#include "graph/tree.hpp"

namespace cupola::detail {

struct ExecutableState;
struct InUse;

/// The inputs that a graph declares or uses, one for each name. Needs the tree's lock.
std::vector<SymbolState> inputs_of(GraphRecord& graph);

/// An executable's inputs: their values, and the nodes that use each.
class InputTable {
 public:
  InputTable() = default;
  InputTable(InputTable&&) = default;
  InputTable& operator=(InputTable&&) = default;
  /// Needs the tree's lock.
  explicit InputTable(const GraphDefinition& definition);

  /// Whether every node has been given what its inputs are bound to.
  bool is_fully_bound() const { return is_fully_bound_; }
  bool has_users() const { return !users_.empty(); }

  /// Checks all the bindings, and then updates the nodes whose inputs have changed. Arrays must be
  /// within reach of the current context.
  void bind(ExecutableState& graph, std::span<const Binding> bindings);

  /// After a whole-graph update, which has put the stand-ins back.
  void inherit_bindings(const InputTable& old, const InUse& old_in_use, InUse& in_use);
  /// After a per-node update, which has replaced the inputs with values.
  void forget_users_within(const NodeRecord& node);
  /// Has the next launch give the node its inputs again.
  void rebind(const NodeRecord& node);

 private:
  /// A buffer's address, or a scalar's bytes.
  using Value = std::array<std::uint64_t, 2>;

  struct Input {
    SymbolState description;
    std::optional<Value> value;
    std::vector<std::size_t> users;
    /// The device of a copy or a fill that uses it; the driver cannot move those elsewhere.
    std::optional<int> must_be_on_device;
    /// What the kernels that are given all of it take its elements for.
    std::set<DType> read_as;
  };

  /// Where an input's value goes: for a kernel, `size` bytes at `place` in its block.
  struct Patch {
    std::size_t input;
    std::size_t place;
    std::size_t size;
    std::size_t buffer_offset;
  };

  struct User {
    NodeRecord* node;
    Bundle params;
    std::vector<Patch> patches;
    /// For a kernel: its own copy of the arguments, and the driver's parameters, which point there.
    std::vector<std::byte> block;
    std::vector<void*> arguments;
    CUDA_KERNEL_NODE_PARAMS kernel{};
    bool is_stale = true;
  };

  void add_user(NodeRecord& node);
  Value checked_value(const Input& input, const Argument& argument) const;
  Value value_for(const Patch& patch) const;
  CUresult push_kernel(CUgraphExec handle, User& user) const;
  CUresult push_other(CUgraphExec handle, const User& user) const;
  std::size_t index_of(std::string_view name) const;

  std::vector<Input> inputs_;
  std::map<std::string, std::size_t, std::less<>> by_name_;
  std::vector<User> users_;
  bool is_fully_bound_ = true;
};

}  // namespace cupola::detail
