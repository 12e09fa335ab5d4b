#pragma once

#include <map>

#include "graph/tree.hpp"

namespace cupola::detail {

struct ExecutableState;
struct InUse;

/// Driver 580 drops the ordering through a disabled memset node, even for later syncs. So such a
/// node stays enabled, and writes to scratch memory instead.
///
/// Everything here needs the executable's lock, and that of its definition's tree.
class DisabledMemsets {
 public:
  bool empty() const { return nodes_.empty(); }
  bool contains(const NodeRecord& node) const { return nodes_.contains(node.index); }

  void disable(ExecutableState& graph, NodeRecord& node);
  void enable(ExecutableState& graph, NodeRecord& node);

  /// Follows an update, which has given nodes their real destinations back.
  void redirect_all(ExecutableState& graph);
  /// True if that failed, and has to be repeated before a launch.
  bool is_stale() const { return is_stale_; }

 private:
  std::map<std::size_t, NodeRecord*> nodes_;
  bool is_stale_ = false;
};

/// For an update of `original`'s nodes from `source`: by index, the parameters that each memset
/// node gets. Empty if the shapes differ, as when `original` has been edited since.
std::optional<std::map<std::size_t, Bundle>> memsets_after_update(GraphRecord& original,
                                                                  GraphRecord& source);
void enter_memsets(InUse& in_use, const std::map<std::size_t, Bundle>& memsets);

}  // namespace cupola::detail
