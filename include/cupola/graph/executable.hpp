#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include <cupola/graph/definition.hpp>

struct CUgraphExec_st;

namespace cupola {

namespace detail {
struct ExecutableState;
}

/// A value for one of a graph's inputs, as in `{"a", 2.0f}`. The value must outlive it.
struct Binding {
  std::string_view name;
  Argument value;
};

/// A graph that is ready to run. It, and each launch of it, keeps what it uses alive.
///
/// Updates and bindings affect later launches only. Threads may share it: each launch
/// gets the inputs that it names.
class Graph : public Handle<detail::ExecutableState> {
 public:
  /// Binds inputs and queues the graph. Bindings persist, and only nodes whose inputs changed are
  /// updated. A bad or missing one is refused by name, before anything changes.
  void launch(const Stream& stream, std::span<const Binding> bindings = {}) const;
  void launch(const Stream& stream, std::initializer_list<Binding> bindings) const {
    launch(stream, std::span{bindings});
  }
  /// Does the first launch's set-up ahead of it.
  void upload(const Stream& stream) const;

  /// Takes every parameter from a definition of the same shape, or says why it cannot.
  void update(const GraphDefinition& source) const;

  /// Replaces all the parameters of one node of the definition that this was instantiated from.
  void update(const GraphNode& node, NodeParams params) const;
  void update(const GraphNode& node, const GraphDefinition& child) const;
  /// Updates a kernel node, with no allocation if only numbers change.
  void update(const GraphNode& node, const LaunchConfig& config, const Kernel& kernel,
              Arguments arguments) const;
  template <class... Args>
  void update(const GraphNode& node, const LaunchConfig& config, const Kernel& kernel,
              const Args&... args) const {
    const std::array<Argument, sizeof...(Args)> list{Argument(args)...};
    update(node, config, kernel, Arguments{list});
  }

  /// A disabled kernel, memset or memcpy node acts as an empty one.
  void set_enabled(const GraphNode& node, bool is_enabled) const;
  bool is_enabled(const GraphNode& node) const;

  /// Null once closed.
  CUgraphExec_st* handle() const noexcept;
  /// Needs a driver for CUDA 13.1.
  unsigned id() const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
