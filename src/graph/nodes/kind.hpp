#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/context_state.hpp"
#include "graph/nodes/fields.hpp"

/// What each file of this folder says about its kind of node. Nothing else tells kinds apart.
namespace cupola::detail {

/// A node's parameters as the driver takes them. They point into `params`, which must not move.
class NativeParams {
 public:
  NativeParams(const NodeParams& params, const ContextState& context);
  NativeParams(const NativeParams&) = delete;

  /// Room for an array that `native` points to.
  template <class T>
  T* scratch(std::size_t count) {
    if (count * sizeof(T) <= sizeof little_) return reinterpret_cast<T*>(little_.data());
    much_.resize(count * sizeof(T));
    return reinterpret_cast<T*>(much_.data());
  }

  CUgraphNodeParams native;
  const ContextState& context;

 private:
  alignas(void*) std::array<std::byte, 128> little_;
  std::vector<std::byte> much_;
};

/// Whether it may be in a conditional's body, and in a child graph or a clone.
enum class InBody : bool { No, Yes };
enum class InChild : bool { No, Yes };
/// Only such a node keeps anything alive.
enum class Updatable : bool { No, Yes };

class NodeKind {
 public:
  NodeKind(std::string_view kind_name, CUgraphNodeType type, std::string_view fill_colour,
           InBody in_body, InChild in_child, Updatable updatable)
      : name(kind_name),
        driver_type(type),
        colour(fill_colour),
        may_be_in_body(in_body == InBody::Yes),
        may_be_in_child(in_child == InChild::Yes),
        is_updatable(updatable == Updatable::Yes) {}
  virtual ~NodeKind() = default;

  // `KindOf` explains these.
  virtual NodeParams make_blank() const = 0;
  virtual void visit_fields(NodeParams& params, Fields& visit) const = 0;
  virtual void prepare_any(NodeParams& params, const ContextState& context) const = 0;
  virtual void any_to_driver(const NodeParams& params, NativeParams& to) const = 0;
  virtual NodeParams from_driver(CUgraphNode node, const ContextPointer& context) const = 0;
  virtual std::string caption_of(const NodeParams& params) const = 0;

  // The rest concern few kinds.

  /// Such as "while" or "kernel saxpy".
  virtual std::string title_of(const NodeParams&) const { return std::string{name}; }
  /// How many graphs it holds, and what pictures call each.
  virtual std::uint32_t branch_count(const NodeParams&) const { return 0; }
  virtual std::string branch_title(const NodeParams&, std::size_t) const { return {}; }
  /// Follows the driver's making of the node.
  virtual void finish(NodeParams&, CUgraphNode, const NativeParams&) const {}
  /// Changes a node of a definition.
  virtual CUresult update(CUgraphNode node, const NodeParams& /*from*/, const NodeParams& /*to*/,
                          NativeParams& described) const {
    return driver().cuGraphNodeSetParams.attempt(node, &described.native);
  }

  const std::string_view name;
  const CUgraphNodeType driver_type;
  /// In pictures.
  const std::string_view colour;
  const bool may_be_in_body;
  const bool may_be_in_child;
  const bool is_updatable;
};

template <class Params>
class KindOf : public NodeKind {
 public:
  using NodeKind::NodeKind;

  /// What a file's values are read into.
  virtual Params blank() const = 0;
  /// Lists every field, in the order in which files hold them. A structured binding keeps the list
  /// complete.
  virtual void fields(Params& params, Fields& visit) const = 0;
  /// Checks what the caller gave, and puts it in the form in which a node keeps it.
  virtual void prepare(Params& params, const ContextState& context) const = 0;
  virtual void to_driver(const Params& params, NativeParams& to) const = 0;
  /// Reads a node that Cupola did not make, as far as the driver tells.
  NodeParams from_driver(CUgraphNode node, const ContextPointer& context) const override = 0;
  /// A picture's second line, from the numbers alone.
  virtual std::string caption(const Params& params) const = 0;

 private:
  NodeParams make_blank() const final { return blank(); }
  void visit_fields(NodeParams& params, Fields& visit) const final {
    fields(std::get<Params>(params), visit);
  }
  void prepare_any(NodeParams& params, const ContextState& context) const final {
    prepare(std::get<Params>(params), context);
  }
  void any_to_driver(const NodeParams& params, NativeParams& to) const final {
    to_driver(std::get<Params>(params), to);
  }
  std::string caption_of(const NodeParams& params) const final {
    return caption(std::get<Params>(params));
  }
};

// Each kind's file defines its own. They are hidden, so that a missing one fails the link.
template <class Params>
const NodeKind& kind_of() = delete;
#define X(Kind) \
  template <>   \
  [[gnu::visibility("hidden")]] const NodeKind& kind_of<node::Kind>();
X(Empty)
CUPOLA_NODE_KINDS(X)
#undef X

const NodeKind& kind_of(NodeType type);
inline const NodeKind& kind_of(const NodeParams& params) { return kind_of(type_of(params)); }

/// A closed handle, for a blank node or one that must keep nothing alive.
template <class Object, class State>
Object closed() {
  return Access::wrap<Object>(std::shared_ptr<State>{});
}

/// What the driver is given for a side of a copy or a fill: for an input, its placeholder's.
std::uintptr_t address_in_node(const MemoryOperand& operand, const ContextState& context);

}  // namespace cupola::detail
