#pragma once

#include <cupola/graph/executable.hpp>

#include "graph/executable/disabled_memsets.hpp"
#include "graph/executable/input_table.hpp"
#include "graph/tree.hpp"

namespace cupola::detail {

/// All that an executable uses. A driver user object shares it, so it outlives the last launch.
struct InUse {
  template <class Visit>
  void for_each_bundle(const Visit& visit) const {
    const auto visit_all = [&](const std::vector<Bundle>& list) {
      for (std::size_t i = 0; i < list.size(); ++i) {
        if (i + 4 < list.size()) prefetch(list[i + 4].get());
        if (list[i]) visit(list[i]);
      }
    };
    visit_all(bundles);
    visit_all(adopted);
    for (const auto& child : children) {
      if (child.second) visit_all(*child.second);
    }
  }

  /// By the index of the node that each came from.
  std::vector<Bundle> bundles;
  /// What per-node updates of child graphs brought, by the same index.
  std::unordered_map<std::size_t, std::shared_ptr<std::vector<Bundle>>> children;
  /// What an update from another graph brought.
  std::vector<Bundle> adopted;
  /// The buffers that inputs are bound to, by name.
  std::unordered_map<std::string, Buffer> bound;
  /// What disabled memset nodes write to, by the node's index.
  std::unordered_map<std::size_t, Buffer> scratch;
  /// What has no place above, and can go only with the rest.
  std::vector<Owner> others;
};

/// Knows when the launches queued so far have ended, at no cost to a launch on an owned stream.
class LaunchTracker {
 public:
  void note_launch(const Stream& stream);
  /// An event that follows those launches; empty if there were none. Throws if that cannot be told.
  const std::optional<Event>& end_of_launches(CUgraphExec handle, const ContextPointer& context);
  bool is_surely_idle() const;

  /// Others have the handle, and may launch unseen.
  std::atomic<bool> is_exposed{false};

 private:
  /// Launches of one executable never overlap, so the end of the last is the end of all.
  std::optional<Stream> last_stream_;
  std::optional<Event> after_last_;
  bool is_event_current_ = true;
  std::optional<Stream> upload_stream_;
};

struct ExecutableState final : Releasable {
  static constexpr const char* kKind = "Graph";

  bool free() override;
  std::string describe() const override { return "an executable graph"; }

  /// For what an update or a binding has replaced, which a launch may still be using.
  void retire(Owner replaced);
  /// Fills `ordered` from the nodes' parameters.
  void find_ordered_buffers();

  CUgraphExec handle = nullptr;
  ContextPointer context;
  /// The tree whose nodes name this one's.
  std::uint64_t tree_id = 0;

  /// Guards the rest, and makes a launch one step with its bindings. It may be held while the GIL
  /// is taken, so never wait for it with the GIL.
  std::recursive_mutex mutex;
  /// What it was instantiated from. The driver knows nodes by that graph's handles, so it is kept
  /// once inputs or disabled memsets need them.
  std::weak_ptr<GraphRecord> definition;
  std::optional<GraphDefinition> kept_definition;
  std::shared_ptr<InUse> in_use;
  /// The nodes' buffers that each launch must order: one array for each other library's stream, and
  /// pinned-pool memory. Keeping the rest alive is enough.
  std::vector<const Buffer*> ordered;
  LaunchTracker launches;
  InputTable inputs;
  DisabledMemsets disabled_memsets;
  /// Released once the lock has gone, since that may run user code.
  std::vector<std::unique_ptr<Releasable>> retired;
};

class ExecutableLock {
 public:
  explicit ExecutableLock(ExecutableState& state) : state_(state) { state.mutex.lock(); }
  ExecutableLock(const ExecutableLock&) = delete;
  ~ExecutableLock() {
    if (state_.retired.empty()) [[likely]] {
      state_.mutex.unlock();
    } else {
      unlock_and_release();
    }
  }

 private:
  void unlock_and_release() noexcept;

  ExecutableState& state_;
};

/// Whether any of the node's buffers belongs in `ExecutableState::ordered`.
bool needs_ordering(const Bundle& params);

}  // namespace cupola::detail
