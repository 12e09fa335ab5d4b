import ctypes
import gc

import pytest
from cuda.bindings import driver

import cupola as cc
from cupola import graph as cg
from helpers import ONE, compile_kernel, download, pinned_int, upload


@pytest.fixture
def builder(device):
    return device.create_graph_builder()


def test_captured_nodes_behave_like_built_ones(builder, stream, kernels, value, result):
    scratch, seen = upload(stream, [0]), []
    stream.sync()
    assert builder.begin_building() is builder
    scratch.fill(b"\2\0", stream=builder)
    value.copy_from(scratch, stream=builder)
    cc.launch(builder, ONE, kernels["add"], value, 1)
    cc.host_launch(builder, callback := lambda: seen.append(1))
    scratch.close()
    assert builder.stream.is_nonblocking
    definition = builder.end_building().graph_definition
    builder.close()

    nodes = {type(node): node for node in definition.nodes()}
    assert nodes[cg.HostCallbackNode].callback is callback
    assert nodes[cg.MemcpyNode].pred == {nodes[cg.MemsetNode]}
    nodes[cg.KernelNode].update(args=(value, 5))
    nodes[cg.MemcpyNode].update(size=1)
    assert (result(definition), seen) == (7, [1])


@pytest.mark.cuda(12.5, "finding a kernel's library")
def test_another_librarys_calls_are_read_back(builder, kernels, value, result):
    builder.begin_building()
    function = driver.cuKernelGetFunction(kernels["add"].handle)[1]
    arguments = ((value.handle, 3), (ctypes.c_void_p, ctypes.c_int))
    handle = builder.__cuda_stream__()[1]
    driver.cuMemsetD32Async(value.handle, 10, 1, handle)
    driver.cuLaunchKernel(function, 2, 1, 1, 1, 1, 1, 0, handle, arguments, 0)
    definition = builder.end_building().graph_definition
    nodes = {type(node): node for node in definition.nodes()}
    assert (nodes[cg.KernelNode].kernel, nodes[cg.KernelNode].grid) == (kernels["add"], (2, 1, 1))
    nodes[cg.KernelNode].update(config=ONE)
    nodes[cg.MemsetNode].update(value=20, width=1)
    assert result(definition) == 23
    nodes[cg.MemsetNode].destroy()
    with pytest.raises(ValueError, match=r"kernel add\) was captured from another library"):
        definition.serialize()


def test_split_and_join(builder, kernels, value, result):
    builder.begin_building()
    cc.launch(builder, ONE, kernels["append"], value, 1)
    trunk, *forks = builder.split(3)
    for each in (trunk, *forks):
        cc.launch(each, ONE, kernels["add"], value, 2)
    assert [each.is_join_required for each in (trunk, *forks)] == [False, True, True]
    for refused in (forks[0].end_building, lambda: forks[0].graph_definition):
        with pytest.raises(RuntimeError, match="fork"):
            refused()
    assert cg.GraphBuilder.join(forks[0], trunk, forks[1]) is builder
    assert all(fork.is_closed for fork in forks)
    cc.launch(builder, ONE, kernels["append"], value, 9)
    assert result(builder.end_building().complete()) == 79
    assert len(builder.graph_definition.edges()) == 6


@pytest.mark.cuda(12.8, "if-else and switch nodes")
def test_conditionals_and_children(builder, device, kernels, value, result):
    def capture(into, kernel, *arguments):
        cc.launch(into.begin_building(), ONE, kernels[kernel], value, *arguments)
        return into.end_building()

    builder.begin_building()
    again = builder.create_condition(1)
    capture(builder.while_loop(again), "count_up_to", 3, again)
    capture(builder.if_then(builder.create_condition(1)), "append", 1)
    for digit, body in enumerate(builder.if_else(builder.create_condition(0)), 4):
        capture(body, "append", digit)
    for digit, body in enumerate(builder.switch(builder.create_condition(2), 3), 6):
        body.graph_definition.launch(ONE, kernels["append"], value, digit)
    builder.embed(capture(device.create_graph_builder(), "append", 2))
    assert result(builder.end_building().complete()) == 31582
    classes = {type(node) for node in builder.graph_definition.nodes()}
    assert classes == {cg.WhileNode, cg.IfNode, cg.IfElseNode, cg.SwitchNode, cg.ChildGraphNode}


def test_graph_memory(builder, device, stream, kernels, value, result):
    resource = cc.GraphMemoryResource(device)
    with pytest.raises(RuntimeError, match="non-capturing"):
        resource.allocate(4, stream=stream)
    builder.begin_building()
    with pytest.raises(RuntimeError, match="GraphMemoryResource"):
        device.allocate(4, stream=builder)
    with resource.allocate(4, stream=builder) as temporary:
        temporary.fill(0, stream=builder)
        cc.launch(builder, ONE, kernels["add"], temporary, 6)
        value.copy_from(temporary, stream=builder)
    definition = builder.end_building().graph_definition
    assert {cg.AllocNode, cg.FreeNode} < {type(node) for node in definition.nodes()}
    assert result(definition) == 6
    assert resource.attributes.used_mem_high > 0
    assert len(cg.load(definition.serialize()).nodes()) == 5
    resource.trim()
    resource.attributes.used_mem_high = 0


def test_the_order_of_its_life_is_enforced(builder, graph):
    for early in (builder.end_building, builder.complete, builder.create_condition):
        with pytest.raises(RuntimeError, match="building"):
            early()
    with pytest.raises(RuntimeError, match="not building"):
        cc.host_launch(builder, print)
    with pytest.raises(ValueError, match="mode"):
        builder.begin_building("sideways")
    builder.begin_building()
    with pytest.raises(RuntimeError, match="already building"):
        builder.begin_building()
    with pytest.raises(ValueError, match="not finished"):
        graph.instantiate().update(builder)
    builder.end_building()
    with pytest.raises(RuntimeError, match="resume"):
        builder.begin_building()
    builder.close()
    with pytest.raises(RuntimeError, match="has been closed"):
        builder.complete()


def test_dropping_a_builder_ends_its_capture(stream):
    builder = stream.create_graph_builder().begin_building()
    forks = builder.split(2)
    del builder, forks
    assert not stream.is_capturing


@pytest.mark.parametrize("finish", ["end_building", "close"])
def test_a_failed_capture_raises_once_and_cleans_up(stream, kernels, value, finish):
    builder = stream.create_graph_builder().begin_building()
    cc.launch(builder, ONE, kernels["add"], value, 1)
    with pytest.raises(cc.CUDAError, match="CAPTURE_UNSUPPORTED"):
        stream.sync()
    with pytest.raises(cc.CUDAError, match="CAPTURE_INVALIDATED"):
        getattr(builder, finish)()
    builder.close()
    assert download(stream, value) == [0]


def test_nothing_behind_the_callers_back_spoils_a_global_capture(
    builder, device, stream, value, result
):
    source = "__device__ int state; __global__ void k(int* x) { *x += 1 + state; }"
    used = compile_kernel(source)
    cc.launch(stream, ONE, used, value)
    garbage = [used, upload(stream, [0]), upload(builder.stream, [0]), pinned_int()]
    garbage += [
        device.create_stream(),
        stream.record(),
        cg.GraphDefinition().instantiate(),
        garbage,
    ]
    device.sync()

    builder.begin_building("global")
    del used, garbage
    gc.collect()
    cc.collect()
    cc.DeviceMemoryResource(device)
    never_loaded = compile_kernel(source + " ")
    cc.launch(builder, cc.LaunchConfig(grid=1, block=1, shmem_size=100_000), never_loaded, value)
    builder.input_buffer("x", 4).fill(0, stream=builder)
    assert result(builder.end_building().complete(), x=upload(stream, [0])) == 2


def test_another_librarys_graph_keeps_the_code_and_buffers_that_it_captured(stream, value):
    kernel, source = (
        compile_kernel("__global__ void k(int* a, int* b) { *a = *b; }"),
        upload(stream, [8]),
    )
    driver.cuStreamBeginCapture(stream.handle, driver.CUstreamCaptureMode(0))
    cc.launch(stream, ONE, kernel, value, source)
    _, graph = driver.cuStreamEndCapture(stream.handle)
    del kernel, source
    stream.device.sync()
    _, executable = driver.cuGraphInstantiate(graph, 0)
    driver.cuGraphDestroy(graph)
    assert driver.cuGraphLaunch(executable, stream.handle) == (0,)
    assert download(stream, value) == [8]
    driver.cuGraphExecDestroy(executable)
