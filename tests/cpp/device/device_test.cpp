#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include <cuda.h>

#include "support.hpp"

namespace cupola::test {
namespace {

using Devices = DeviceTest;
using Streams = DeviceTest;
using Events = DeviceTest;

TEST(Uuids, TakeEverySpelling) {
  const Uuid uuid = Uuid::parse("GPU-0123abcd-4567-89ab-cdef-0123456789AB");
  EXPECT_EQ(uuid.str(), "0123abcd-4567-89ab-cdef-0123456789ab");
  EXPECT_EQ(Uuid::parse("0123ABCD456789abcdef0123456789ab"), uuid);
  EXPECT_EQ(Uuid::parse("mig-" + uuid.str()), uuid);
  EXPECT_TRUE(uuid.starts_with("GPU-0123a"));
  EXPECT_FALSE(uuid.starts_with("GPU-"));
  EXPECT_REFUSED(Uuid::parse("0123"), ValueError, "32 hex digits");
}

TEST_F(Devices, DescribeThemselves) {
  const ComputeCapability capability = device.compute_capability();
  EXPECT_EQ(device.arch(), std::to_string(capability.major * 10 + capability.minor));
  EXPECT_EQ(device.properties().warp_size(), 32);
  EXPECT_TRUE(device.properties().unified_addressing());
  EXPECT_LE(device.memory_usage().free, device.memory_usage().total);
  EXPECT_EQ(device.context().device(), device);
  EXPECT_REFUSED(Device{Device::count()}, ValueError, "must be within");
}

TEST_F(Devices, WorkOnAThreadWithNoContextAndLeaveItSo) {
  std::thread{[&] {
    const Stream own{device};
    const Array<int> value{std::vector{1}, own};
    launch(own, kOneThread, kernel("add"), value, 2);
    EXPECT_THAT(value.to_vector(own), ElementsAre(3));
    EXPECT_EQ(Context::current(), std::nullopt);
  }}.join();
}

TEST_F(Devices, ActOnTheReceiversDeviceNotTheCurrentOne) {
  if (Device::count() < 2) GTEST_SKIP() << "needs two devices";
  std::thread{[&] {
    device.set_current();
    const Stream other{Device{1}};
    const Array<int> value{std::vector{1}, other};
    launch(other, kOneThread, kernel("add"), value, 4);
    EXPECT_THAT(value.to_vector(other), ElementsAre(5));
    EXPECT_EQ(value.buffer().device_id(), 1);
    EXPECT_EQ(Device::current(), device);
    EXPECT_REFUSED(other.record(Event{device}), ValueError, "event of device 0");
  }}.join();
}

TEST_F(Devices, AreRefusedInAForkedChildWhichFreesNothing) {
  Array<int> value = zeroed_int();
  stream.sync();
  const pid_t child = fork();
  if (child == 0) {
    try {
      const Array<int> dropped = std::move(value);
      stream.sync();
    } catch (const StateError& error) {
      _exit(std::string_view{error.what()}.find("forked") == std::string_view::npos);
    }
    _exit(2);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Streams, KeepTheirOptions) {
  const Stream urgent{device, {.nonblocking = false, .priority = -1}};
  EXPECT_FALSE(urgent.is_nonblocking());
  EXPECT_EQ(urgent.priority(), -1);
  EXPECT_TRUE(stream.is_nonblocking());
  EXPECT_REFUSED(Stream(device, {.priority = -1000}), ValueError, "out of range");
}

TEST_F(Streams, OrderWorkAfterAnotherStream) {
  const Array<int> value = zeroed_int();
  const Stream later{device};
  const Gate gate{stream};
  launch(stream, kOneThread, kernel("append"), value, 1);
  later.wait(stream);
  launch(later, kOneThread, kernel("append"), value, 2);
  EXPECT_FALSE(later.is_done());
  gate.open();
  EXPECT_THAT(value.to_vector(later), ElementsAre(12));
}

TEST_F(Streams, CloseOneReferenceOnly) {
  Stream copy = stream;
  copy.close();
  copy.close();
  EXPECT_EQ(copy.handle(), nullptr);
  EXPECT_REFUSED(copy.sync(), StateError, "Stream has been closed");
  EXPECT_REFUSED(stream.wait(copy), StateError, "Stream has been closed");
  EXPECT_EQ(value_of(zeroed_int()), 0);
}

TEST_F(Streams, KeepTheOwnerOfABorrowedHandle) {
  auto owner = std::make_shared<Stream>(device);
  const std::weak_ptr<Stream> watched = owner;
  Stream borrowed = Stream::borrow(owner->handle(), owner);
  EXPECT_EQ(borrowed, *owner);
  EXPECT_EQ(borrowed.context(), device.context());
  owner.reset();
  EXPECT_FALSE(watched.expired());
  borrowed.close();
  EXPECT_TRUE(watched.expired());
}

TEST_F(Streams, IncludeTheDefaultOnes) {
  for (const Stream& each :
       {Stream::legacy_default(), Stream::per_thread_default(), Stream::default_for(device)}) {
    const Array<int> value{std::vector{1}, each};
    launch(each, kOneThread, kernel("add"), value, 1);
    EXPECT_THAT(value.to_vector(each), ElementsAre(2));
  }
  EXPECT_EQ(Stream::legacy_default().handle(), CU_STREAM_LEGACY);
}

TEST_F(Events, TimeTheWorkBetweenThem) {
  const Event start = stream.record({.timing_enabled = true});
  start.sync();
  const Gate gate{stream};
  const Event end = stream.record({.timing_enabled = true});
  EXPECT_REFUSED(end - start, StateError, "not completed");
  std::this_thread::sleep_for(20ms);
  gate.open();
  end.sync();
  EXPECT_GE(end - start, 19ms);
  EXPECT_REFUSED(stream.record() - start, StateError, "timing enabled");
  EXPECT_REFUSED(Event(device, {.timing_enabled = true}) - start, StateError, "must be recorded");
}

}  // namespace
}  // namespace cupola::test
