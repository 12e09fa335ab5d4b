"""cupola.Array."""

import numpy as np
import pytest

import cupola as cc


@pytest.mark.parametrize(
    "values",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(4, dtype=">i2")[::-1],
        np.float32(3),
        np.empty((0, 2), bool),
        np.array([(1, 2.5)], "i1,>f8"),
        [[1j, 2]],
    ],
    ids=repr,
)
def test_values_survive_the_round_trip(device, values):
    array = cc.Array.from_host(values)
    assert array.shape == np.shape(values)
    assert array.to_host().tolist() == np.asarray(values).tolist()


def test_a_new_array_is_zeros(stream):
    array = cc.Array((2, 3), np.int16, stream=stream)
    assert (array.size, array.ndim, array.nbytes, array.dtype) == (6, 2, 12, np.int16)
    assert repr(array) == "Array(shape=(2, 3), dtype=int16)"
    assert not array.to_host().any()


def test_dlpack_shares_its_memory(stream):
    array = cc.Array((2, 3), "float32")
    view = cc.utils.StridedMemoryView.from_dlpack(array, stream.handle)
    assert (view.ptr, view.shape, view.dtype) == (array.ptr, (2, 3), np.float32)


def test_to_host_sees_the_work_of_another_stream(stream):
    ops = cc.Module("__global__ void set(int* x) { *x = 7; }")
    array = cc.Array(1, "int32")
    ops.set[1, 1, stream](array)
    assert array.to_host()[0] == 7


def test_what_is_no_plain_memory_is_refused(device):
    with pytest.raises(TypeError, match="Python objects"):
        cc.Array.from_host([object()])
    with pytest.raises(ValueError, match="big-endian"):
        cc.Array(1, ">f4")
    with pytest.raises(TypeError, match="to_host"):
        np.asarray(cc.Array(1, "f4"))
    with pytest.raises(ValueError, match="negative"):
        cc.Array(-1, "f4")


def test_ordering_needs_no_current_context(device, python):
    script = """
        import cupola as cc
        array = cc.Array(1, "int32")
        ops = cc.Module("__global__ void k(int* x) { *x = 7; }")
        ops.k[1, 1, cc.Device().create_stream()](array)
        print(array.to_host())
    """
    assert python(script) == "[7]\n"
