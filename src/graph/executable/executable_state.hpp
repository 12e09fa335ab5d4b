#pragma once

#include <cupola/graph/executable.hpp>

#include "graph/executable/input_table.hpp"
#include "graph/tree.hpp"

namespace cupola::detail {

/// All that an executable uses. A driver user object shares it, so it outlives the last launch.
struct InUse {
  /// By the index of the node that each came from.
  std::vector<Bundle> bundles;
  /// What per-node updates of child graphs brought, by the same index.
  std::unordered_map<std::size_t, std::shared_ptr<std::vector<Bundle>>> children;
  /// What an update from another graph brought.
  std::vector<Bundle> adopted;
  /// The buffers that inputs are bound to, by name.
  std::unordered_map<std::string, Buffer> bound;
  /// What has no place above, and can go only with the rest.
  std::vector<Owner> others;
};

/// Knows when the launches queued so far have ended, at no cost to a launch on an owned stream.
class LaunchTracker {
 public:
  void note_launch(const Stream& stream);
  /// Releases `owner` once those launches have ended. False if that cannot be told.
  bool release_after_launches(Owner owner);

  /// Others have the handle, and may launch unseen.
  bool is_blind = false;

 private:
  /// Launches of one executable never overlap, so the end of the last is the end of all.
  std::optional<Stream> last_stream_;
  std::optional<Event> after_last_;
  bool is_event_current_ = true;
};

struct ExecutableState final : Releasable {
  static constexpr const char* kKind = "Graph";

  bool free() override;
  std::string describe() const override { return "an executable graph"; }

  /// For what an update or a binding has replaced, which a launch may still be using.
  void retire(Owner replaced) {
    if (replaced && !launches.release_after_launches(replaced))
      in_use->others.push_back(std::move(replaced));
  }

  CUgraphExec handle = nullptr;
  ContextPointer context;
  /// The tree whose nodes name this one's.
  std::uint64_t tree_id = 0;
  std::shared_ptr<InUse> in_use;
  LaunchTracker launches;
  InputTable inputs;
};

}  // namespace cupola::detail
