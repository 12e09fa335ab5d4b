#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "ptx/launch.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

constexpr uint64_t volume(Dim3 shape) { return uint64_t{shape[0]} * shape[1] * shape[2]; }

/// The position of the `index`th element of `shape`, where x varies fastest.
constexpr Dim3 position_in(Dim3 shape, uint64_t index) {
  if (index < shape[0]) return {static_cast<uint32_t>(index), 0, 0};  // Division is slow.
  const uint64_t row = index / shape[0];
  return {static_cast<uint32_t>(index % shape[0]), static_cast<uint32_t>(row % shape[1]),
          static_cast<uint32_t>(row / shape[1])};
}

/// What the host threads of one launch share.
class Grid {
 public:
  /// Where a cooperative launch keeps the counter of `grid.sync()`.
  static constexpr uint64_t kWorkspaceAddress = kReservedEnd - 4096;

  Grid(const Program& program, const Launch& launch, Environment& environment);

  const Program& program;
  const Launch& launch;
  Environment& environment;
  const Kernel& kernel;
  const Function& entry;
  const Dim3 cluster;                 ///< In blocks.
  const Dim3 clusters;                ///< The grid, in clusters.
  std::vector<std::byte> parameters;  ///< A copy, for its alignment.
  alignas(16) std::array<uint32_t, 2> workspace{};
  /// Counts device-side frees, after each of which cached mappings are dropped.
  std::atomic<uint32_t> frees = 0;
  std::atomic<uint64_t> thread_instructions = 0;
  /// The threads that have ever reached `cudaCGSynchronize`.
  std::atomic<uint64_t> synchronized_threads = 0;
  std::atomic<bool> has_blamed{false};  ///< `Environment::blame_undefined` has been called.
  std::atomic<bool> has_polled = false;

  /// The next cluster that nobody has started.
  std::optional<uint64_t> claim_cluster();
  uint64_t unclaimed_clusters() const;

  void add_spans(std::span<const Span> spans);
  /// For each 4 bytes of an allocation, who rewrote them last in this launch. Pages cost nothing
  /// until they are touched.
  uint64_t* rewriters_of(const Mapping& mapping);

  void note_finished_block() {
    if (launch.cooperative) has_finished_block_ = true;
  }
  /// Whether blocks wait in `grid.sync()` for one that has exited.
  bool sync_is_abandoned();

  /// Keeps the first fault, and stops the launch.
  void fail(Fault fault);
  /// Whether the launch has failed or has been cancelled.
  bool should_stop();
  Outcome outcome();

 private:
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> has_finished_block_ = false;
  std::mutex mutex_;
  std::optional<Fault> fault_;
  std::vector<Span> spans_;
  std::map<uint64_t, std::shared_ptr<uint64_t>> rewriters_;
  alignas(64) std::atomic<uint64_t> next_cluster_ = 0;
};

}  // namespace cupola::sim::ptx
