#include <atomic>
#include <cstring>
#include <future>
#include <random>
#include <thread>

#include <cuda.h>

#include "support.hpp"

namespace cupola::test {
namespace {

using Callbacks = DeviceTest;

/// Tells on which thread it was destroyed.
std::shared_ptr<void> tracer(std::atomic<std::thread::id>& destroyed_on) {
  return {nullptr, [&](void*) { destroyed_on = std::this_thread::get_id(); }};
}

TEST_F(Callbacks, RunOnceBetweenEarlierAndLaterWork) {
  const Array<int> value = pinned_ints(1);
  const Gate gate{stream};
  launch(stream, kOneThread, kernel("append"), value, 1);
  host_launch(stream, [&, digit = std::make_unique<int>(2)] {
    *value.data() = *value.data() * 10 + *digit;
  });
  launch(stream, kOneThread, kernel("append"), value, 3);
  EXPECT_EQ(*value.data(), 0) << "enqueueing does not wait";
  gate.open();
  stream.sync();
  EXPECT_EQ(*value.data(), 123);
}

TEST_F(Callbacks, GetTheirAddressUnchangedOrAPrivateCopy) {
  static std::vector<std::uintptr_t> seen;
  seen.clear();
  const auto note_address = [](void* data) {
    seen.push_back(reinterpret_cast<std::uintptr_t>(data));
  };
  const auto note_contents = [](void* data) { seen.push_back(*static_cast<int*>(data)); };
  int number = 7;
  const Gate gate{stream};
  host_launch(stream, note_address, reinterpret_cast<void*>(0xFEDCBA9876543210));
  host_launch(stream, HostFunction{note_address, std::span<const std::byte>{}});
  host_launch(stream, HostFunction{note_contents, std::as_bytes(std::span{&number, 1})});
  number = 8;
  gate.open();
  stream.sync();
  EXPECT_THAT(seen, ElementsAre(0xFEDCBA9876543210, 0, 7));
}

TEST_F(Callbacks, OfOneWordCarryTheirOwnCopyAndKeepTheRules) {
  static std::vector<int> seen;
  seen.clear();
  const auto note = [](short value) { return [value]() mutable { seen.push_back(++value); }; };
  const auto use_cuda = [this] { EXPECT_REFUSED(stream.sync(), StateError, "inside a host"); };
  static_assert(WordCallback::kHolds<decltype(note(0))> &&
                WordCallback::kHolds<decltype(use_cuda)>);
  const Gate gate{stream};
  host_launch(stream, note(-300));
  host_launch(stream, note(7));
  host_launch(stream, use_cuda);
  EXPECT_THAT(seen, ElementsAre());
  gate.open();
  stream.sync();
  EXPECT_THAT(seen, ElementsAre(-299, 8));
}

TEST_F(Callbacks, ThrowToTheSinkOnceAndLaterWorkRuns) {
  const Array<int> value = zeroed_int();
  host_launch(stream, [] { throw std::domain_error("no such thing"); });
  launch(stream, kOneThread, kernel("add"), value, 1);
  EXPECT_EQ(value_of(value), 1);
  const auto warnings = take_warnings();
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_REFUSED(std::rethrow_exception(warnings[0].exception), std::domain_error, "no such thing");
}

TEST_F(Callbacks, AreDestroyedAfterRunningAndNotOnTheDriversThread) {
  std::atomic<std::thread::id> destroyed_on;
  std::thread::id ran_on;
  host_launch(stream, [&, held = tracer(destroyed_on)] { ran_on = std::this_thread::get_id(); });
  stream.sync();
  EXPECT_NE(ran_on, std::this_thread::get_id());
  EXPECT_EQ(destroyed_on.load(), std::this_thread::get_id());
}

TEST_F(Callbacks, AreSkippedAndDestroyedAfterAFault) {
  const auto fault = [&] {
    std::atomic<std::thread::id> destroyed_on;
    bool has_run = false;
    const auto* gate = new Gate{stream};  // Nothing can be freed after the fault.
    launch(stream, kOneThread, kernel("fault"));
    host_launch(stream, [&, held = tracer(destroyed_on)] { has_run = true; });
    gate->open();
    EXPECT_THROW(stream.sync(), Error);
    EXPECT_TRUE(eventually([&] { return collect(), destroyed_on == std::this_thread::get_id(); }));
    EXPECT_FALSE(has_run);
  };
  EXPECT_IN_FRESH_PROCESS(fault);
}

TEST_F(Callbacks, MayNotCallCudaAndDropObjectsLater) {
  std::atomic<std::thread::id> destroyed_on;
  Buffer dropped = Buffer::borrow(0, 0, tracer(destroyed_on));
  host_launch(stream, [&] {
    EXPECT_REFUSED(stream.sync(), StateError, "inside a host callback");
    EXPECT_REFUSED(Buffer(4, stream), StateError, "inside a host callback");
    EXPECT_REFUSED(launch(stream, kOneThread, kernel("nothing")), StateError,
                   "inside a host callback");
    dropped.close();
  });
  stream.sync();
  EXPECT_EQ(destroyed_on.load(), std::this_thread::get_id());
}

TEST_F(Callbacks, OnTwoDevicesStayApart) {
  if (Device::count() < 2) GTEST_SKIP() << "needs two devices";
  const Stream other{Device{1}};
  std::atomic<int> here = 0;
  std::atomic<int> there = 0;
  const Gate gate{stream};
  host_launch(stream, [&] { here += 1; });
  host_launch(other, [&] { there += 2; });
  other.sync();
  EXPECT_EQ(std::pair(here.load(), there.load()), std::pair(0, 2));
  gate.open();
  stream.sync();
  EXPECT_EQ(std::pair(here.load(), there.load()), std::pair(1, 2));
}

TEST_F(Callbacks, BecomeNodesOfAnotherLibrarysCapture) {
  const auto calls = std::make_shared<int>();
  DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  host_launch(stream, [calls] { ++*calls; });
  CUgraph graph = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle(), &graph), CUDA_SUCCESS);
  const Graph executable = GraphDefinition::borrow(graph).instantiate();
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
  executable.launch(stream);
  executable.launch(stream);
  stream.sync();
  EXPECT_EQ(*calls, 2);
}

TEST_F(Callbacks, CopyHostMemory) {
  const Array<int> source = pinned_ints(1);
  int destination = 0;
  const auto target = std::as_bytes(std::span{&destination, 1});
  const HostCopyArgs copy = pack_host_copy_args(target, source.buffer(), sizeof(int));
  launch(stream, kOneThread, kernel("add"), source, 9);
  host_launch(stream, HostFunction{host_copy, std::as_bytes(std::span{&copy, 1})});
  stream.sync();
  EXPECT_EQ(destination, 9);

  EXPECT_REFUSED(pack_host_copy_args(target, source.buffer(), 5), ValueError, "size of dst");
  EXPECT_REFUSED(pack_host_copy_args(target, zeroed_int().buffer(), 4), ValueError,
                 "not host-accessible");
  EXPECT_REFUSED(pack_host_copy_args(100, 103, 4), ValueError, "overlap");
  EXPECT_REFUSED(pack_host_copy_args(100, 0, 4), ValueError, "null");
  EXPECT_EQ(pack_host_copy_args(100, 104, 4).nbytes, 4U);
  EXPECT_REFUSED(host_launch(stream, host_copy, nullptr), ValueError, "HOST_COPY_FN");
  EXPECT_REFUSED(HostFunction(host_copy, target), ValueError, "24 bytes");
}

TEST_F(Callbacks, PendingAtExitDoNotHoldItUp) {
  const auto leave_pending = [&] {
    for (int i = 0; i < 200; ++i) {
      host_launch(stream, [buffer = Buffer{4, stream}] { std::this_thread::sleep_for(1ms); });
      stream.notify([](const std::exception_ptr&) {});
    }
  };
  EXPECT_IN_FRESH_PROCESS(leave_pending);
}

TEST_F(Callbacks, DoNotDeadlockWithOtherThreadsAtWork) {
  constexpr int kThreads = 6;
  constexpr int kSteps = 400;
  const Array<int> total = zeroed_int();
  const Kernel add = kernel("add");
  stream.sync();
  std::atomic<int> launched = 0;
  std::atomic<int> outstanding = 0;

  const auto work = [&](unsigned seed) {
    std::mt19937 random{seed};
    const Stream own{device};
    for (int step = 0; step < kSteps; ++step) {
      const Stream& on = random() % 4 == 0 ? stream : own;
      switch (random() % 7) {
        case 0: launch(on, kOneThread, add, total, 1), ++launched; break;
        case 1:
          ++outstanding;
          host_launch(on, [&, buffer = Buffer{64, on}, event = on.record()]() mutable {
            buffer.close();
            --outstanding;
          });
          break;
        case 2:
          ++outstanding;
          on.notify(
              [&, on](const std::exception_ptr&) { Buffer{8, on}.fill(0, on), --outstanding; });
          break;
        case 3: on.completion().get(); break;
        case 4: Buffer{256, on}.fill(1, on); break;
        case 5: on.sync(); break;
        default: collect();
      }
    }
    own.sync();
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) threads.emplace_back(work, seed);
  threads.clear();
  EXPECT_EQ(value_of(total), launched);
  EXPECT_TRUE(eventually([&] { return outstanding == 0; }));
}

}  // namespace
}  // namespace cupola::test
