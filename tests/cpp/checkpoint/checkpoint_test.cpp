#include <cuda.h>
#include <unistd.h>

#include <cupola/checkpoint.hpp>

#include "support.hpp"

namespace cupola::test {
namespace {

using checkpoint::ParkableMemoryResource;
using checkpoint::State;

using Parking = DeviceTest;

int first_int(const Buffer& buffer, const Stream& stream) {
  int value = 0;
  buffer.slice(0, sizeof value).copy_to(std::as_writable_bytes(std::span{&value, 1}), stream);
  return value;
}

TEST_F(Parking, AnInstantiatedGraphWorksAfterwards) {
  const auto resource = std::make_shared<ParkableMemoryResource>(device);
  const Buffer value = resource->allocate(sizeof(int), stream);
  const Kernel append = kernel("append");
  value.fill(0, stream);

  const Stream recorder = Stream::borrow(stream.handle());
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  launch(recorder, kOneThread, append, value, 7);
  EXPECT_REFUSED(resource->allocate(4, recorder), StateError, "capturing");
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle(), &graph), CUDA_SUCCESS);
  DRIVER_FUNCTION(cuCtxPushCurrent)(device.context().handle());
  ASSERT_EQ(DRIVER_FUNCTION(cuGraphInstantiateWithFlags)(&executable, graph, 0), CUDA_SUCCESS);
  DRIVER_FUNCTION(cuCtxPopCurrent)(nullptr);

  DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle());
  resource->park();
  EXPECT_REFUSED(launch(stream, kOneThread, append, value, 1), StateError, "is parked");
  resource->unpark();
  DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle());
  EXPECT_EQ(first_int(value, stream), 77);
  DRIVER_FUNCTION(cuGraphExecDestroy)(executable);
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
}

TEST_F(Parking, RefusesWhatItDidNotAllocate) {
  const auto resource = std::make_shared<ParkableMemoryResource>(device);
  const std::uintptr_t address = resource->allocate_address(100, stream);
  EXPECT_REFUSED(resource->deallocate(address + 4, 96, stream), ValueError, "no allocation");
  resource->deallocate(address, 100, stream);
  EXPECT_REFUSED(resource->deallocate(address, 100, stream), ValueError, "no allocation");
  EXPECT_REFUSED(resource->allocate(SIZE_MAX, stream), OutOfMemoryError, "cannot allocate");
}

TEST_F(Parking, ServesPyTorchsPairOfFunctions) {
  void* library = dlopen(checkpoint::pytorch_allocator_library().c_str(), RTLD_NOW);
  ASSERT_NE(dlsym(library, "cupola_parkable_allocate"), nullptr);
  const auto resource = checkpoint::pytorch_resource(device);
  for (CUstream handle : {CUstream{}, stream.handle()}) {
    void* address = cupola_parkable_allocate(1000, 0, handle);
    const Buffer view = Buffer::borrow(reinterpret_cast<std::uintptr_t>(address), 1000);
    view.fill(1, stream);
    resource->park();
    EXPECT_REFUSED(cupola_parkable_allocate(4, 0, handle), StateError, "parked");
    resource->unpark();
    EXPECT_EQ(first_int(view, stream), 0x01010101);
    cupola_parkable_free(address, 1000, 0, handle);
    EXPECT_EQ(resource->usage().allocated, 0);
  }
  resource->trim();
}

void lock_with_a_guard() {
  Stream{Device{0}}.sync();
  const checkpoint::Process self{getpid()};
  try {
    const checkpoint::LockGuard guard{self, 10s};
    EXPECT_EQ(self.state(), State::Locked);
    throw std::runtime_error("on the way out");
  } catch (const std::runtime_error&) {
    EXPECT_EQ(self.state(), State::Running);
  }
  {
    const checkpoint::LockGuard guard{self};
    self.checkpoint();
  }
  EXPECT_EQ(self.state(), State::Checkpointed);
  self.restore();
  self.unlock();
}

TEST(LockGuard, UnlocksUnlessTheProcessWasCheckpointed) {
  NEEDS_CUDA(12080, "checkpoints");
  EXPECT_IN_FRESH_PROCESS(lock_with_a_guard);
}

void leave_and_return() {
  const Stream stream{Device{0}};
  const Buffer value = std::make_shared<ParkableMemoryResource>(Device{0})->allocate(4, stream);
  Buffer dropped{4, stream};
  value.fill(2, stream);
  checkpoint::suspend_self();
  EXPECT_EQ(checkpoint::status({getpid()}).at(0).state, State::Checkpointed);
  EXPECT_REFUSED(stream.sync(), StateError, "resume_self");
  dropped.close();
  checkpoint::resume_self();
  EXPECT_EQ(first_int(value, stream), 0x02020202);
}

TEST(SuspendSelf, PutsOffReleasesAndKeepsData) {
  NEEDS_CUDA(12080, "checkpoints");
  EXPECT_IN_FRESH_PROCESS(leave_and_return);
}

TEST(Suspend, ReportsAProcessThatIsNotThere) {
  EXPECT_REFUSED(checkpoint::Process{0}, ValueError, "positive");
  try {
    checkpoint::suspend({INT32_MAX});
    FAIL() << "it did not throw";
  } catch (const checkpoint::JobError& error) {
    EXPECT_EQ(error.targets().at(0).state, State::Exited);
    EXPECT_REFUSED(std::rethrow_exception(error.cause()), ValueError, "there is no process");
  }
}

}  // namespace
}  // namespace cupola::test
