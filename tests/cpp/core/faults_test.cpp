// The main workflows, with each of their driver calls failing in turn. `append` shows in its result
// any launch that was lost, repeated or out of order.

#include "faults.hpp"

#include <atomic>

#include <cupola/array_view.hpp>
#include <cupola/checkpoint.hpp>

namespace cupola::test {
namespace {

/// Without that event, what an update replaces is only kept for longer.
const std::set<std::string> kRecordingTheEndOfALaunch{"cuCtxGetCurrent", "cuCtxPushCurrent",
                                                      "cuEventCreate", "cuEventRecord"};

TEST_F(Faults, CompilingAndLaunching) {
  InMemoryProgramCache cache;
  const Program program{R"(__device__ int start = 4;
    __global__ void append(int* value, int digit) { *value = (*value + start) * 10 + digit; })"};
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{Device{0}, {.priority = 0}});
    const ObjectCode code = STEP(program.compile({}, {.cache = &cache}));
    const Kernel append = STEP(code.kernel("append"));
    const auto value = STEP(Array<int>{std::vector{0}, own});
    STEP(launch(own, kOneThread, append, value, 1));

    const auto foreign = ObjectCode::from_bytes(CodeType::Cubin, std::string{code.code()});
    const Kernel twin = STEP(foreign.kernel("append"));
    const Array<int> start{STEP(foreign.global("start"))};
    STEP(start.fill(0, own));
    const Stream borrowed = STEP(Stream::borrow(own.handle()));
    STEP(launch(borrowed, {.shmem_size = 64 << 10}, twin, value, 2));
    EXPECT_THAT(STEP(value.to_vector(own)), ElementsAre(412));
  });
}

TEST_F(Faults, Memory) {
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const auto pool = STEP(std::make_shared<DeviceMemoryResource>(device));
    const auto pinned = std::make_shared<LegacyPinnedMemoryResource>();
    const auto first = STEP(Array<int>{4, own, *pool});
    STEP(first.fill(7, own));
    STEP(first.slice(1, 2).copy_from(std::vector{1, 2}, own));
    const Array<int> second{STEP(first.buffer().copy(own))};
    const auto host = STEP(Array<int>{4, own, *pinned});
    STEP(host.copy_from(second, own));
    STEP(own.sync());
    EXPECT_THAT(std::vector(host.data(), host.data() + 4), ElementsAre(7, 1, 2, 7));
    EXPECT_TRUE(STEP(Buffer::borrow(host.buffer().handle(), 4).is_host_accessible()));
  });
}

TEST_F(Faults, PoolsOfOnesOwn) {
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const auto pool = STEP(std::make_shared<DeviceMemoryResource>(
        device, DeviceMemoryResourceOptions{.ipc_enabled = true}));
    const auto pinned = STEP(std::make_shared<PinnedMemoryResource>(PinnedMemoryResourceOptions{}));
    const auto first = STEP(Array<int>{1, own, *pool});
    const auto host = STEP(Array<int>{1, own, *pinned});
    STEP(first.fill(7, own));
    EXPECT_EQ(STEP(pool->export_buffer(first.buffer())).size, sizeof(int));
    STEP(host.buffer().copy_from(first.buffer(), own, CopyOptions{}));
    STEP(own.sync());
    EXPECT_EQ(*host.data(), 7);
  });
}

TEST_F(Faults, GrowingABuffer) {
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const auto memory = STEP(std::make_shared<VirtualMemoryResource>(device));
    const Buffer small = STEP(memory->allocate(1, own));
    STEP(small.slice(0, 4).fill(1, own));
    const Buffer large = STEP(memory->modify_allocation(small, small.size() + 1));
    EXPECT_EQ(large.handle(), small.handle());
    EXPECT_THAT(STEP(Array<int>{large.slice(0, 4)}.to_vector(own)), ElementsAre(0x01010101));
  });
}

TEST_F(Faults, OtherLibrariesArrays) {
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const Stream theirs = STEP(Stream{device});
    const auto values = STEP(Array<int>{std::vector{1, 2}, theirs});
    const ArrayView view = STEP(ArrayView{values});
    ArrayRef array = view.ref();
    array.producer = theirs.handle();
    STEP(launch(own, kOneThread, kernel("append"), array, 3));

    const auto result = STEP(Array<int>{2, own});
    const ArrayView reversed = view.view({{2}, {-1}, sizeof(int), 1}, view.element());
    STEP(ArrayView{result}.copy_from(reversed, own));
    EXPECT_THAT(STEP(result.to_vector(own)), ElementsAre(2, 13));
  });
}

TEST_F(Faults, Events) {
  fail_each_call([&](Steps& step) {
    const Stream first = STEP(Stream{device});
    const Stream second = STEP(Stream{device});
    const auto value = STEP(Array<int>{std::vector{0}, first});
    const Event start = STEP(first.record({.timing_enabled = true}));
    STEP(launch(first, kOneThread, kernel("append"), value, 1));
    STEP(second.wait(first));
    STEP(launch(second, kOneThread, kernel("append"), value, 2));
    const Event end = STEP(Event{device, {.timing_enabled = true}});
    STEP(second.record(end));
    STEP(end.sync());
    EXPECT_TRUE(STEP(end.is_done()));
    EXPECT_GE(STEP(end - start).count(), 0);
    EXPECT_THAT(STEP(value.to_vector(first)), ElementsAre(12));
  });
}

TEST_F(Faults, Callbacks) {
  const Event lasting{device};
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const auto calls = std::make_shared<std::atomic<int>>();
    STEP(host_launch(own, [calls] { ++*calls; }));
    STEP(own.sync());
    EXPECT_EQ(*calls, 1);
    EXPECT_EQ(calls.use_count(), 1);
    STEP(own.completion().get());
    STEP(own.record().completion().get());
    // Once the watching thread has come to this one, it has dropped those before.
    STEP(lasting.completion().get());
  });
}

TEST_F(Faults, BuildingAndLaunchingAGraph) {
  fail_each_call(
      [&](Steps& step) {
        const Stream own = STEP(Stream{device});
        const auto value = STEP(Array<int>{1, own});
        const auto copy = STEP(Array<int>{1, own});
        const auto calls = std::make_shared<std::atomic<int>>();
        const GraphDefinition child = STEP(GraphDefinition{});
        STEP(child.launch(kOneThread, kernel("append"), value, 2));

        const GraphDefinition graph = STEP(GraphDefinition{device});
        GraphNode last = STEP(graph.memset(value, 0, 1));
        last = STEP(last.launch({.priority = 0}, kernel("append"), value, 1));
        last = STEP(last.embed(STEP(child.clone())));
        const GraphCondition again = STEP(graph.create_condition(1));
        last = STEP(last.while_loop(again));
        STEP(last.body().launch(kOneThread, kernel("count_up_to"), value, 15, again));
        last = STEP(last.callback([calls] { ++*calls; }));
        const GraphNode extra = STEP(last.launch(kOneThread, kernel("append"), value, 9));
        STEP(extra.destroy());
        const GraphNode end = STEP(graph.memcpy(copy, value, sizeof(int)));
        STEP(graph.add_edges(std::vector<GraphEdge>{{last, end}}));
        EXPECT_EQ(STEP(graph.nodes()).size(), 6);

        const Graph executable = STEP(graph.instantiate());
        STEP(executable.launch(STEP(Stream::borrow(own.handle()))));
        EXPECT_THAT(STEP(copy.to_vector(own)), ElementsAre(15));
        EXPECT_EQ(*calls, 1);
      },
      kRecordingTheEndOfALaunch);
}

TEST_F(Faults, UpdatingAGraph) {
  fail_each_call(
      [&](Steps& step) {
        const Stream own = STEP(Stream{device});
        const Kernel append = kernel("append");
        const auto zero = [&] { return STEP(Array<int>{std::vector{0}, own}); };
        const auto value = zero();
        const auto child_that_appends = [&](int digit) {
          GraphDefinition child = STEP(GraphDefinition{device});
          STEP(child.launch(kOneThread, append, value, digit));
          return child;
        };
        const GraphDefinition graph = STEP(GraphDefinition{device});
        const GraphNode first = STEP(graph.launch(kOneThread, append, zero(), 9));
        const GraphNode second = STEP(first.embed(child_that_appends(1)));
        const Graph executable = STEP(graph.instantiate());
        STEP(executable.launch(own));

        STEP(executable.update(first, kOneThread, append, value, 9));
        STEP(executable.update(first, kOneThread, append, value, 2));
        STEP(executable.update(second, child_that_appends(3)));
        STEP(executable.launch(own));

        STEP(graph.handle());
        STEP(first.update(KernelCall{kOneThread, append, value, 4}));
        STEP(second.update(child_that_appends(5)));
        STEP(executable.update(graph));
        STEP(executable.launch(own));
        EXPECT_THAT(STEP(value.to_vector(own)), ElementsAre(12345));
      },
      kRecordingTheEndOfALaunch);
}

TEST_F(Faults, CapturingAGraph) {
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const auto value = STEP(Array<int>{1, own});
    const auto copy = STEP(Array<int>{1, own});
    // What has been captured cannot be taken back, so a capture is begun again as a whole.
    const GraphBuilder builder = step([&] {
      GraphBuilder capture{device};
      capture.begin_building();
      value.fill(0, capture);
      launch(capture, kOneThread, kernel("append"), value, 1);
      const std::vector<GraphBuilder> forks = STEP(capture.split(2));
      launch(forks[1], kOneThread, kernel("append"), value, 2);
      STEP(GraphBuilder::join(forks));
      const GraphBuilder body = capture.if_then(capture.create_condition(1));
      launch(body.begin_building(), kOneThread, kernel("append"), value, 3);
      STEP(body.end_building());
      copy.copy_from(value, capture);
      return capture;
    });
    STEP(builder.end_building());
    const Graph executable = STEP(builder.complete());
    STEP(executable.launch(own));
    EXPECT_THAT(STEP(copy.to_vector(own)), ElementsAre(123));
  });
}

TEST_F(Faults, SavingAndLoadingAGraph) {
  const TemporaryFolder folder;
  fail_each_call([&](Steps& step) {
    const Stream own = STEP(Stream{device});
    const GraphDefinition graph = STEP(GraphDefinition{device});
    const auto start = STEP(Array<int>{std::vector{4}, own});
    const Buffer out = STEP(graph.input_buffer("out", sizeof(int)));
    const ScalarInput digit = STEP(graph.input_scalar("digit", DType::Int32));
    const GraphNode copy = STEP(graph.memcpy(out, start, sizeof(int)));
    STEP(copy.launch(kOneThread, kernel("append"), out, digit));
    STEP(graph.save(folder / "graph", {.contents = true}));

    const GraphDefinition loaded = STEP(load_graph(folder / "graph"));
    const Graph executable = STEP(loaded.instantiate());
    const auto value = STEP(Array<int>{1, own});
    STEP(executable.launch(own, {{"out", value}, {"digit", 2}}));
    EXPECT_THAT(STEP(value.to_vector(own)), ElementsAre(42));
  });
}

TEST_F(Faults, Parking) {
  fail_each_call(
      [&](Steps& step) {
        const Stream own = STEP(Stream{device});
        const Stream other = STEP(Stream{device});
        const auto resource = STEP(std::make_shared<checkpoint::ParkableMemoryResource>(device));
        const auto value = STEP(Array<int>{1, own, *resource});
        STEP(value.fill(4, own));
        STEP(resource->allocate(256, other));
        STEP(resource->allocate(256, own));
        STEP(resource->allocate(9 << 20, own));
        STEP(resource->park());
        STEP(resource->unpark());
        STEP(launch(own, kOneThread, kernel("append"), value, 2));
        STEP(resource->trim());
        EXPECT_THAT(STEP(value.to_vector(own)), ElementsAre(42));
      },
      // An event that cannot be asked is waited for.
      {"cuEventQuery"});
}

}  // namespace
}  // namespace cupola::test
