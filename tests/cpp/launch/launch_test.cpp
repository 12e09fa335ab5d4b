#include <numeric>

#include <cuda.h>

#include "support.hpp"

namespace cupola::test {
namespace {

using Launches = DeviceTest;

TEST_F(Launches, ComputeSaxpy) {
  std::vector<float> host(1000);
  std::iota(host.begin(), host.end(), 0.0F);
  const Array<float> x{host, stream};
  launch(stream, LaunchConfig::cover(x.size()), kernel("saxpy"), 2.0F, x, x, x, x.size());
  for (float& value : host) value *= 3;
  EXPECT_EQ(x.to_vector(stream), host);
}

TEST_F(Launches, RefuseBadArgumentsBeforeTheDriverIsCalled) {
  const Array<int> value = zeroed_int();
  Buffer closed = value.buffer();
  closed.close();
  EXPECT_REFUSED(launch(stream, kOneThread, kernel("add"), value), TypeError, "add: argument 2");
  EXPECT_REFUSED(launch(stream, kOneThread, kernel("add"), Array<float>{value.buffer()}, 1),
                 TypeError, "(int*) cannot take a buffer of float32");
  EXPECT_REFUSED(launch(stream, kOneThread, kernel("add"), closed, 1), StateError,
                 "has been closed");
  EXPECT_EQ(value_of(value), 0);
}

TEST_F(Launches, OptInToSharedMemoryCountingTheStaticToo) {
  // 44 KiB is under the default limit alone, and over it with the kernel's own 8.
  for (const std::uint32_t count : {11U * 1024, 40U * 1024}) {
    const Array<std::uint64_t> sum{std::vector<std::uint64_t>{0}, stream};
    launch(stream, {.block = 256, .shmem_size = 4 * count}, kernel("shared_sum"), sum, count);
    EXPECT_THAT(sum.to_vector(stream), ElementsAre(std::uint64_t{count} * (count + 1) / 2));
  }
  const std::uint32_t most = device.properties().max_shared_memory_per_block_optin();
  EXPECT_REFUSED(launch(stream, {.shmem_size = most}, kernel("shared_sum"), nullptr, 0), ValueError,
                 "8192 of static shared memory");
}

TEST_F(Launches, CountClustersInTheGrid) {
  const Array<int> threads = zeroed_int();
  launch(stream, {.grid = 3, .cluster = 2, .block = 4}, kernel("add"), threads, 1);
  EXPECT_EQ(value_of(threads), 24);
}

TEST_F(Launches, NameTheLimitThatAShapeBreaks) {
  EXPECT_REFUSED(launch(stream, {.block = 2048}, kernel("nothing")), Error,
                 "1024 threads, not 2048");
  EXPECT_REFUSED(launch(stream, {.grid = 1 << 20, .is_cooperative = true}, kernel("nothing")),
                 ValueError, "exceeds the limit");
  EXPECT_EQ(LaunchConfig::cover(257).grid, Dim3{2});
  EXPECT_EQ(LaunchConfig::cover(0).grid, Dim3{1});
}

TEST_F(Launches, ReportAFaultWithTheDriversCode) {
  const auto fault = [&] {
    launch(stream, kOneThread, kernel("fault"));
    try {
      stream.sync();
      ADD_FAILURE() << "the fault went unnoticed";
    } catch (const Error& error) {
      EXPECT_EQ(std::tuple(error.domain(), error.code(), error.call()),
                std::tuple(ErrorDomain::Driver, CUDA_ERROR_LAUNCH_FAILED, "cuStreamSynchronize"));
    }
  };
  EXPECT_IN_FRESH_PROCESS(fault);
}

TEST_F(Launches, LeakNothingWhicheverDriverCallFails) {
  NEEDS_SIMULATOR("it makes driver calls fail");
  const std::string bytes = kernel("add").code()->serialize();
  const auto counts = [] {
    return std::array{live("allocation"), live("stream"), live("event"), live("library")};
  };
  const auto before = counts();
  unsigned nth = 0;
  for (bool has_fired = true; has_fired;) {
    // Declared outside, so that it is their making that fails and not their freeing.
    std::optional<Stream> own;
    std::optional<Array<int>> value;
    std::optional<Event> done;
    std::optional<Kernel> add;
    bool has_thrown = false;
    device.set_current();
    DRIVER_FUNCTION(cupolaSimFailCall)("*", ++nth, CUDA_ERROR_UNKNOWN);
    try {
      value.emplace(1, own.emplace(device));
      value->fill(1, *own);
      launch(*own, kOneThread, add.emplace(ObjectCode::deserialize(bytes).kernel("add")), *value,
             2);
      done.emplace(device);
      EXPECT_THAT(value->to_vector(*own), ElementsAre(3));
    } catch (const Error& error) {
      has_thrown = true;
      EXPECT_EQ(error.code(), CUDA_ERROR_UNKNOWN) << error.what();
    }
    has_fired = !DRIVER_FUNCTION(cupolaSimFailurePending)();
    DRIVER_FUNCTION(cupolaSimFailCall)(nullptr, 0, 0);
    EXPECT_EQ(has_thrown + take_warnings().size(), has_fired);
    own = std::nullopt, value = std::nullopt, done = std::nullopt, add = std::nullopt;
    device.sync();
    EXPECT_EQ(counts(), before) << "after call " << nth << " failed";
  }
  EXPECT_GT(nth, 10U);
  DRIVER_FUNCTION(cuCtxSetCurrent)(nullptr);
}

}  // namespace
}  // namespace cupola::test
