// Sixteen threads compile, allocate, launch, build graphs and drop objects at random. The results
// must be right, memory flat, and in the end nothing left in the driver.
//
// A seed fixes each thread's choices, but not how the threads interleave.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "footprint.hpp"
#include "worker.hpp"

// Leaking at exit is on purpose. The heap is measured instead.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }

namespace cupola::soak {
namespace {

constexpr int kThreads = 16;
constexpr int kRounds = 10;
/// Caches, tables and the driver's own pools reach their size in these.
constexpr int kWarmUpRounds = 4;
constexpr double kMiB = 1 << 20;
/// Over a million operations, this is seven bytes for each that is measured.
constexpr double kMostGrowthMiB = 4;
/// Driver 580 loses this much heap for each executable that has run and has a user object. Bare
/// calls show the same.
constexpr std::int64_t kBytesLostPerExecutable = 208;

struct Settings {
  std::uint64_t operations = 0;
  std::uint64_t seed = 1;
  /// compute-sanitizer spoils every capture when code is unloaded, and has a heap of its own.
  bool is_under_sanitizer = false;
};

void run_round(std::vector<Worker>& workers, std::uint64_t operations_each) {
  std::vector<std::future<void>> threads;
  threads.reserve(workers.size());
  for (Worker& worker : workers) {
    threads.push_back(std::async(std::launch::async, [&worker, operations_each] {
      for (std::uint64_t i = 0; i < operations_each; ++i) worker.operate();
      worker.settle();
    }));
  }
  for (auto& thread : threads) thread.get();
}

/// Returns how many MiB the heap gained after the warm-up, beyond the driver's known loss.
double run_rounds(Device device, const Settings& settings) {
  const auto [operations, seed, is_under_sanitizer] = settings;
  Commons commons;
  commons.may_capture = !is_under_sanitizer;
  std::vector<Worker> workers;
  workers.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) workers.emplace_back(commons, device, seed * kThreads + i);

  std::vector<double> heap;
  for (int round = 1; round <= kRounds; ++round) {
    run_round(workers, operations / kRounds / kThreads);
    device.sync();
    std::uint64_t checks = 0;
    for (const Worker& worker : workers) checks += worker.checks();
    const double lost = simulator::is_enabled()
                            ? 0
                            : double(commons.executables_run) * kBytesLostPerExecutable / kMiB;
    heap.push_back(static_cast<double>(heap_in_use()) / kMiB - lost);
    std::printf(
        "%8lu operations, %7lu checks: heap %.2f MiB and %.2f lost by the driver, resident %.0f "
        "MiB\n",
        operations * round / kRounds, checks, heap.back(), lost,
        static_cast<double>(resident_bytes()) / kMiB);
    std::fflush(stdout);
  }
  return heap.back() - *std::max_element(heap.begin(), heap.begin() + kWarmUpRounds);
}

/// The driver reports the end of a graph on a thread of its own, a little after the sync.
void require_all_given_back(Device device, const std::map<std::string, std::int64_t>& before) {
  using namespace std::chrono_literals;
  for (int i = 0; i < 1000; ++i) {
    device.sync();
    if (held_in_driver(device) == before) return;
    std::this_thread::sleep_for(10ms);
  }
  std::string left;
  for (const auto& [kind, count] : held_in_driver(device)) {
    left += ", " + kind + " " + std::to_string(count - before.at(kind));
  }
  throw std::runtime_error("objects are left in the driver" + left);
}

void soak(const Settings& settings) {
  static std::atomic<int> warnings;
  set_warning_sink([](const Warning& warning) {
    ++warnings;
    std::fprintf(stderr, "warning: %s\n", warning.message.c_str());
  });
  const Device device{0};
  std::printf("%s, %d threads, seed %lu\n", device.name().c_str(), kThreads, settings.seed);
  const auto before = held_in_driver(device);
  const double growth = run_rounds(device, settings);
  require_all_given_back(device, before);
  if (warnings > 0) throw std::runtime_error("there were warnings");
  if (growth > kMostGrowthMiB && !settings.is_under_sanitizer) {
    throw std::runtime_error("the heap grew by " + std::to_string(growth) + " MiB");
  }
}

}  // namespace
}  // namespace cupola::soak

int main(int argc, char** argv) {
  cupola::soak::Settings settings;
  if (argc > 1) settings.operations = std::strtoull(argv[1], nullptr, 10);
  if (argc > 2) settings.seed = std::strtoull(argv[2], nullptr, 10);
  settings.is_under_sanitizer = argc > 3 && argv[3] == std::string_view{"--under-sanitizer"};
  if (settings.operations < 1000 || argc > 3 + settings.is_under_sanitizer) {
    std::fprintf(stderr,
                 "usage: %s OPERATIONS [SEED [--under-sanitizer]], with at least 1000 operations\n",
                 argv[0]);
    return 2;
  }
  try {
    cupola::soak::soak(settings);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "the soak failed: %s\n", error.what());
    return 1;
  }
}
