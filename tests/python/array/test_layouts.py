"""StridedLayout, with NumPy as the judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cupola.utils import StridedLayout as Layout

SEEDED = settings(deadline=None, derandomize=True, max_examples=200)


def offsets(layout):
    result = np.full(layout.shape, layout.slice_offset)
    for index, stride in zip(np.indices(layout.shape), layout.strides, strict=True):
        result += index * stride
    return result


@st.composite
def pairs(draw):
    """A layout, and a NumPy view in which each element is its own offset."""
    shape = draw(arrays.array_shapes(max_dims=4, max_side=4))
    order = draw(st.permutations(range(len(shape))))
    array = np.arange(np.prod(shape)).reshape(shape).transpose(order)
    index = draw(arrays.basic_indices(array.shape, min_dims=1, allow_ellipsis=False))
    return Layout.dense(shape, 8).permuted(order)[index], array[index]


@given(pairs())
@SEEDED
def test_facts(pair):
    layout, array = pair
    assert np.array_equal(offsets(layout), array)
    assert layout.is_contiguous_c == array.flags.c_contiguous
    assert layout.is_contiguous_f == array.flags.f_contiguous
    assert layout.offset_bounds == ((array.min(), array.max()) if array.size else (0, -1))
    assert layout.is_unique
    dense = layout.to_dense()
    assert dense.is_dense and dense.required_size_in_bytes() == array.nbytes


@given(pairs(), st.data())
@SEEDED
def test_changes(pair, data):
    layout, array = pair
    assert np.array_equal(offsets(layout.flattened()).ravel(), array.ravel())
    assert np.array_equal(offsets(layout.unsqueezed((0, -1))), np.expand_dims(array, (0, -1)))
    wider = (2, *array.shape)
    assert np.array_equal(offsets(layout.broadcast_to(wider)), np.broadcast_to(array, wider))
    if array.size == 0:
        return
    assert np.array_equal(offsets(layout.squeezed()), array.squeeze())
    assert not layout.broadcast_to(wider).is_unique

    rows = data.draw(st.sampled_from([n for n in range(1, 17) if array.size % n == 0]))
    if np.shares_memory(array.reshape(rows, -1), array):
        assert np.array_equal(offsets(layout.reshaped((rows, -1))), array.reshape(rows, -1))
    else:
        with pytest.raises(ValueError, match="without a copy"):
            layout.reshaped((rows, -1))


def test_orders():
    assert Layout.dense((2, 3, 4), 1, "F").strides == (1, 2, 6)
    assert Layout.dense((2, 3, 4), 1, (2, 0, 1)).stride_order == (2, 0, 1)
    assert Layout((2, 3), None, 4).strides is None
    assert Layout((2, 3), (12, 4), 4, divide_strides=True) == Layout.dense((2, 3), 4)


def test_flattening_some_axes():
    layout = Layout.dense((2, 3, 4), 1)
    assert layout.flattened(1, 2).shape == (2, 12)
    assert layout.flattened(mask=layout[:, :, :2].flattened_axis_mask()).shape == (6, 4)


def test_repacking():
    layout = Layout.dense((3, 8), 2)
    assert layout.repacked(1) == Layout.dense((3, 16), 1)
    assert layout.repacked(16, keep_dim=False) == Layout.dense((3,), 16)
    assert layout.max_compatible_itemsize() == 16
    assert layout.max_compatible_itemsize(data_ptr=8) == 8
    assert layout[:, 2:].max_compatible_itemsize() == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a[2], "out of range for axis 0"),
        (lambda a: a[0, 0, 0], "too many"),
        (lambda a: a.permuted((0, 0)), "multiple times"),
        (lambda a: a.permuted((0, 2)), "out of range"),
        (lambda a: a.reshaped((4,)), "must be equal"),
        (lambda a: a.reshaped((-1, -1)), "at most one"),
        (lambda a: a.broadcast_to((3, 3)), "cannot be broadcast"),
        (lambda a: a.repacked(8), "divisible by 2"),
        (lambda a: a.repacked(2, axis=0), "stride of 1"),
        (lambda a: a.unsqueezed(range(63)), "at most 64 axes"),
        (lambda a: a.to_dense("X"), "stride_order"),
        (lambda a: Layout((-1,), None, 4), "non-negative"),
        (lambda a: Layout((1,), None, 0), "positive"),
    ],
)
def test_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        change(Layout.dense((2, 3), 4))
