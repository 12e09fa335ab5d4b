#include <atomic>
#include <future>

#include <cuda.h>

#include "support.hpp"

namespace cupola::test {
namespace {

using Waits = DeviceTest;

/// The least that a coroutine can return.
struct Task {
  struct promise_type {
    Task get_return_object() { return {result.get_future()}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(int value) { result.set_value(value); }
    void unhandled_exception() { result.set_exception(std::current_exception()); }

    std::promise<int> result;
  };

  std::future<int> result;
};

Task add_twice(Stream stream, Array<int> value) {
  for (int round = 0; round < 2; ++round) {
    launch(stream, kOneThread, kernel("add"), value, 1);
    co_await stream.completion();
  }
  co_return *value.data();
}

TEST_F(Waits, TimeOutAndCanBeRepeated) {
  const Gate gate{stream};
  const Completion completion = stream.completion();
  EXPECT_THROW(stream.sync(5ms), TimeoutError);
  EXPECT_THROW(stream.record().sync(0ms), TimeoutError);
  EXPECT_FALSE(completion.wait_for(5ms));
  gate.open();
  stream.sync(20s);
  completion.get();
  EXPECT_TRUE(completion.is_ready());
}

TEST_F(Waits, CanBeAwaited) {
  const Array<int> value = pinned_ints(1);
  const Gate gate{stream};
  Task task = add_twice(stream, value);
  EXPECT_EQ(task.result.wait_for(5ms), std::future_status::timeout);
  gate.open();
  EXPECT_EQ(task.result.get(), 2);
}

TEST_F(Waits, NotifyInOrderWithoutHoldingUpTheStream) {
  const Array<int> value = zeroed_int();
  std::promise<void> stream_has_moved_on;
  std::promise<void> finished;
  std::vector<int> order;
  stream.notify([&](const std::exception_ptr& failure) {
    EXPECT_EQ(failure, nullptr);
    stream_has_moved_on.get_future().wait();
    order.push_back(value_of(value));  // This calls CUDA.
  });
  for (int i = 2; i < 5; ++i)
    stream.notify([&, i](const std::exception_ptr&) { order.push_back(i); });
  stream.notify([&](const std::exception_ptr&) { finished.set_value(); });

  launch(stream, kOneThread, kernel("add"), value, 1);
  stream.completion().get();
  stream_has_moved_on.set_value();
  finished.get_future().wait();
  EXPECT_THAT(order, ElementsAre(1, 2, 3, 4));
}

TEST_F(Waits, AreToldOfAFault) {
  const auto fault = [&] {
    const auto* gate = new Gate{stream};  // Nothing can be freed after the fault.
    launch(stream, kOneThread, kernel("fault"));
    std::atomic<int> told = 0;
    const auto count_failure = [&](const std::exception_ptr& failure) {
      told += failure != nullptr;
    };
    stream.notify(count_failure);
    const Completion completion = stream.completion();
    gate->open();
    EXPECT_REFUSED(completion.get(), Error, "CUDA_ERROR_LAUNCH_FAILED");
    stream.notify(count_failure);
    EXPECT_TRUE(eventually([&] { return told == 2; }));
  };
  EXPECT_IN_FRESH_PROCESS(fault);
}

TEST_F(Waits, DoNotSpoilACaptureInGlobalMode) {
  const Stream captured{device};
  const Gate gate{stream};
  const Completion completion = stream.completion();
  DRIVER_FUNCTION(cuStreamBeginCapture)(captured.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_REFUSED(captured.completion(), StateError, "capturing");
  gate.open();
  completion.get();
  CUgraph graph = nullptr;
  EXPECT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(captured.handle(), &graph), CUDA_SUCCESS);
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
}

}  // namespace
}  // namespace cupola::test
