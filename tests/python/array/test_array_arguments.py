"""Arrays given to kernels, by each protocol."""

import gc
import os
import weakref

import numpy as np
import pytest

import cupola as cc
from cupola.graph import GraphDefinition
from cupola.utils import StridedMemoryView
from helpers import ONE, compile_kernel, download, eventually, upload
from producers import PRODUCERS, DLPackArray, ExchangeArray


@pytest.fixture(params=PRODUCERS)
def make(request):
    return request.param


@pytest.fixture
def other(device):
    return device.create_stream()


def is_freed(reference):
    return eventually(lambda: (gc.collect(), cc.collect(), reference() is None)[-1])


def test_an_array_is_a_pointer(make, stream, kernels):
    x, y, out = (make(stream, v, np.float32) for v in ([[1, 2], [3, 4]], [10] * 4, [0] * 4))
    cc.launch(stream, cc.LaunchConfig.cover(4), kernels["saxpy"], 2.0, x, y, out, 4)
    assert download(stream, out.buffer, np.float32) == [12, 14, 16, 18]


def test_a_contiguous_slice_starts_where_it_should(make, stream, kernels):
    row = make(stream, [[1, 2], [3, 4]], index=slice(1, 2))
    cc.launch(stream, ONE, kernels["add"], row, 10)
    cc.launch(stream, ONE, kernels["add"], row.view, 100)
    assert download(stream, row.buffer) == [1, 2, 113, 4]


def test_the_launch_waits_for_the_producer(make, stream, other, gate, kernels):
    value = make(stream, [0])
    gate.close()
    cc.launch(stream, ONE, kernels["append"], value.buffer, 1)
    cc.launch(other, ONE, kernels["append"], value, 2)
    assert not other.record().is_done
    gate.open()
    assert download(other, value.buffer) == [12]


def test_the_producer_then_waits_for_the_launch(make, stream, other, gate, kernels):
    value = make(other, [0])
    gate.close()
    cc.launch(stream, ONE, kernels["append"], value, 1)
    cc.launch(other, ONE, kernels["append"], value.buffer, 2)
    assert not other.record().is_done
    gate.open()
    assert download(other, value.buffer) == [12]


def test_a_producer_on_the_legacy_stream_is_waited_for(device, stream, gate, kernels):
    value = ExchangeArray(stream, [0])
    ExchangeArray.current = None
    gate.close()
    cc.LEGACY_DEFAULT_STREAM.wait(stream)
    cc.launch(cc.LEGACY_DEFAULT_STREAM, ONE, kernels["append"], value.buffer, 1)
    consumer = device.create_stream()
    cc.launch(consumer, ONE, kernels["append"], value, 2)
    gate.open()
    assert download(consumer, value.buffer) == [12]


@pytest.mark.parametrize("index", [(slice(None), 0), slice(None, None, -1)])
def test_an_array_with_gaps_is_refused(make, stream, kernels, index):
    array = make(stream, [[1, 2], [3, 4]], index=index)
    with pytest.raises(ValueError, match=r"add: argument 1 \(int\*\) .* not contiguous"):
        cc.launch(stream, ONE, kernels["add"], array, 1)


def test_a_transposed_array_is_refused(stream, kernels):
    view = DLPackArray(stream, [[1, 2], [3, 4]]).view
    with pytest.raises(ValueError, match="not contiguous in C order"):
        cc.launch(stream, ONE, kernels["add"], view.view(view.layout.permuted((1, 0))), 1)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_the_wrong_elements_are_refused(make, stream, kernels, dtype):
    with pytest.raises(TypeError, match=rf"argument 1 \(int\*\) cannot take an array of {dtype}"):
        cc.launch(stream, ONE, kernels["add"], make(stream, [1], dtype), 1)


def test_an_array_is_no_number(make, stream, kernels):
    array = make(stream, [1])
    with pytest.raises(TypeError, match=r"argument 2 \(int\) cannot take an array"):
        cc.launch(stream, ONE, kernels["add"], array, array)


@pytest.mark.parametrize("pointee", ["void", "unsigned char", "float4", "float"])
def test_pointers_that_say_nothing_against_it_take_an_array(make, stream, pointee):
    kernel = compile_kernel(f"__global__ void k({pointee}* p) {{ *(float*)p = 7; }}")
    array = make(stream, [0] * 4, np.float32)
    cc.launch(stream, ONE, kernel, array)
    assert download(stream, array.buffer, np.float32)[0] == 7


def test_pageable_memory_is_refused(stream, kernels):
    message = "add: argument 1 is in pageable host memory"
    with pytest.raises(TypeError, match=message):
        cc.launch(stream, ONE, kernels["add"], np.zeros(1, np.int32), 1)
    with pytest.raises(TypeError, match=message):
        GraphDefinition().launch(ONE, kernels["add"], np.zeros(1, np.int32), 1)


def test_a_numpy_array_in_pinned_memory_is_taken(stream, kernels):
    array = np.from_dlpack(cc.LegacyPinnedMemoryResource().allocate(8)).view(np.int32)
    array[:] = 1, 2
    cc.launch(stream, ONE, kernels["add"], array[1:], 5)
    stream.sync()
    assert array.tolist() == [1, 7]


def test_an_array_of_records_is_taken(stream):
    kernel = compile_kernel("struct P { int a, b; }; __global__ void k(P* p) { p[1].b = 3; }")
    array = np.from_dlpack(cc.LegacyPinnedMemoryResource().allocate(16)).view("i4,i4")
    cc.launch(stream, ONE, kernel, array)
    stream.sync()
    assert array[1][1] == 3


def test_an_empty_array_is_taken(make, stream, kernels):
    empty = make(stream, [], np.float32)
    out = upload(stream, [5], np.float32)
    cc.launch(stream, ONE, kernels["saxpy"], 2.0, empty, empty, out, 0)
    assert download(stream, out, np.float32) == [5]


def test_more_arrays_than_fit_on_the_stack(stream):
    parameters = ", ".join(f"int* a{i}" for i in range(40))
    kernel = compile_kernel(f"__global__ void k({parameters}) {{ *a0 = *a31 + *a32 + *a39; }}")
    arrays = [ExchangeArray(stream, [i]) for i in range(40)]
    cc.launch(stream, ONE, kernel, *arrays)
    assert download(stream, arrays[0].buffer) == [31 + 32 + 39]


def test_a_producers_failure_names_the_argument(stream, kernels):
    class Deleted(DLPackArray):
        def __dlpack__(self, **options):
            raise RuntimeError("it has been deleted")

    with pytest.raises(BufferError, match="add: argument 1 cannot be read: it has been deleted"):
        cc.launch(stream, ONE, kernels["add"], Deleted(stream, [1]), 1)


@pytest.mark.simulator("it needs two devices")
def test_an_array_on_another_device_is_refused(python):
    script = """
        import pytest
        import cupola as cc
        from helpers import ONE, shared_kernel
        from producers import PRODUCERS

        add = shared_kernel("add")
        there, here = cc.Device(1).create_stream(), cc.Device(0).create_stream()
        for make in PRODUCERS:
            with pytest.raises(ValueError, match="argument 1 is on device 1, which device 0"):
                cc.launch(here, ONE, add, make(there, [1]), 1)
            cc.launch(there, ONE, add, make(there, [1]), 1)
    """
    python(script, env=os.environ | {"CUPOLA_SIM_DEVICES": "2"})


@pytest.mark.parametrize("captured", [False, True])
def test_a_node_keeps_its_array_alive(make, device, stream, kernels, captured):
    array = make(stream, [1])
    alive, buffer = weakref.ref(array), array.buffer
    if captured:
        source = device.create_graph_builder().begin_building()
        cc.launch(source, ONE, kernels["add"], array, 2)
        graph = source.end_building().complete()
    else:
        source = GraphDefinition()
        source.launch(ONE, kernels["add"], array, 2)
        graph = source.instantiate()
    del array, source
    gc.collect()
    cc.collect()
    assert alive() is not None
    graph.launch(stream)
    assert download(stream, buffer) == [3]
    del graph
    assert is_freed(alive)


def test_a_launch_joins_its_producers_capture(device, stream, other, kernels):
    value = ExchangeArray(stream, [0])
    builder = stream.create_graph_builder().begin_building()
    cc.launch(builder, ONE, kernels["append"], value, 1)
    cc.launch(other, ONE, kernels["append"], value, 2)
    cc.launch(builder, ONE, kernels["append"], value, 3)
    graph = builder.end_building().complete()
    assert download(stream, value.buffer) == [0]
    graph.launch(stream)
    assert download(stream, value.buffer) == [123]


def test_updates_copies_and_fills_take_arrays(make, stream, kernels):
    first, second, copy = (make(stream, [value]) for value in (1, 2, 0))
    definition = GraphDefinition()
    node = definition.launch(ONE, kernels["add"], first, 10)
    node.memcpy(copy.view, second.view, 4).memset(first.view, 0, 4)
    graph = definition.instantiate()
    graph[node].update(config=ONE, kernel=kernels["add"], args=(second, 20))
    graph.launch(stream)
    assert [download(stream, a.buffer) for a in (first, second, copy)] == [[0], [22], [22]]


def test_an_input_is_bound_to_an_array(make, stream, other, gate, kernels):
    definition = GraphDefinition()
    definition.launch(ONE, kernels["append"], definition.input_buffer("x", 4), 2)
    graph = definition.instantiate()
    for wrong, error, message in (
        (make(stream, [1], np.float32), TypeError, "input 'x' is read as int32"),
        (make(stream, [1, 2, 3], index=slice(0, 3, 2)), ValueError, "input 'x' .* not contiguous"),
        (make(stream, []), ValueError, "input 'x' needs 4 bytes"),
        (np.zeros(1, np.int32), TypeError, "input 'x' is in pageable"),
    ):
        with pytest.raises(error, match=message):
            graph.launch(other, x=wrong)

    value = make(stream, [0])
    graph.upload(other)
    gate.close()
    cc.launch(stream, ONE, kernels["append"], value.buffer, 1)
    graph.launch(other, x=value)
    gate.open()
    alive, buffer = weakref.ref(value), value.buffer
    del value
    assert download(other, buffer) == [12]
    assert alive() is not None
    graph.launch(other, x=StridedMemoryView.from_buffer(buffer, (1,), dtype="i4"))
    other.sync()
    assert is_freed(alive)


def test_a_copy_node_writes_to_a_numpy_array_unless_it_is_read_only(stream):
    source = upload(stream, [7])
    result = np.from_dlpack(cc.LegacyPinnedMemoryResource().allocate(4)).view(np.int32)
    definition = GraphDefinition()
    definition.memcpy(result, source, 4)
    definition.instantiate().launch(stream)
    stream.sync()
    assert result[0] == 7
    result.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        definition.memcpy(result, source, 4)
