#include <numeric>
#include <thread>

#include <cuda.h>

#include "support.hpp"

namespace cupola::test {
namespace {

using Buffers = DeviceTest;

TEST_F(Buffers, FillWithPatternsOfEachWidth) {
  const Array<std::uint32_t> words{2, stream};
  words.buffer().fill(0xAB, stream);
  EXPECT_THAT(words.to_vector(stream), ElementsAre(0xABABABAB, 0xABABABAB));
  Array<std::uint16_t>{words.buffer()}.fill(0x1234, stream);
  words.slice(1, 1).fill(7, stream);
  EXPECT_THAT(words.to_vector(stream), ElementsAre(0x12341234, 7));
  EXPECT_REFUSED(words.buffer().fill(std::vector<std::byte>(3), stream), ValueError, "1, 2, or 4");
  EXPECT_REFUSED(words.buffer().slice(0, 6).fill(std::vector<std::byte>(4), stream), ValueError,
                 "divisible by 4");
}

TEST_F(Buffers, CopyBetweenDeviceAndPinnedMemory) {
  const Array<int> pinned = pinned_ints(3);
  std::iota(pinned.host_span().begin(), pinned.host_span().end(), 5);
  const Array<int> on_device{3, stream};
  on_device.copy_from(pinned, stream);
  EXPECT_THAT(Array<int>{on_device.buffer().copy(stream)}.to_vector(stream), ElementsAre(5, 6, 7));
  EXPECT_REFUSED(on_device.copy_from(pinned.slice(0, 2), stream), ValueError, "sizes mismatch");
  EXPECT_REFUSED(on_device.host_span(), ValueError, "not host-accessible");
  EXPECT_REFUSED(on_device.slice(2, 2), ValueError, "do not lie within");
}

TEST_F(Buffers, MayBeEmpty) {
  const Array<int> none{0, stream};
  none.fill(1, stream);
  EXPECT_TRUE(none.to_vector(stream).empty());
}

TEST_F(Buffers, AskTheDriverAboutBorrowedMemory) {
  const Buffer on_device{8, stream};
  const Array<int> pinned = pinned_ints(1);
  const int pageable = 0;
  const auto facts = [](std::uintptr_t address) {
    const Buffer borrowed = Buffer::borrow(address, 4);
    return std::tuple{borrowed.is_device_accessible(), borrowed.is_host_accessible(),
                      borrowed.device_id()};
  };
  EXPECT_EQ(facts(on_device.handle()), std::tuple(true, false, 0));
  EXPECT_EQ(facts(pinned.buffer().handle()), std::tuple(true, true, -1));
  EXPECT_EQ(facts(reinterpret_cast<std::uintptr_t>(&pageable)), std::tuple(false, true, -1));
}

TEST_F(Buffers, SayWhenTheDeviceIsFull) {
  EXPECT_REFUSED(Buffer(2 * device.memory_usage().total, stream), OutOfMemoryError, "MiB free");
  EXPECT_EQ(value_of(zeroed_int()), 0);
}

/// Counts what passes through it to the device's pool.
struct CountingResource : DeviceMemoryResource {
  using DeviceMemoryResource::DeviceMemoryResource;

  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override {
    DeviceMemoryResource::deallocate(address, size, stream);
    freed += size;
    if (fails) throw std::runtime_error("out of order");
  }

  std::size_t freed = 0;
  bool fails = false;
};

TEST_F(Buffers, AreFreedByTheLastReferenceOnAnyThread) {
  const auto resource = std::make_shared<CountingResource>(device);
  Buffer buffer = resource->allocate(64, stream);
  Buffer part = buffer.slice(8, 8);
  buffer.close();
  EXPECT_EQ(resource->freed, 0U);
  std::thread{[&] { part.close(); }}.join();
  EXPECT_EQ(resource->freed, 64U);
}

TEST_F(Buffers, ReportAFailedFreeToTheSink) {
  const auto resource = std::make_shared<CountingResource>(device);
  resource->fails = true;
  resource->allocate(64, stream);
  const auto warnings = take_warnings();
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_THAT(warnings[0].message, AllOf(HasSubstr("64 bytes"), HasSubstr("out of order")));
}

TEST_F(Buffers, InALongChainOfOwnersAreFreedWithoutRecursion) {
  const auto resource = std::make_shared<CountingResource>(device);
  Buffer last = resource->allocate(4, stream);
  for (int i = 0; i < 200'000; ++i) {
    last = Buffer::borrow(last.handle(), 4, std::make_shared<Buffer>(last));
  }
  last.close();
  EXPECT_EQ(resource->freed, 4U);
}

TEST_F(Buffers, DroppedDuringAForeignCaptureDoNotSpoilIt) {
  const auto resource = std::make_shared<CountingResource>(device);
  const Stream other{device};
  Buffer on_captured = resource->allocate(1, stream);
  Buffer on_other = resource->allocate(2, other);
  Buffer pinned = Array<int>{1, other, *std::make_shared<LegacyPinnedMemoryResource>()}.buffer();
  Buffer used = resource->allocate(4, stream);

  ASSERT_EQ(DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL),
            0);
  used.fill(1, stream);
  for (Buffer* buffer : {&on_captured, &on_other, &pinned, &used}) buffer->close();
  EXPECT_REFUSED(resource->allocate(8, stream), StateError, "capturing");
  EXPECT_EQ(resource->freed, 2U);
  CUgraph graph = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle(), &graph), CUDA_SUCCESS);

  stream.sync();
  EXPECT_EQ(resource->freed, 3U) << "the graph keeps the buffer that it fills";
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
  EXPECT_TRUE(eventually([&] { return collect(), resource->freed == 7; }));
}

}  // namespace
}  // namespace cupola::test
