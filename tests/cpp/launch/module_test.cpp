#include <complex>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "support.hpp"

namespace cupola::test {
namespace {

constexpr const char* kOps = R"(
template <class T> __global__ void scale(T* x, T by, size_t n) {
  if (threadIdx.x < n) x[threadIdx.x] = x[threadIdx.x] * by;
}
__global__ void sum(float* out, float2 pair) { *out = pair.x + pair.y; }
)";

struct Modules : DeviceTest {
  const Module ops{kOps, {.cache = nullptr}};
};

TEST_F(Modules, DeduceATemplateFromTheArguments) {
  const Array<float> x{std::vector<float>{1, 2}, stream};
  const Array<short> y{std::vector<short>{1, 2}, stream};
  launch(stream, LaunchConfig::cover(2), ops["scale"], x, 2, x.size());
  launch(stream, LaunchConfig::cover(2), ops.kernel<float>("scale"), x, 2.0F, x.size());
  launch(stream, LaunchConfig::cover(2), ops["scale"], y.data(), 3, y.size());
  launch(stream, cover(std::array<std::size_t, 2>{2, 0}), ops["scale"], y, 3, y.size());
  EXPECT_THAT(x.to_vector(stream), ElementsAre(4, 8));
  EXPECT_THAT(y.to_vector(stream), ElementsAre(3, 6));
}

TEST_F(Modules, KnowCudasOwnTypes) {
  const Array<__half> halves{std::vector<__half>{1.5F}, stream};
  const Kernel scale = ops.kernel<__half>("scale");
  launch(stream, kOneThread, scale, halves, __half{2.0F}, 1);
  EXPECT_REFUSED(launch(stream, kOneThread, scale, halves, __nv_bfloat16{2.0F}, 1), TypeError,
                 "convert it to float16");
  EXPECT_EQ(static_cast<float>(halves.to_vector(stream)[0]), 3);
  EXPECT_REFUSED(launch(stream, kOneThread, scale, Array<__nv_bfloat16>{1, stream}, 1, 1),
                 TypeError, "a buffer of bfloat16");

  const Array<float> out{1, stream};
  launch(stream, kOneThread, ops["sum"], out, float2{1, 2});
  EXPECT_THAT(out.to_vector(stream), ElementsAre(3));
  launch(stream, kOneThread, ops["sum"], out, std::complex<double>{2, 2});
  EXPECT_THAT(out.to_vector(stream), ElementsAre(4));
  EXPECT_REFUSED(launch(stream, kOneThread, ops["sum"], out, int2{1, 2}), TypeError, "of int32");
}

}  // namespace
}  // namespace cupola::test
