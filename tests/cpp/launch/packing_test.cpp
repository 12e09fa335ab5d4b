// Argument checks, which need no driver.

#include <complex>
#include <cstring>

#include "support.hpp"

namespace cupola::test {
namespace {

Signature signature_of(const std::string& parameters, const std::string& linkage = "extern \"C\"") {
  const Program program{
      "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
      "struct Pair { int a; double b; }; typedef int index_t;\n" +
      linkage + " __global__ void k(" + parameters + ") {}"};
  return program.compile({.arch = "sm_90"}, {CodeType::Ptx}).signatures().at(0);
}

template <class T>
T packed(const Signature& signature, Argument argument) {
  const std::vector<std::byte> block = pack_arguments(signature, {{&argument, 1}});
  EXPECT_EQ(block.size(), sizeof(T));
  T value;
  std::memcpy(static_cast<void*>(&value), block.data(), sizeof value);
  return value;
}

TEST(Signatures, AreTheSameWithEitherLinkage) {
  const std::string parameters =
      "const float *__restrict__ x, size_t n, unsigned, __half h, Pair p, index_t i, int a[]";
  EXPECT_EQ(signature_of(parameters).describe(), signature_of(parameters, "").describe());
  EXPECT_EQ(signature_of(parameters, "").describe(),
            "k(float const*, unsigned long, unsigned int, __half, Pair, int, int*)");
}

TEST(Signatures, SeeThroughMacros) {
  const Program program{"extern \"C\" __global__ void k(half* x, half a) { *x = a; }"};
  const auto code = program.compile({.arch = "sm_90", .define_macro = {"half=double"}});
  EXPECT_EQ(code.signatures().at(0).describe(), "k(double*, double)");
}

TEST(Packing, LaysArgumentsOutAsTheKernelDoes) {
  struct Pair {
    int a;
    double b;
  };
  struct Block {
    char c;
    Pair pair;
    short s;
    float f;
  } block{};
  const Pair pair{1, 2.5};
  const Argument arguments[] = {'x', pair, 300, 1.5F};
  const auto bytes = pack_arguments(signature_of("char c, Pair p, short s, float f"), {arguments});
  ASSERT_EQ(bytes.size(), sizeof block);
  std::memcpy(&block, bytes.data(), sizeof block);
  EXPECT_EQ(std::tuple(block.c, block.pair.b, block.s, block.f), std::tuple('x', 2.5, 300, 1.5F));
}

TEST(Packing, TakesAnIntegerOfAnyWidthThatFits) {
  const Signature wide = signature_of("size_t n");
  const Signature narrow = signature_of("short n");
  EXPECT_EQ(packed<std::size_t>(wide, 7), 7U);
  EXPECT_EQ(packed<short>(narrow, -32768L), -32768);
  EXPECT_EQ(packed<short>(narrow, 32767ULL), 32767);
  EXPECT_EQ(packed<long>(signature_of("long n"), static_cast<signed char>(-3)), -3);
  EXPECT_REFUSED(packed<std::size_t>(wide, -1), OverflowError,
                 "k: argument 1 (unsigned long) cannot hold the int32 -1");
  EXPECT_REFUSED(packed<short>(narrow, 32768), OverflowError, "32768");
  EXPECT_REFUSED(packed<short>(narrow, -32769), OverflowError, "-32769");
}

TEST(Packing, ConvertsATypedNumberOnlyIfItsValueSurvives) {
  const Signature single = signature_of("float a");
  EXPECT_EQ(packed<float>(single, 2.5), 2.5F);
  EXPECT_EQ(packed<float>(single, 2), 2.0F);
  EXPECT_REFUSED(packed<float>(single, 0.1), TypeError,
                 "the float64 0.1, whose value would change: convert it to float32");
  EXPECT_REFUSED(packed<float>(single, 1e300), OverflowError, "cannot hold");
  EXPECT_REFUSED(packed<int>(signature_of("int n"), 2.5F), TypeError,
                 "cannot take the float32 2.5");
  EXPECT_REFUSED(packed<void*>(signature_of("int* p"), 2), TypeError, "cannot take the int32 2");
}

TEST(Packing, RoundsUntypedNumbersToEachFloat) {
  const Signature half = signature_of("__half a");
  EXPECT_EQ(packed<float>(signature_of("float a"), Argument::any_integer(-2)), -2.0F);
  EXPECT_EQ(packed<std::uint16_t>(half, Argument::any_float(-1.5)), 0xBE00);
  EXPECT_EQ(packed<std::uint16_t>(half, Argument::any_float(65519)), 0x7BFF);
  EXPECT_EQ(packed<std::uint16_t>(half, Argument::any_float(0x1.8p-24)), 2) << "a tie, to even";
  EXPECT_EQ(packed<std::uint16_t>(signature_of("__nv_bfloat16 a"), Argument::any_float(3)), 0x4040);
  EXPECT_EQ(packed<std::complex<float>>(signature_of("float2 z"), Argument::any_complex(1, -2)),
            std::complex<float>(1, -2));
  EXPECT_REFUSED(packed<std::uint16_t>(half, Argument::any_float(65520)), OverflowError, "65520");
}

TEST(Packing, ChecksWhatAPointerPointsTo) {
  const Signature floats = signature_of("const float* x");
  double number = 0;
  EXPECT_EQ(packed<void*>(floats, nullptr), nullptr);
  EXPECT_EQ(packed<void*>(floats, static_cast<void*>(&number)), &number);
  EXPECT_EQ(packed<void*>(signature_of("unsigned char* x"), &number), &number);
  EXPECT_REFUSED(packed<void*>(floats, &number), TypeError, "of float64");
  EXPECT_REFUSED(packed<void*>(signature_of("size_t n"), &number), TypeError,
                 "(unsigned long) cannot take");
}

TEST(Packing, NamesTheMissingOrExtraArgument) {
  const Signature two = signature_of("int a, size_t n");
  const Argument three[] = {1, 2, 3};
  EXPECT_REFUSED(
      pack_arguments(two, {{three, 1}}), TypeError,
      "k: argument 2 (unsigned long) is missing: the kernel takes 2 arguments, 1 was given");
  EXPECT_REFUSED(pack_arguments(two, {three}), TypeError, "argument 3 is too many");
}

}  // namespace
}  // namespace cupola::test
