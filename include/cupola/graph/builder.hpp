#pragma once

#include <span>
#include <vector>

#include <cupola/graph/executable.hpp>

namespace cupola {

namespace detail {
struct BuilderState;
}

/// Which calls are forbidden while a capture lasts: unsafe ones on any thread, on this, or none.
enum class CaptureMode { Global, ThreadLocal, Relaxed };

/// Makes a graph from the work that is queued on a stream, by Cupola or by any other library.
///
/// It goes from not started, to building, to ended. Dropping it in mid-capture ends the capture.
class GraphBuilder : public Handle<detail::BuilderState> {
 public:
  /// With a stream of its own.
  explicit GraphBuilder(Device device);
  explicit GraphBuilder(Stream stream);

  const Stream& stream() const;
  operator const Stream&() const { return stream(); }

  const GraphBuilder& begin_building(CaptureMode mode = CaptureMode::Relaxed) const;
  /// If the capture has failed, this throws its error, and the graph is gone.
  const GraphBuilder& end_building() const;
  bool is_building() const;
  /// Drops this reference, having ended a capture that only it referred to. That may throw.
  void close();

  /// A view of the graph: once ended, or for a body also before it is begun.
  GraphDefinition definition() const;
  Graph complete(const InstantiateOptions& options = {}) const;

  /// This builder, and `count - 1` forks whose work runs beside its own. Each fork must be joined.
  std::vector<GraphBuilder> split(int count) const;
  /// Returns the one builder that is not a fork, or else the first, and closes the others.
  static GraphBuilder join(std::span<const GraphBuilder> builders);
  bool is_join_required() const;

  GraphCondition create_condition(std::optional<unsigned> default_value = {}) const;
  Buffer input_buffer(std::string name, std::size_t size) const;
  ScalarInput input_scalar(std::string name, DType dtype) const;

  /// Each adds a conditional node, and returns builders of its bodies, not yet begun.
  GraphBuilder if_then(const GraphCondition& condition) const;
  std::vector<GraphBuilder> if_else(const GraphCondition& condition) const;
  GraphBuilder while_loop(const GraphCondition& condition) const;
  std::vector<GraphBuilder> switch_on(const GraphCondition& condition, unsigned count) const;

  /// Adds a node after the work captured so far. A name lets a graph with a callback be saved.
  void embed(const GraphDefinition& child) const;
  /// For what another library's captured work needs. The first lives as long as the graph, its
  /// copies and its executables, and the second as long as the capture.
  void keep(Owner with_graph, Owner until_the_end = {}) const;
  void callback(HostCallback function, std::string name = {}) const;

  /// Also true for a fork that has been joined.
  bool is_closed() const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
