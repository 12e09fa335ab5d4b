// Tunes a sum over its block size and the items for each thread, and keeps the winner in a code
// file.

#include <iostream>

#include <cupola/cupola.hpp>
#include <cupola/tuning.hpp>

namespace {

constexpr const char* kSource = R"(
template <int kPerThread>
__global__ void sum(const unsigned* values, size_t count, unsigned* total) {
  const size_t first = blockIdx.x * size_t{blockDim.x} * kPerThread + threadIdx.x;
  unsigned own = 0;
  for (int i = 0; i < kPerThread; ++i) {
    if (const size_t at = first + i * blockDim.x; at < count) own += values[at];
  }
  atomicAdd(total, own);
})";

constexpr std::size_t kCount = 1 << 16;

}  // namespace

int main(int argc, char** argv) {
  const cupola::Stream stream{cupola::Device{0}};
  const cupola::Array<unsigned> values{kCount, stream};
  const cupola::Array<unsigned> total{1, stream};
  values.fill(3, stream);
  total.fill(0, stream);

  const cupola::Argument arguments[] = {values, kCount, total};
  const cupola::TuneResult best =
      cupola::tune(cupola::Program{kSource}, "sum<{PER_THREAD}>", {arguments}, stream,
                   {.values = {{"PER_THREAD", {1, 4, 16, 64}}, {"BLOCK", {128, 256}}},
                    .config =
                        [](const cupola::Variant& v) {
                          return cupola::LaunchConfig::cover(kCount / v["PER_THREAD"], v["BLOCK"]);
                        },
                    .reference = [&] { total.fill(3 * kCount, stream); }});
  std::cout << best.table();

  cupola::launch(stream, best.config, best.kernel, values, kCount, total);
  if (argc > 1) best.kernel.code()->save(argv[1]);
  return total.to_vector(stream)[0] == 3 * kCount ? 0 : 1;
}
