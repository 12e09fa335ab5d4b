"""Graphs that threads share, that other libraries' arrays feed, and that their owners drop."""

import gc
import threading
import weakref

import numpy as np
import pytest
from cuda.bindings import driver

import cupola as cc
from cupola import checkpoint
from cupola.graph import GraphDefinition
from helpers import ONE, compile_kernel, download, eventually, upload
from producers import PRODUCERS

SLOW = "__global__ void k(int* x) { auto t = clock64(); while (clock64() - t < 500000); *x += 1; }"


@pytest.mark.threads
def test_each_thread_gets_the_inputs_that_it_names(device, kernels):
    definition = node = GraphDefinition()
    out = definition.input_buffer("out", 4)
    for _ in range(10):
        node = node.launch(ONE, kernels["add"], out, 1)
    graph, results = definition.instantiate(), []

    def serve():
        stream = device.create_stream()
        for _ in range(100):
            buffer = upload(stream, [0])
            graph.launch(stream, out=buffer)
            results.extend(download(stream, buffer))

    threads = [threading.Thread(target=serve) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [10] * 400


@pytest.mark.parametrize("is_input", [False, True])
@pytest.mark.parametrize("make", PRODUCERS)
def test_every_launch_is_ordered_against_its_arrays(make, is_input, device, stream, gate, kernels):
    value, other, definition = make(stream, [0]), device.create_stream(), GraphDefinition()
    operand = definition.input_buffer("x", 4) if is_input else value
    definition.launch(ONE, kernels["append"], operand, 2)
    graph = definition.instantiate()
    graph.launch(other, **({"x": value} if is_input else {}))
    device.sync()
    gate.close()
    cc.launch(stream, ONE, kernels["append"], value.buffer, 1)
    graph.launch(other)
    cc.launch(stream, ONE, kernels["append"], value.buffer, 3)
    gate.open()
    assert download(stream, value.buffer) == [2123]


def test_a_launch_through_the_handle_keeps_its_input_and_no_longer(device, stream, gate, kernels):
    definition, pool = GraphDefinition(), cc.DeviceMemoryResource(device, {})
    definition.launch(ONE, kernels["add"], definition.input_buffer("x", 4), 1)
    graph, other = definition.instantiate(), device.create_stream()
    for _ in range(3):
        graph.launch(other, x=pool.allocate(4, stream=other))
        assert graph.handle
    device.sync()
    gate.close()
    assert driver.cuGraphLaunch(graph.handle, stream.handle)[0] == 0
    graph.launch(other, x=pool.allocate(4, stream=other))
    assert pool.attributes.used_mem_current == 8
    gate.open()
    assert eventually(lambda: (device.sync(), pool.attributes.used_mem_current)[1] == 4)


@pytest.mark.parametrize("kept", ["definition", "nodes", "graph", "builder", "view", "all"])
def test_an_object_whose_graph_calls_it_is_collected(device, stream, kernels, kept):
    class Model:
        def __init__(self):
            definition, builder = GraphDefinition(), device.create_graph_builder()
            node = definition.callback(self.done)
            last = node.launch(ONE, kernels["add"], definition.input_buffer("x", 4), 1)
            builder.begin_building().callback(lambda: self.done())
            graph = definition.instantiate()
            graph.launch(stream, x=upload(stream, [0]))
            parts = {"definition": definition, "nodes": [node, last], "graph": graph}
            parts |= {"builder": builder.end_building(), "view": graph[node]}
            self.kept = parts.get(kept, parts)
            stream.sync()

        def done(self):
            self.has_run = True

    model = Model()
    gc.collect()
    assert model.has_run
    alive = weakref.ref(model)
    del model
    assert eventually(lambda: (cc.collect(), gc.collect(), alive() is None)[-1])


@pytest.mark.parametrize("holder", ["launch", "graph", "clone"])
def test_a_callback_that_can_still_run_is_not_collected(stream, gate, holder):
    seen = []

    class Model:
        def __init__(self):
            self.value, self.definition = 7, GraphDefinition()
            self.definition.callback(self.done)
            self.graph = self.definition.instantiate()

        def done(self):
            seen.append(self.value)

    model = Model()
    kept = {"launch": None, "graph": model.graph, "clone": model.definition.clone()}[holder]
    if kept is None:
        model.graph.upload(stream)
        gate.close()
        model.graph.launch(stream)
    del model
    gc.collect()
    gc.collect()
    gate.open()
    if kept is not None:
        (kept.instantiate() if holder == "clone" else kept).launch(stream)
    stream.sync()
    assert seen == [7]


MEMSETS = {"word": (1, 1, 0), "row": (4000, 1, 0), "rows": (3, 4, 16)}


@pytest.mark.parametrize("shape", MEMSETS)
@pytest.mark.parametrize("place", ["pool", "pinned"])
def test_a_disabled_memset_keeps_the_order_and_writes_nothing(device, stream, shape, place):
    resource = device.memory_resource if place == "pool" else cc.LegacyPinnedMemoryResource()
    value, target = upload(stream, [0]), resource.allocate(16000, stream=stream)
    target.fill(0, stream=stream)
    definition = GraphDefinition()
    node = definition.launch(ONE, compile_kernel(SLOW), value)
    node = node.memset(target, np.int32(5), *MEMSETS[shape])
    graph = definition.instantiate()
    graph[node].disable()
    for count in range(1, 11):
        graph.launch(stream)
        assert download(stream, value) == [count]
    assert (graph[node].is_enabled, any(download(stream, target))) == (False, False)
    graph[node].enable()
    graph.launch(stream)
    assert (graph[node].is_enabled, download(stream, target)[0]) == (True, 5)


@pytest.mark.parametrize("change", ["rebind", "node", "definition", "another graph"])
def test_a_disabled_memset_stays_so_through_a_change(stream, change):
    old, new, other = (upload(stream, [0]) for _ in range(3))
    definition = GraphDefinition()
    start = definition.empty()
    node = start.memset(definition.input_buffer("x", 4) if change == "rebind" else old, 1, 1)
    start.memset(other, 9, 1)
    graph = definition.instantiate()
    graph[node].disable()
    if change == "node":
        graph[node].update(dst=new, value=1, width=1)
    elif change == "definition":
        node.update(dst=new)
        graph.update(definition)
    elif change == "another graph":
        source = GraphDefinition().empty()
        source.memset(new, 1, 1)
        source.memset(other, 9, 1)
        graph.update(source.graph)
    graph.launch(stream, **({"x": new} if change == "rebind" else {}))
    assert [download(stream, each) for each in (old, new, other)] == [[0], [0], [9]]
    graph[node].enable()
    graph.launch(stream)
    assert [download(stream, each) for each in (old, new)] == [[0], [1]]


def test_a_profile_refuses_parked_memory(device, stream, kernels):
    memory, definition = checkpoint.ParkableMemoryResource(device), GraphDefinition()
    value = memory.allocate(4, stream=stream)
    value.fill(0, stream=stream)
    definition.launch(ONE, kernels["add"], value, 1)
    memory.park()
    with pytest.raises(RuntimeError, match="is parked"):
        definition.profile(stream)
    memory.unpark()
    assert download(stream, value) == [0]
