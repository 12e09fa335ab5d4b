#pragma once

#include <atomic>
#include <mutex>
#include <random>
#include <vector>

#include <cupola/cupola.hpp>

#include "work.hpp"

namespace cupola::soak {

/// What the workers have in common.
struct Commons {
  /// Cells, each with the event after its last use.
  Shelf<std::pair<Cell, Event>> cells;
  Shelf<Mixer> mixers;
  /// Objects that are left for another thread to destroy.
  Shelf<Owner> litter;
  InMemoryProgramCache cache;
  bool may_capture = true;
  /// How many executables have been launched at least once.
  std::atomic<std::uint64_t> executables_run{0};
};

/// One thread's stream and objects. Each operation is done on the device and in a model on the
/// host, and the two are compared from time to time. A difference throws.
class Worker {
 public:
  Worker(Commons& commons, Device device, std::uint64_t seed);

  void operate();
  /// Checks everything, and drops all but the stream and one graph, which live for the whole run.
  void settle();

  std::uint64_t checks() const { return checks_; }

 private:
  /// An executable, and what one launch of it does. It alone may be keeping its memory alive.
  struct Chain {
    Graph graph;
    std::vector<Effect> effects;
    /// Empty if it was captured.
    std::vector<GraphNode> nodes;
    bool has_run = false;
  };

  void compile();
  void load_cached_code();
  void send_code();
  void allocate();
  void copy_through_pinned_memory();
  void launch_kernel();
  void launch_on_another_stream();
  void call_back();
  void build_graph();
  void capture_graph();
  void run_stored_graph();
  void update_graph();
  void launch_graph();
  void trade_cell();
  void drop_something();
  void check_a_cell();

  void check(const Cell& cell);
  Call random_call();
  std::size_t below(std::size_t end) { return random_() % end; }
  template <class T>
  T& any_of(std::vector<T>& items) {
    return items[below(items.size())];
  }
  /// Adds an item, in place of another if there are many.
  template <class T>
  void keep(std::vector<T>& items, T item);
  template <class T>
  void drop_one_of(std::vector<T>& items);

  Commons& commons_;
  Device device_;
  Stream stream_;
  std::mt19937_64 random_;
  std::vector<Cell> cells_;
  std::vector<Mixer> mixers_;
  std::vector<Chain> chains_;
  std::shared_ptr<std::atomic<std::uint64_t>> callbacks_run_ =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::uint64_t callbacks_queued_ = 0;
  std::uint64_t checks_ = 0;
};

}  // namespace cupola::soak
