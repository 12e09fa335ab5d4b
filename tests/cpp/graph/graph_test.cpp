#include <any>
#include <atomic>

#include <cuda.h>

#include "support.hpp"

namespace cupola::test {
namespace {

class Graphs : public DeviceTest {
 protected:
  int result_of(const Graph& graph, std::initializer_list<Binding> bindings = {}) const {
    graph.launch(stream, bindings);
    return value_of(value);
  }

  /// The same memory as `value`, but its owner shows whether anything still refers to it.
  Buffer watched_view() {
    const auto owner = std::make_shared<int>();
    watched = owner;
    return Buffer::borrow(value.buffer().handle(), sizeof(int), owner);
  }
  bool is_let_go() const {
    return eventually([&] { return run_deferred_releases(), watched.expired(); });
  }

  const Array<int> value = zeroed_int();
  const Kernel add = kernel("add");
  const Kernel append = kernel("append");
  std::weak_ptr<int> watched;
};

TEST_F(Graphs, RunEveryKindOfNode) {
  NEEDS_CUDA(12080, "if-else and switch nodes");
  const GraphDefinition graph{device};
  const GraphDefinition child;
  child.launch(kOneThread, append, value, 2);
  const Event event{device};
  std::atomic<int> calls = 0;

  const GraphNode allocation = graph.allocate(4);
  const GraphNode copied =
      allocation.memset(allocation.buffer(), 1, 1).memcpy(value, allocation.buffer(), 4);
  GraphNode last =
      copied.deallocate(allocation.buffer().handle()).join({graph.empty()}).embed(child);
  last = last.record(event).wait(event).callback([&] { ++calls; });
  (last = last.if_then(graph.create_condition(1))).then().launch(kOneThread, append, value, 3);
  (last = last.if_else(graph.create_condition(0))).otherwise().launch(kOneThread, append, value, 4);
  (last = last.switch_on(graph.create_condition(2), 3))
      .branches()[2]
      .launch(kOneThread, append, value, 0);
  const GraphCondition again = graph.create_condition(1);
  last.while_loop(again).body().launch(kOneThread, kernel("count_up_to"), value, 12345, again);

  EXPECT_EQ(result_of(graph.instantiate()), 12345);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(graph.nodes().size(), 14U);
  EXPECT_EQ(std::get<node::Memcpy>(*copied.params()).size, 4U);
}

TEST_F(Graphs, AreEditedAndExplainACycle) {
  const GraphDefinition graph;
  const GraphNode one = graph.launch(kOneThread, append, value, 1);
  const GraphNode two = one.launch(kOneThread, append, value, 2);
  const GraphEdge backwards[] = {{two, one}};
  const GraphEdge forwards[] = {{one, two}};
  graph.add_edges(backwards);
  EXPECT_REFUSED(graph.instantiate(), Error,
                 "node 0 (kernel append) -> node 1 (kernel append) -> node 0");
  graph.remove_edges(forwards);
  two.update(KernelCall{kOneThread, append, value, 3});
  EXPECT_THAT(one.predecessors(), ElementsAre(two));
  EXPECT_EQ(result_of(graph.instantiate()), 31);
  two.destroy();
  EXPECT_TRUE(graph.edges().empty());
  EXPECT_REFUSED(two.join({}), StateError, "destroyed");
}

TEST_F(Graphs, KeepAClosedBufferAliveUntilTheLastLaunchEnds) {
  GraphDefinition graph;
  graph.launch(kOneThread, add, watched_view(), 1);
  GraphDefinition copy = graph.clone();
  graph.close();
  Graph executable = copy.instantiate({.upload_stream = stream});
  copy.close();
  const Gate gate{stream};
  executable.launch(stream);
  executable.close();
  run_deferred_releases();
  EXPECT_FALSE(watched.expired());
  gate.open();
  EXPECT_EQ(value_of(value), 1);
  EXPECT_TRUE(is_let_go());
}

TEST_F(Graphs, KeepWhatAnUpdateReplacesUntilEarlierLaunchesEnd) {
  const GraphDefinition graph;
  const GraphNode node = graph.launch(kOneThread, add, value, 0);
  const Graph executable = graph.instantiate({.upload_stream = stream});
  executable.update(node, kOneThread, add, watched_view(), 1);
  const Gate gate{stream};
  executable.launch(stream);
  executable.update(node, kOneThread, add, value, 10);
  executable.update(node, kOneThread, add, value, 20);
  run_deferred_releases();
  EXPECT_FALSE(watched.expired());
  gate.open();
  EXPECT_EQ(result_of(executable), 21);
  EXPECT_TRUE(is_let_go());
  executable.set_enabled(node, false);
  EXPECT_EQ(result_of(executable), 21);
}

TEST_F(Graphs, KeepTheTreeThroughAViewAndBuryItWithItsOwner) {
  const GraphDefinition child;
  child.memset(watched_view(), 0, 1);
  const GraphNode owner = GraphDefinition{}.embed(child);
  const GraphDefinition view = owner.child_graph();
  child.nodes()[0].destroy();
  EXPECT_EQ(view.nodes().size(), 1U);
  EXPECT_FALSE(watched.expired());
  owner.destroy();
  EXPECT_TRUE(watched.expired());
  EXPECT_REFUSED(view.empty(), StateError, "no longer valid");
}

TEST_F(Graphs, AreCapturedWithForksAndBodies) {
  const GraphBuilder builder{device};
  builder.begin_building(CaptureMode::Global);
  const std::vector<GraphBuilder> branches = builder.split(2);
  for (const GraphBuilder& branch : branches) launch(branch, kOneThread, add, watched_view(), 1);
  GraphBuilder::join(branches);
  const GraphBuilder body = builder.if_then(builder.create_condition(1));
  launch(body.begin_building(), kOneThread, append, value, 5);
  body.end_building();
  EXPECT_EQ(result_of(builder.end_building().complete()), 25);
  EXPECT_FALSE(watched.expired());
  EXPECT_TRUE(branches[1].is_closed());
}

TEST_F(Graphs, AreSavedLoadedBoundAndProfiled) {
  const TemporaryFolder folder;
  const GraphDefinition graph;
  const Buffer x = graph.input_buffer("x", sizeof(int));
  const ScalarInput digit = graph.input_scalar("digit", DType::Int32);
  graph.launch(kOneThread, append, x, digit).callback([] {}).set_name("tick");
  graph.save(folder / "g.graph");

  std::atomic<int> ticks = 0;
  const GraphDefinition loaded =
      load_graph(folder / "g.graph", {.callbacks = {{"tick", [&] { ++ticks; }}}});
  const Graph executable = loaded.instantiate();
  EXPECT_REFUSED(executable.launch(stream, {{"x", value}, {"digit", 1.5F}}), TypeError,
                 "input 'digit'");
  EXPECT_EQ(result_of(executable, {{"x", value}, {"digit", 1}}), 1);
  EXPECT_EQ(result_of(executable, {{"digit", 2}}), 12);
  EXPECT_EQ(ticks, 2);

  const int zero = 0;
  const Binding bindings[] = {{"x", value}, {"digit", zero}};
  EXPECT_THAT(loaded.profile(stream, {bindings, 1}).table(), HasSubstr("* callback 'tick'"));
  EXPECT_THAT(loaded.to_dot(), HasSubstr("input digit"));
}

TEST_F(Graphs, OfAHundredThousandNodesComeAndGo) {
  const GraphDefinition graph;
  GraphNode last = graph.empty();
  for (int i = 1; i < 100'000; ++i) last = last.add(node::Empty{});
  last.launch(kOneThread, add, value, 1);
  EXPECT_EQ(result_of(graph.instantiate()), 1);
}

TEST_F(Graphs, LeakNothingWhicheverDriverCallFails) {
  NEEDS_SIMULATOR("it makes driver calls fail");
  stream.sync();
  const auto counts = [] {
    return std::array{live("graph"), live("executable"), live("user_object"),
                      live("event"), live("stream"),     live("allocation")};
  };
  const auto before = counts();
  device.set_current();
  unsigned nth = 0;
  for (bool has_fired = true; has_fired;) {
    // Kept to the end, so that it is their making that fails and not their freeing.
    std::vector<std::any> made;
    const auto keep = [&made](auto object) {
      made.emplace_back(object);
      return object;
    };
    DRIVER_FUNCTION(cupolaSimFailCall)("*", ++nth, CUDA_ERROR_UNKNOWN);
    try {
      const GraphDefinition child = keep(GraphDefinition{});
      child.memset(watched_view(), 0, 1);
      const GraphDefinition graph = keep(GraphDefinition{});
      const GraphNode node = graph.embed(child).launch({.cluster = 2}, add, value, 1);
      node.record(keep(Event{device})).callback([] {});
      node.if_then(graph.create_condition(1)).then().memcpy(value, value, 4);
      node.update(KernelCall{kOneThread, add, value, 2});
      const Graph executable = keep(graph.instantiate());
      executable.update(graph);
      executable.update(node, kOneThread, add, keep(value.slice(0, 1)), 3);
      EXPECT_EQ(result_of(executable), 3);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), CUDA_ERROR_UNKNOWN) << error.what();
    }
    has_fired = !DRIVER_FUNCTION(cupolaSimFailurePending)();
    DRIVER_FUNCTION(cupolaSimFailCall)(nullptr, 0, 0);
    made.clear();
    device.sync();
    EXPECT_TRUE(is_let_go()) << "after call " << nth << " failed";
    EXPECT_EQ(counts(), before) << "after call " << nth << " failed";
  }
  EXPECT_GT(nth, 40U);
  DRIVER_FUNCTION(cuCtxSetCurrent)(nullptr);
}

TEST_F(Graphs, APitchedCopyAndAProgrammaticEdgeSurviveAFile) {
  const std::array numbers{1, 2, 3, 4};
  const Buffer image{sizeof numbers, stream};
  image.copy_from(std::as_bytes(std::span{numbers}), stream);
  const Buffer column{8, stream};
  const Memcpy first_column{.dst = column, .src = image, .size = 4, .height = 2, .src_pitch = {8}};
  enqueue(stream, first_column);
  std::array<int, 2> copied{};
  column.copy_to(std::as_writable_bytes(std::span{copied}), stream);
  EXPECT_EQ(copied, (std::array{1, 3}));

  const GraphDefinition graph;
  const GraphNode first = graph.add(first_column).launch({}, kernel("nothing"));
  const GraphNode second =
      first.launch({.programmatic_stream_serialization = true}, kernel("nothing"));
  second.memcpy(graph.input_buffer("x", 4), column.slice(4, 4), 4);
  EXPECT_EQ(graph.edge_kind(first, second), EdgeKind::Programmatic);
  EXPECT_EQ(result_of(deserialize_graph(graph.serialize()).instantiate(), {{"x", value}}), 3);
}

}  // namespace
}  // namespace cupola::test
