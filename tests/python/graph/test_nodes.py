import ctypes
import gc
import sys

import numpy as np
import pytest
from cuda.bindings import driver

import cupola as cc
from cupola import graph as cg
from helpers import ONE, compile_kernel, download, pinned_int, upload


def test_fluent_building_and_join_order_the_work(graph, kernels, value, result):
    first = graph.launch(ONE, kernels["append"], value, 1)
    left, right = (first.launch(ONE, kernels["add"], value, n) for n in (2, 3))
    joined = left.join(right, right)
    joined.launch(ONE, kernels["append"], value, 7)
    assert (joined.pred, first.succ) == ({left, right}, {left, right})
    assert result(graph) == 67
    with pytest.raises(TypeError, match="append: argument 2"):
        first.launch(ONE, kernels["append"], value, 1.5)
    assert len(graph.nodes()) == len(graph.edges()) == 5


def test_cluster_cooperative_and_large_shared_kernels(graph, stream, kernels, value, result):
    clustered = cc.LaunchConfig(grid=3, cluster=2, block=4)
    node = graph.launch(clustered, kernels["add"], value, 1)
    together = compile_kernel("""
        #include <cooperative_groups.h>
        __global__ void k(int* x) {
          atomicAdd(x, 1);
          cooperative_groups::this_grid().sync();
          if (blockIdx.x == 0) *x *= 10;
        }""")
    node.launch(cc.LaunchConfig(grid=2, block=1, is_cooperative=True), together, value)
    total = upload(stream, [0], np.uint64)
    graph.launch(
        cc.LaunchConfig(grid=1, block=64, shmem_size=80000), kernels["shared_sum"], total, 20000
    )
    assert (node.config, result(graph)) == (clustered, 260)
    assert download(stream, total, np.uint64) == [20000 * 20001 // 2]

    node.update(config=cc.LaunchConfig(grid=3, block=1))
    with pytest.raises(cc.CUDAError):
        node.update(config=cc.LaunchConfig(grid=1, cluster=2, block=2048))
    assert result(graph) == (260 + 3 + 2) * 10


def test_memory_nodes(graph, stream, value, result):
    pinned, on_host = pinned_int()
    allocation = graph.allocate(64)
    fill = allocation.memset(allocation.dptr, b"\1\2", 2)
    copy = fill.memcpy(value, allocation.buffer, 4)
    copy.memcpy(pinned, value, 4).deallocate(allocation.dptr)
    assert result(graph) == on_host.value == 0x02010201
    assert (allocation.bytesize, allocation.device_id, allocation.memory_type) == (64, 0, "device")
    assert (fill.dptr, fill.value, fill.element_size, fill.width) == (allocation.dptr, 0x201, 2, 2)
    assert (copy.dst, copy.src, copy.size) == (value.handle, allocation.dptr, 4)


def test_a_pitched_fill(graph, stream):
    cells = upload(stream, [0] * 4)
    graph.memset(cells, np.int32(9), 1, 2, 8)
    graph.instantiate().launch(stream)
    assert download(stream, cells) == [9, 0, 9, 0]


@pytest.mark.parametrize(
    ("build", "error", "text"),
    [
        (lambda g, b: g.allocate(0), cc.CUDAError, "allocate"),
        (lambda g, b: g.allocate(8, memory_type="flash"), ValueError, "memory_type"),
        (lambda g, b: g.deallocate(0), cc.CUDAError, "free"),
        (lambda g, b: g.memset(b, 256, 1), OverflowError, "range"),
        (lambda g, b: g.memset(b, b"abc", 1), ValueError, "1, 2, or 4"),
        (lambda g, b: g.memset(b, 1.0, 1), TypeError, "value"),
        (lambda g, b: g.memset(b, 0, 5), ValueError, "5 bytes of dst"),
        (lambda g, b: g.memcpy(b, b, 4, src_owner=b), ValueError, "src_owner"),
        (lambda g, b: g.if_then(1), TypeError, "GraphCondition"),
        (lambda g, b: g.switch(g.create_condition(), 0), cc.CUDAError, "switch"),
        (
            lambda g, b: g.if_then(cg.GraphDefinition().create_condition()),
            cc.CUDAError,
            "another graph",
        ),
        (
            lambda g, b: g.join(cg.GraphDefinition().empty()),
            ValueError,
            r"node 0 \(empty\) belongs to",
        ),
        (lambda g, b: g.callback(print, user_data=1), ValueError, "user_data"),
    ],
)
def test_a_refused_node_leaves_the_graph_as_it_was(graph, value, build, error, text):
    with pytest.raises(error, match=text):
        build(graph, value)
    assert graph.nodes() == set()


def test_a_child_is_a_copy(graph, kernels, value, result):
    inner, child = cg.GraphDefinition(), cg.GraphDefinition()
    inner.launch(ONE, kernels["append"], value, 1)
    child.embed(inner).launch(ONE, kernels["append"], value, 2)
    node = graph.embed(child)
    child.launch(ONE, kernels["fault"])
    last = next(n for n in node.child_graph.nodes() if isinstance(n, cg.KernelNode))
    last.launch(ONE, kernels["append"], value, 3)
    node.embed(graph)
    assert result(graph) == 123123


def test_a_child_may_not_hold_some_kinds(graph):
    child = cg.GraphDefinition()
    child.empty().allocate(8)
    with pytest.raises(cc.CUDAError, match=r"node 1 \(allocate\).*may hold no allocate"):
        graph.embed(child)


def test_events_join_a_graph_to_streams(graph, device, stream, kernels, value, gate, result):
    before, after = device.create_event(), device.create_event({"timing_enabled": True})
    node = graph.wait(before).launch(ONE, kernels["append"], value, 2).record(after)
    assert (node.event, node.event.is_timing_enabled) == (after, True)
    executable, other = graph.instantiate(), device.create_stream()
    gate.close()
    cc.launch(stream, ONE, kernels["append"], value, 1)
    stream.record(before)
    executable.launch(other)
    gate.open()
    after.sync()
    assert download(stream, value) == [12]


def test_callbacks_run_in_every_launch_and_report_once(graph, stream, monkeypatch):
    seen, errors = [], []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: errors.append(report.exc_type))
    pointer = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
    failing = graph.callback(function := lambda: 1 / 0)
    native = cg.GraphNode.callback(failing, pointer, user_data=5)
    assert (failing.callback, native.callback) == (function, None)
    executable = graph.instantiate()
    for _ in range(3):
        executable.launch(stream)
    stream.sync()
    assert (seen, errors) == ([5] * 3, [ZeroDivisionError] * 3)


@pytest.mark.parametrize(("choice", "expected"), [(0, 35), (1, 126), (2, 127), (3, 12)])
def test_conditionals(graph, kernels, value, result, choice, expected):
    def after_setting(node):
        condition = graph.create_condition()
        return node.launch(ONE, kernels["set_condition"], condition, choice), condition

    one = cg.GraphNode.if_then(*after_setting(graph))
    two = cg.GraphNode.if_else(*after_setting(one))
    many = cg.GraphNode.switch(*after_setting(two), 3)
    for body, digit in zip(
        [one.then, two.then, two.else_, *many.branches], [1, 2, 3, 5, 6, 7], strict=True
    ):
        body.launch(ONE, kernels["append"], value, digit)
    assert result(graph) == expected


@pytest.mark.parametrize(("default", "expected"), [(1, 5), (0, 0)])
def test_a_loop_tests_first(graph, kernels, value, result, default, expected):
    again = graph.create_condition(default)
    graph.while_loop(again).body.launch(ONE, kernels["count_up_to"], value, 5, again)
    assert result(graph) == expected


def test_an_unused_condition_a_reused_one_and_a_callback_in_a_body_are_explained(graph):
    used, unused = graph.create_condition(1), graph.create_condition(1)
    body = graph.if_then(used).then
    with pytest.raises(cc.CUDAError, match=r"serves one node, and node 0 \(if\)"):
        graph.while_loop(used)
    with pytest.raises(cc.CUDAError, match="condition 1 of the graph is unused"):
        graph.instantiate()
    graph.if_then(unused)
    body.callback(print)
    with pytest.raises(cc.CUDAError, match=r"node 2 \(callback\) cannot run.*body may hold only"):
        graph.instantiate()


def test_every_kind_comes_back_as_its_class(graph, device, kernels, value):
    event, conditions = device.create_event(), [graph.create_condition(0) for _ in range(4)]
    made = [
        graph.empty(),
        graph.launch(ONE, kernels["nothing"]),
        allocation := graph.allocate(8),
        allocation.deallocate(allocation.dptr),
        graph.memset(value, 0, 4),
        graph.memcpy(value, value.handle, 4),
        graph.embed(cg.GraphDefinition()),
        graph.record(event),
        graph.wait(event),
        graph.callback(print),
        graph.if_then(conditions[0]),
        graph.if_else(conditions[1]),
        graph.while_loop(conditions[2]),
        graph.switch(conditions[3], 4),
    ]
    assert graph.nodes() == set(made)
    classes = {node.handle: type(node) for node in made}
    assert len(set(classes.values())) == 14
    del made, allocation
    gc.collect()
    again = {type(node): node for node in graph.nodes()}
    assert {node.handle: cls for cls, node in again.items()} == classes
    assert all(node.type == driver.cuGraphNodeGetType(node.handle)[1] for node in again.values())
    assert again[cg.HostCallbackNode].callback is print
    assert again[cg.KernelNode].kernel == kernels["nothing"]
    switch = again[cg.SwitchNode]
    assert (switch.condition, switch.cond_type, len(switch.branches)) == (
        conditions[3],
        "switch",
        4,
    )


def test_a_kind_with_no_class_is_a_plain_node(graph, device, value):
    operation = driver.CUstreamBatchMemOpParams()
    operation.writeValue.operation = driver.CUstreamBatchMemOpType.CU_STREAM_MEM_OP_WRITE_VALUE_32
    operation.writeValue.address = value.handle
    params = driver.CUDA_BATCH_MEM_OP_NODE_PARAMS()
    params.ctx, params.count, params.paramArray = device.context.handle, 1, [operation]
    assert driver.cuGraphAddBatchMemOpNode(graph.handle, None, 0, params)[0] == 0
    (node,) = graph.nodes()
    assert (type(node), node.type) == (cg.GraphNode, 12)
    with pytest.raises(ValueError, match=r"node 0 \(opaque\)"):
        graph.serialize()


def test_the_drivers_own_dot_and_ids(graph, kernels, tmp_path):
    node = graph.launch(ONE, kernels["nothing"])
    graph.debug_dot_print(tmp_path / "g.dot", cg.GraphDebugPrintOptions(verbose=True))
    assert "nothing" in (tmp_path / "g.dot").read_text()
    with pytest.raises(TypeError, match="GraphDebugPrintOptions"):
        graph.debug_dot_print(tmp_path / "g.dot", "verbose")
    if driver.cuDriverGetVersion()[1] < 13010:
        with pytest.raises(RuntimeError, match=r"cuGraphNodeGetLocalId.*13\.1"):
            _ = node.local_id
    else:
        assert node.local_id != node.join().local_id


def test_a_launch_may_name_its_arguments(graph):
    node = graph.launch(kernel=compile_kernel("__global__ void k() {}"), config=ONE)
    assert node.launch(cc.LaunchConfig(grid=3, block=1), kernel=node.kernel).grid == (3, 1, 1)
