#include "ptx/exec/grid.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace cupola::sim::ptx {

Grid::Grid(const Program& program, const Launch& launch, Environment& environment)
    : program(program),
      launch(launch),
      environment(environment),
      kernel(program.kernels[launch.kernel]),
      entry(program.functions[kernel.function]),
      cluster(launch.cluster.value_or(Dim3{1, 1, 1})),
      clusters{launch.grid[0] / cluster[0], launch.grid[1] / cluster[1],
               launch.grid[2] / cluster[2]},
      parameters(launch.parameters.begin(), launch.parameters.end()) {
  parameters.resize(program.kernel_infos[launch.kernel].parameter_bytes);
}

std::optional<uint64_t> Grid::claim_cluster() {
  const uint64_t index = next_cluster_.fetch_add(1, std::memory_order_relaxed);
  if (index >= volume(clusters)) return std::nullopt;
  return index;
}

uint64_t Grid::unclaimed_clusters() const {
  const uint64_t count = volume(clusters);
  return count - std::min(count, next_cluster_.load(std::memory_order_relaxed));
}

void Grid::add_spans(std::span<const Span> spans) {
  constexpr size_t kMostSpans = 512;
  const std::lock_guard lock{mutex_};
  if (spans_.size() < kMostSpans) spans_.insert(spans_.end(), spans.begin(), spans.end());
}

uint64_t* Grid::rewriters_of(const Mapping& mapping) {
  constexpr size_t kWorthOwnPages = 1 << 17;
  const std::lock_guard lock{mutex_};
  std::shared_ptr<uint64_t>& cells = rewriters_[mapping.address];
  const size_t bytes = (mapping.size + 3) / 4 * sizeof(uint64_t);
  if (cells) return cells.get();
  if (bytes < kWorthOwnPages) {
    cells = {static_cast<uint64_t*>(std::calloc(bytes, 1)), std::free};
  } else if (void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
             pages != MAP_FAILED) {
    cells = {static_cast<uint64_t*>(pages), [bytes](uint64_t* start) { munmap(start, bytes); }};
  }
  if (!cells) throw std::bad_alloc{};
  return cells.get();
}

bool Grid::sync_is_abandoned() {
  // The arrivals of all blocks add up to 2^31, so the lower bits are zero between barriers.
  return has_finished_block_ &&
         ((std::atomic_ref{workspace[1]}.load() & low_bits(31)) != 0 ||
          synchronized_threads % (volume(launch.grid) * volume(launch.block)) != 0);
}

void Grid::fail(Fault fault) {
  const std::lock_guard lock{mutex_};
  if (fault_) return;
  fault.kernel = program.kernel_infos[launch.kernel].name;
  fault.message = demangled(fault.kernel) + ": " + fault.message;
  fault_ = std::move(fault);
  stopped_ = true;
}

bool Grid::should_stop() {
  if (launch.cancel != nullptr && launch.cancel->load(std::memory_order_relaxed)) {
    fail({.kind = Fault::Kind::kCancelled, .message = "the launch was cancelled"});
  }
  return stopped_.load(std::memory_order_relaxed);
}

Outcome Grid::outcome() {
  const std::lock_guard lock{mutex_};
  return {fault_, thread_instructions, spans_, has_polled};
}

}  // namespace cupola::sim::ptx
