import gc
import time

import numpy as np
import pytest

import cupola as cc
from cupola.graph import GraphDefinition
from helpers import ONE, Gate, download, live, upload
from producers import DLPackArray, ExchangeArray, InterfaceArray

SOURCE = """
__global__ void mark(int* used) {
  unsigned sm;
  asm("mov.u32 %0, %%smid;" : "=r"(sm));
  used[sm] = 1;
  __nanosleep(20000);
}
__global__ void twice(int* x) { *x *= 2; }"""


@pytest.fixture(scope="module")
def ops(device):
    return cc.Module(SOURCE)


def contexts(device, *counts):
    groups, _ = device.resources.sm.split(cc.SMResourceOptions(counts))
    return [device.create_context(cc.ContextOptions([group])) for group in groups]


@pytest.mark.parametrize(
    ("count", "expected"), [(8, [8]), (9, [16]), ((8, 8), [8, 8]), ((8, 24), [8, 24]), (None, [8])]
)
def test_a_split_rounds_up_and_loses_nothing(device, count, expected):
    whole = device.resources.sm
    if whole.coscheduled_alignment != 8:
        pytest.skip("the sizes are those of compute capability 9.0")
    groups, rest = whole.split(cc.SMResourceOptions(count))
    assert [group.sm_count for group in groups] == expected
    assert sum(expected) + rest.sm_count == device.properties.multiprocessor_count
    assert (
        device.create_context(cc.ContextOptions([groups[-1]])).resources.sm.sm_count == expected[-1]
    )


@pytest.mark.hardware("the simulator numbers each share's SMs from 0")
@pytest.mark.parametrize("how", ["launched", "captured", "node"])
def test_kernels_stay_within_their_share(ops, device, how):
    seen, many = [], cc.LaunchConfig(grid=4000, block=1024)
    for context in contexts(device, 16, 32):
        stream, used = context.create_stream(), cc.Array(256, "int32")
        if how == "launched":
            cc.launch(stream, many, ops.get_kernel("mark"), used)
        elif how == "captured":
            builder = stream.create_graph_builder().begin_building()
            cc.launch(builder, many, ops.get_kernel("mark"), used)
            builder.end_building().complete().launch(stream)
        else:
            device.set_current(context)
            graph = GraphDefinition()
            graph.launch(many, ops.get_kernel("mark"), used)
            graph.instantiate().launch(stream)
            device.set_current()
        seen.append(set(np.flatnonzero(used.to_host())))
    assert [len(each) for each in seen] == [16, 32]
    assert not seen[0] & seen[1]


def test_memory_events_and_graphs_pass_between_contexts(ops, device, stream):
    first, second = (context.create_stream() for context in contexts(device, 8, 8))
    kernel, value = ops.get_kernel("twice"), upload(stream, [1])
    for before, on in ((stream, first), (first, second)):
        on.wait(before)
        cc.launch(on, ONE, kernel, value)
    builder = second.create_graph_builder().begin_building()
    cc.launch(builder, ONE, kernel, value)
    builder.end_building().complete().launch(second)
    second.record(device.create_event()).sync()
    assert download(second, value) == [8]
    assert first.context.is_green and first.context != second.context and first.device is device
    assert first.resources.sm.sm_count == 8
    assert cc.Stream.from_handle(first.handle).context == first.context


PLACES = [
    ("primary", "primary", "green stream"),
    ("primary", "green", "green stream"),
    ("primary", "green", "green default"),
    ("green", "green", "primary default"),
    ("green", "green", "primary stream"),
]


@pytest.mark.parametrize(
    ("kind", "made_in", "current", "launched_on"),
    [
        (kind, *each)
        for kind in (cc.Array, ExchangeArray, InterfaceArray, DLPackArray)
        for each in PLACES
    ]
    # Another library's default stream is always that of the current context.
    + [(cc.Array, "green", "primary", "primary default")],
)
def test_an_array_on_a_default_stream_is_ordered_across_contexts(
    device, kernels, kind, made_in, current, launched_on
):
    places, streams = {"primary": device.context, "green": contexts(device, 8)[0]}, {}
    append = kernels["append"]
    try:
        for name, context in places.items():
            device.set_current(context)
            streams[f"{name} stream"] = context.create_stream()
            streams[f"{name} default"] = cc.Array(1, "int32").stream
        home, other = streams[f"{made_in} default"], streams[launched_on]
        device.set_current(places[made_in])
        array = cc.Array(1, "int32") if kind is cc.Array else kind(home, [0])
        address = array.buffer.handle
        device.set_current(places[current])
        gc.collect()
        gates = [Gate(stream, kernels["wait_for"]) for stream in (home, other)]
        for gate, stream in zip(gates, (home, other), strict=True):  # Loading waits for a gate.
            gate.close()
            gate.open()
            cc.launch(stream, ONE, append, array, 0)
            device.sync()

        gates[0].close()
        cc.launch(home, ONE, append, address, 1)
        cc.launch(other, ONE, append, array, 2)
        time.sleep(0.02)
        gates[0].open()
        device.sync()
        gates[1].close()
        cc.launch(other, ONE, append, array, 3)
        cc.launch(home, ONE, append, address, 4)
        time.sleep(0.02)
        gates[1].open()
        device.sync()
        assert download(home, array.buffer) == [1234]
    finally:
        device.set_current()


def test_a_call_runs_in_the_green_context_that_its_array_was_made_in(ops, device):
    device.set_current(contexts(device, 8)[0])
    try:
        used = cc.Array(256, "int32")
        ops.mark[64, 32](used)
        assert 0 < np.count_nonzero(used.to_host()) <= 8
    finally:
        device.set_current()


def test_a_current_green_context_gets_the_devices_new_streams(ops, device):
    [green] = contexts(device, 8)
    before = device.set_current(green)
    try:
        assert device.context == green == device.create_stream().context
        with pytest.raises(ValueError, match="per-thread default stream"):
            device.allocate(4, stream=cc.PER_THREAD_DEFAULT_STREAM)
        assert ops.get_kernel("twice").occupancy.max_active_blocks_per_multiprocessor(32, 0) > 0
    finally:
        device.set_current(before)
    assert not device.context.is_green


@pytest.mark.simulator("it counts the driver's objects")
def test_a_context_lasts_as_long_as_its_streams(device):
    before = live("green_context")
    stream = contexts(device, 8)[0].create_stream()
    assert live("green_context") == before + 1
    stream.close()
    assert live("green_context") == before


def test_mistakes_are_named(device):
    whole, options = device.resources.sm, cc.SMResourceOptions(8)
    [part], _ = whole.split(options)
    for error, words, mistake in [
        (ValueError, "cannot be split into", lambda: whole.split({"count": [whole.sm_count] * 2})),
        (ValueError, "negative", lambda: whole.split({"count": -8})),
        (ValueError, "entry for each", lambda: whole.split({"count": [8, 8], "backfill": [True]})),
        (RuntimeError, "result of a split", lambda: part.split(options)),
        (
            ValueError,
            "dry run",
            lambda: device.create_context({"resources": whole.split(options, dry_run=True)[0]}),
        ),
        (TypeError, "SMResource", lambda: device.create_context({"resources": [8]})),
        (
            ValueError,
            "nonblocking",
            lambda: contexts(device, 8)[0].create_stream({"nonblocking": False}),
        ),
    ]:
        with pytest.raises(error, match=words):
            mistake()


def test_work_queues_are_configured_or_need_a_later_driver(device):
    try:
        queues = device.resources.workqueue
    except cc.CUDAUnavailableError as error:
        assert "13.1" in str(error)
        pytest.skip("work queues need a driver for CUDA 13.1")
    queues.configure(cc.WorkqueueResourceOptions("green_ctx_balanced", 2))
    assert (queues.sharing_scope, queues.concurrency_limit) == ("green_ctx_balanced", 2)
