"""Launch attributes, kinds of edge and pitched copies: on streams, in nodes and in files."""

import pickle

import numpy as np
import pytest
from cuda.bindings import driver

import cupola as cc
from cupola import graph as cg
from helpers import ONE, compile_kernel, download, upload

ATTRIBUTES = {
    "cluster": (2, 1, 1),
    "is_cooperative": True,
    "cluster_scheduling_policy_preference": "spread",
    "priority": -1,
    "mem_sync_domain": "remote",
    "mem_sync_domain_map": (1, 2),
    "preferred_shared_memory_carveout": 50,
}
COUNT = "__global__ void {} k(int* x) {{ if (threadIdx.x == 0) atomicAdd(x, 1); }}"


def only_node(graph):
    (node,) = graph.nodes()
    return node


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_an_attribute_reaches_launches_nodes_and_files(graph, stream, kernels, value, name):
    config = cc.LaunchConfig(grid=1, block=1, **{name: ATTRIBUTES[name]})
    assert pickle.loads(pickle.dumps(config)) == config != ONE
    cc.launch(stream, config, kernels["nothing"])
    graph.launch(config, kernels["nothing"])
    loaded = cg.load(graph.serialize())
    # A borrowed view knows only what the driver tells.
    seen = only_node(cg.GraphDefinition.from_handle(loaded.handle, loaded)).config
    assert getattr(seen, name) == ATTRIBUTES[name]
    loaded.instantiate().launch(stream)


def test_an_access_policy_window_keeps_its_memory(graph, stream, kernels):
    window = cc.AccessPolicyWindow(upload(stream, [0] * 64), 0.5, "streaming", "normal")
    config = cc.LaunchConfig(grid=1, block=1, access_policy_window=window)
    cc.launch(stream, config, kernels["nothing"])
    graph.launch(config, kernels["nothing"])
    loaded = only_node(cg.load(graph.serialize())).config.access_policy_window
    assert (loaded.memory.size, loaded.hit_ratio, loaded.hit) == (256, 0.5, "streaming")


@pytest.mark.parametrize("name", ["programmatic_event", "launch_completion_event"])
def test_a_launch_records_an_event_and_a_node_cannot(graph, device, stream, kernels, name):
    event = device.create_event()
    config = cc.LaunchConfig(grid=1, block=1, **{name: event})
    cc.launch(stream, config, kernels["nothing"])
    event.sync()
    with pytest.raises(ValueError, match="add an edge"):
        graph.launch(config, kernels["nothing"])


def test_a_device_updatable_node_has_a_handle(graph, kernels):
    config = cc.LaunchConfig(grid=1, block=1, is_device_updatable=True)
    assert graph.launch(config, kernels["nothing"]).device_handle != 0
    with pytest.raises(TypeError, match="is_device_updatable"):
        _ = graph.launch(ONE, kernels["nothing"]).device_handle


@pytest.mark.parametrize(
    ("declared", "shape", "blocks"),
    [
        ("", {"grid": 2, "cluster": 16, "block": 32}, 32),
        ("__cluster_dims__(16, 1, 1)", {"grid": 16, "block": 32}, 16),
        ("__cluster_dims__(4, 1, 1)", {"grid": 2, "cluster": 4, "block": 32}, 8),
        ("__block_size__((32, 1, 1), (4, 1, 1))", {"grid": 2, "cluster": 4, "block": 32}, 8),
    ],
)
@pytest.mark.cuda(13, "__block_size__")
def test_clusters_are_counted_once(graph, stream, declared, shape, blocks):
    kernel, count = compile_kernel(COUNT.format(declared)), upload(stream, [0])
    cc.launch(stream, cc.LaunchConfig(**shape), kernel, count)
    graph.launch(cc.LaunchConfig(**shape), kernel, count)
    graph.instantiate().launch(stream)
    assert download(stream, count) == [2 * blocks]


def test_a_cooperative_limit_takes_clusters_into_account(device, stream, value):
    kernel = compile_kernel(COUNT.format("__cluster_dims__(4, 1, 1)"))
    config = cc.LaunchConfig(grid=4000, block=256, shmem_size=224 << 10, is_cooperative=True)
    limit = 4 * kernel.occupancy.max_active_clusters(config, stream=stream)
    with pytest.raises(ValueError, match=f"4000 blocks exceeds the limit of {limit} .* of 4"):
        cc.launch(stream, config, kernel, value)


def test_a_kernels_attributes_can_be_set(stream, value):
    kernel = compile_kernel(COUNT.format("__launch_bounds__(7)"))
    large = cc.LaunchConfig(grid=1, block=1, shmem_size=100 << 10)
    cc.launch(stream, large, kernel, value)
    kernel.attributes.preferred_shared_memory_carveout = 25
    kernel.attributes.max_dynamic_shared_size_bytes = 1024
    assert kernel.attributes.preferred_shared_memory_carveout == 25
    cc.launch(stream, large, kernel, value)  # It opts in again.
    assert kernel.occupancy.available_dynamic_shared_memory_per_block(1, 1) > 200 << 10


@pytest.mark.parametrize("kind", ["programmatic", "programmatic_at_start", "launch_completion"])
def test_an_edge_keeps_its_kind(graph, stream, kernels, kind):
    first, second = (graph.launch(ONE, kernels["nothing"]) for _ in range(2))
    graph.add_edges([(first, second, kind)])
    second.pred.add(first)
    assert (graph.edge_kind(first, second), graph.edge_kind(second, first)) == (kind, None)
    loaded = cg.load(graph.serialize())
    assert [loaded.edge_kind(*edge) for edge in loaded.edges()] == [kind]
    loaded.instantiate().launch(stream)
    with pytest.raises(ValueError, match="joins two kernels"):
        graph.add_edges([(graph.empty(), second, kind)])


def test_programmatic_serialization_makes_the_edge_from_a_kernel(graph, kernels, value):
    early = cc.LaunchConfig(grid=1, block=1, programmatic_stream_serialization=True)
    for before, kind in [
        (graph.launch(ONE, kernels["nothing"]), "programmatic"),
        (graph.memset(value, 0, 4), "completion"),
    ]:
        assert graph.edge_kind(before, before.launch(early, kernels["nothing"])) == kind


@pytest.mark.parametrize("way", ["stream", "node", "capture", "file"])
def test_a_box_is_copied_out_of_a_volume(graph, device, stream, way):
    volume = np.arange(4 * 5 * 6, dtype=np.int32).reshape(4, 5, 6)
    source = upload(stream, volume.ravel()).slice(4 * 37, 4 * 83)  # From [1, 1, 1] on.
    box, result = upload(stream, [0] * 24), upload(stream, [0] * 24)
    shape = {"height": 3, "depth": 2, "src_pitch": (24, 5)}
    if way == "stream":
        cc.memcpy(stream, result, source, 16, **shape)
    else:
        if way == "capture":
            builder = device.create_graph_builder().begin_building()
            cc.memcpy(builder, box, source, 16, **shape)
            graph = builder.end_building().graph_definition
        else:
            graph.memcpy(box, source, 16, **shape)
        assert (only_node(graph).depth, only_node(graph).src_pitch) == (2, (24, 5))
        only_node(graph).memcpy(graph.input_buffer("out", 96), box, 96)
        graph = cg.load(graph.serialize()) if way == "file" else graph
        graph.instantiate().launch(stream, out=result)
    assert download(stream, result) == volume[1:3, 1:4, 1:5].ravel().tolist()


def test_a_pitched_copy_reaches_host_memory_and_is_checked(stream):
    image, column = upload(stream, range(12)), np.zeros(3, np.int32)
    cc.memcpy(stream, column, image.slice(4, 44), 4, height=3, src_pitch=16)
    assert column.tolist() == [1, 5, 9]
    with pytest.raises(ValueError, match="would touch 68 bytes of src"):
        cc.memcpy(stream, column, image, 4, height=3, src_pitch=32)


def test_a_nodes_arguments_can_be_read(graph, kernels, value):
    a, x = graph.input_scalar("a", "float32"), graph.input_buffer("x", 8)
    node = graph.launch(ONE, kernels["saxpy"], a, x.slice(4, 4), value, 0, 3)
    assert (node.args[0].name, *node.args[1:]) == ("a", x.slice(4, 4), value, 0, 3)
    node.update(args=(1.5, *node.args[1:]))
    assert node.args[0] == 1.5


def test_an_input_has_no_address(graph):
    x = graph.input_buffer("x", 8)
    with pytest.raises(ValueError, match="no address until a launch binds it"):
        _ = x.slice(4, 4).handle
    assert len({x, x.slice(0, 8), x.slice(0, 4), graph.input_buffer("y", 8)}) == 3


@pytest.mark.parametrize("whose", ["own", "foreign"])
def test_callbacks_and_timing_events_work_in_any_capture(device, stream, kernels, whose):
    calls, side, timed = [], device.create_stream(), {"timing_enabled": True}
    if whose == "own":
        builder = stream.create_graph_builder().begin_building()
    else:
        driver.cuStreamBeginCapture(stream.handle, driver.CUstreamCaptureMode(0))
    start = stream.record(options=timed)
    side.wait(start)
    cc.launch(side, ONE, kernels["nothing"])
    cc.host_launch(side, lambda: calls.append(1))
    stream.wait(end := side.record(options=timed))
    if whose == "own":
        graph = builder.end_building().graph_definition
    else:
        graph = cg.GraphDefinition.from_handle(driver.cuStreamEndCapture(stream.handle)[1])
    assert len(graph.nodes()) == 4
    executable = graph.instantiate()
    if whose == "foreign":
        driver.cuGraphDestroy(graph.handle)
    for _ in range(3):
        executable.launch(stream)
    stream.sync()
    assert calls == [1, 1, 1]
    assert end - start >= 0
