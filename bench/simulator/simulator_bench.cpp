// The interpreter's speed, scaling and memory. Given the path of the simulator's libcuda.so.1, also
// its start-up time.

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <functional>
#include <iterator>
#include <stdexcept>
#include <thread>
#include <vector>

#include "ptx/launch.hpp"

namespace {

namespace ptx = cupola::sim::ptx;

constexpr int kRepeats = 9;

/// Host vectors stand in for allocations, at their own addresses.
class HostMemory : public ptx::Environment {
 public:
  float* add(size_t count) {
    std::vector<float>& array = arrays_.emplace_back(count);
    for (size_t i = 0; i < count; ++i) array[i] = static_cast<float>(i % 7);
    return array.data();
  }

  std::optional<ptx::Mapping> find(uint64_t address) override {
    for (std::vector<float>& array : arrays_) {
      const auto bytes = std::as_writable_bytes(std::span{array});
      const auto begin = reinterpret_cast<uint64_t>(bytes.data());
      if (address - begin < bytes.size()) return ptx::Mapping{begin, bytes.size(), bytes.data()};
    }
    return std::nullopt;
  }
  std::string describe(uint64_t) override { return "outside the benchmark's arrays"; }
  uint64_t allocate(uint64_t) override { return 0; }
  bool release(uint64_t) override { return false; }
  void print(std::string_view) override {}
  void print_assertion(std::string_view) override {}
  bool set_conditional(uint64_t, uint32_t) override { return false; }

 private:
  std::vector<std::vector<float>> arrays_;
};

struct SaxpyArguments {
  const float* x;
  float* y;
  int n;
  float a;
};

struct MatmulArguments {
  const float* a;
  const float* b;
  float* c;
  int n;
};

void plain_saxpy(const SaxpyArguments& arguments) {
  const auto [x, y, n, a] = arguments;
  for (int i = 0; i < n; ++i) y[i] = a * x[i] + y[i];
}

void plain_matmul(const MatmulArguments& arguments) {
  const auto [a, b, c, n] = arguments;
  for (int row = 0; row < n; ++row) {
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
      c[row * n + column] = sum;
    }
  }
}

double seconds_on(clockid_t clock, const std::function<void()>& work) {
  timespec start{};
  timespec end{};
  clock_gettime(clock, &start);
  work();
  clock_gettime(clock, &end);
  return static_cast<double>(end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
}

double median_seconds(clockid_t clock, const std::function<void()>& work) {
  std::vector<double> times(kRepeats);
  for (double& time : times) time = seconds_on(clock, work);
  std::sort(times.begin(), times.end());
  return times[kRepeats / 2];
}

class Bench {
 public:
  explicit Bench(const std::string& text) : module_(ptx::Module::load(text.c_str())) {}

  /// Runs first, while the process's peak is still low.
  void memory_against_grid_size() {
    const SaxpyArguments arguments{memory_.add(256), memory_.add(256), 256, 2};
    for (const uint32_t blocks : {1, 1'000, 1'000'000}) {
      run(launch_of("saxpy", {blocks, 1, 1}, {256, 1, 1}, arguments));
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      fmt::print("{:>7} blocks: peak resident memory {} KiB\n", blocks, usage.ru_maxrss);
    }
    const ptx::Launch small = launch_of("saxpy", {1, 1, 1}, {32, 1, 1}, arguments);
    fmt::print("a launch of one warp: {:.1f} us\n",
               1e6 * median_seconds(CLOCK_THREAD_CPUTIME_ID, [&] { run(small); }));
  }

  void saxpy() {
    constexpr int kCount = 1 << 22;
    const SaxpyArguments ours{memory_.add(kCount), memory_.add(kCount), kCount, 2};
    const SaxpyArguments plain{ours.x, memory_.add(kCount), kCount, 2};
    compare(
        "saxpy", launch_of("saxpy", {kCount / 256, 1, 1}, {256, 1, 1}, ours),
        [&] { plain_saxpy(plain); }, {ours.y, kCount}, plain.y);
  }

  void matmul() {
    constexpr int kSide = 256;
    constexpr int kCount = kSide * kSide;
    const MatmulArguments ours{memory_.add(kCount), memory_.add(kCount), memory_.add(kCount),
                               kSide};
    const MatmulArguments plain{ours.a, ours.b, memory_.add(kCount), kSide};
    ptx::Launch launch = launch_of("matmul", {kSide / 16, kSide / 16, 1}, {16, 16, 1}, ours);
    compare("matmul", launch, [&] { plain_matmul(plain); }, {ours.c, kCount}, plain.c);
    for (; launch.workers <= std::thread::hardware_concurrency(); launch.workers *= 2) {
      fmt::print("matmul on {} cores: {:.1f} ms elapsed\n", launch.workers,
                 1e3 * median_seconds(CLOCK_MONOTONIC, [&] { run(launch); }));
    }
  }

 private:
  template <class Arguments>
  ptx::Launch launch_of(std::string_view name, ptx::Dim3 grid, ptx::Dim3 block,
                        const Arguments& arguments) const {
    const auto kernels = module_.kernels();
    const size_t index = std::ranges::find(kernels, name, &ptx::KernelInfo::name) - kernels.begin();
    return {.kernel = index,
            .grid = grid,
            .block = block,
            .parameters = std::as_bytes(std::span{&arguments, 1}),
            .workers = 1};
  }

  uint64_t run(const ptx::Launch& launch) {
    const ptx::Outcome outcome = ptx::run(module_, launch, memory_);
    if (outcome.fault) throw std::runtime_error(outcome.fault->message);
    return outcome.thread_instructions;
  }

  void compare(std::string_view name, const ptx::Launch& launch, const std::function<void()>& plain,
               std::span<const float> result, const float* expected) {
    uint64_t count = 0;
    ptx::Launch unchecked = launch;
    unchecked.checks = false;
    const double checked = median_seconds(CLOCK_THREAD_CPUTIME_ID, [&] { count = run(launch); });
    const double simulated = median_seconds(CLOCK_THREAD_CPUTIME_ID, [&] { run(unchecked); });
    const double native = median_seconds(CLOCK_THREAD_CPUTIME_ID, plain);
    for (int i = 0; i < kRepeats; ++i) plain();  // As often as the kernel, whose runs add up.
    if (!std::equal(result.begin(), result.end(), expected)) {
      throw std::runtime_error(fmt::format("{} and the plain loop disagree", name));
    }
    fmt::print(
        "{}: {} thread-instructions; {:.1f} ms, with checks {:.1f} ms, plain C++ {:.1f} ms\n", name,
        count, 1e3 * simulated, 1e3 * checked, 1e3 * native);
  }

  ptx::Module module_;
  HostMemory memory_;
};

/// Loads the library, starts it, makes a context and loads a module.
void start_driver(const char* path, const std::string& text) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    if (function == nullptr || function(arguments...) != 0) {
      throw std::runtime_error(fmt::format("{} failed", name));
    }
  };
  void* context = nullptr;
  void* module = nullptr;
  call("cuInit", 0U);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxSetCurrent", context);
  call("cuModuleLoadData", &module, text.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  std::ifstream file{CUPOLA_BENCH_FOLDER "/kernels.ptx"};
  const std::string text{std::istreambuf_iterator<char>{file}, {}};
  if (argc > 1) {
    fmt::print("start-up: {:.1f} ms elapsed\n",
               1e3 * seconds_on(CLOCK_MONOTONIC, [&] { start_driver(argv[1], text); }));
  }
  Bench bench{text};
  bench.memory_against_grid_size();
  bench.saxpy();
  bench.matmul();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
