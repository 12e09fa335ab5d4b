"""StridedMemoryView, and what Buffers export."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import cupola as cc
from cupola.utils import StridedLayout, args_viewable_as_strided_memory
from cupola.utils import StridedMemoryView as View
from helpers import ONE, download, upload
from producers import PRODUCERS, DLPackArray, InterfaceArray

DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"]


def pinned(size):
    return cc.LegacyPinnedMemoryResource().allocate(size)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("read", [lambda a: View.from_dlpack(a, -1), View.from_array_interface])
def test_a_numpy_array_is_described(dtype, read):
    array = np.zeros((4, 6), dtype)[::-2, 1::2]
    view = read(array)
    assert (view.ptr, view.shape, view.strides) == (array.ctypes.data, (2, 3), (-12, 2))
    assert (view.dtype, view.size, view.readonly) == (array.dtype, 6, False)
    assert (view.device_id, view.is_device_accessible) == (-1, False)
    assert view.exporting_obj is array


@pytest.mark.parametrize("make", PRODUCERS)
def test_a_device_array_is_described_and_waited_for(make, device, stream, gate):
    array, consumer = make(stream, [[1, 2, 3]] * 2), device.create_stream()
    gate.close()
    view = View.from_any_interface(array, -1)
    assert (view.ptr, view.shape, view.dtype) == (array.buffer.handle, (2, 3), np.int32)
    assert (view.device_id, view.is_device_accessible) == (0, True)
    View.from_any_interface(array, consumer.handle)
    assert not consumer.record().is_done


def test_records_and_read_only_arrays():
    records = np.zeros(3, [("a", "i4"), ("b", "f8")])
    records.flags.writeable = False
    view = View.from_any_interface(records, -1)
    assert (view.dtype, view.layout.itemsize, view.readonly) == (records.dtype, 12, True)
    with pytest.raises(BufferError, match="no element type"):
        view.__dlpack__(max_version=(1, 0))

    frozen = View.from_dlpack(np.frombuffer(b"abcd", "u1"), -1)
    assert not np.from_dlpack(frozen).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__()


def test_what_is_no_array_is_refused(stream):
    with pytest.raises(BufferError, match="does not support any data exchange protocol"):
        View.from_any_interface([1], -1)
    with pytest.raises(BufferError, match="stream=None is ambiguous"):
        View.from_dlpack(DLPackArray(stream, [1]))
    with pytest.raises(BufferError, match="'>f4' cannot be used"):
        View.from_array_interface(np.zeros(2, ">f4"))
    with pytest.raises(ValueError, match="strides must be divisible by itemsize"):
        View.from_array_interface(np.zeros(2, "i1,i4")["f1"])

    class Masked:
        __cuda_array_interface__ = InterfaceArray(stream, [1]).__cuda_array_interface__ | {
            "mask": 1
        }

    with pytest.raises(BufferError, match="mask"):
        View.from_cuda_array_interface(Masked(), -1)


def test_the_constructor_is_deprecated():
    with pytest.warns(DeprecationWarning):
        assert View(np.zeros(3), -1).shape == (3,)
    with pytest.warns(DeprecationWarning):
        assert View().ptr == 0


def test_the_decorator():
    @args_viewable_as_strided_memory((1,))
    def shape(name, array):
        return name, array.view(-1).shape, array.has_dlpack

    assert shape("x", np.zeros((2, 5))) == ("x", (2, 5), True)
    with pytest.raises(BufferError):
        shape("x", 3)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (((4,),), {}, ValueError, "Either itemsize or dtype"),
        (((5,),), {"dtype": "f4"}, ValueError, "at least 20 bytes, got 16"),
        (((2,), (-1,)), {"dtype": "f4"}, ValueError, "min_offset is -1"),
        (((2,), (1, 1)), {"dtype": "f4"}, ValueError, "same length as shape"),
        (((2,),), {"dtype": "f4", "itemsize": 2}, ValueError, r"itemsize \(2\) does not match"),
        (((2**62, 4),), {"itemsize": 1}, OverflowError, "64 bits"),
        (((3,), (2**62,)), {"itemsize": 4}, OverflowError, "64 bits"),
    ],
)
def test_a_layout_must_suit_its_buffer(stream, arguments, options, error, message):
    with pytest.raises(error, match=message):
        View.from_buffer(upload(stream, [0] * 4), *arguments, **options)


def test_a_view_is_given_another_layout_or_dtype():
    array = np.arange(12, dtype="f4").reshape(3, 4)
    view = View.from_dlpack(array, -1)
    part = view.view(view.layout[1:].repacked(8), np.complex64)
    assert np.array_equal(np.from_dlpack(part), array[1:].view("c8"))
    assert np.array_equal(np.from_dlpack(view.view(dtype="i4")), array.view("i4"))
    with pytest.raises(ValueError, match="itemsize"):
        view.view(dtype="f8")
    with pytest.raises(ValueError, match="too small"):
        view.view(StridedLayout.dense((13,), 4))


def test_an_export_outlives_its_buffer(device):
    class Owner:
        memory = pinned(8)

    owner = Owner()
    alive = weakref.ref(owner)
    buffer = cc.Buffer.from_handle(owner.memory.handle, 8, owner=owner)
    array, unused = np.from_dlpack(buffer), buffer.__dlpack__()
    assert (array.ctypes.data, array.dtype, array.shape) == (buffer.handle, np.int8, (8,))
    buffer.close()
    del owner, array
    gc.collect()
    assert alive() is not None
    del unused
    assert alive() is None


def test_a_buffer_says_where_it_is(stream):
    buffer = upload(stream, [1])
    assert (buffer.__dlpack_device__(), pinned(4).__dlpack_device__()) == ((2, 0), (3, 0))
    assert '"dltensor"' in repr(buffer.__dlpack__(dl_device=(2, 0)))
    assert '"dltensor_versioned"' in repr(buffer.__dlpack__(max_version=(1, 0)))
    for options in ({"copy": True}, {"dl_device": (1, 0)}):
        with pytest.raises(BufferError):
            buffer.__dlpack__(**options)
    buffer.close()
    with pytest.raises(RuntimeError, match="closed"):
        buffer.__dlpack__()


def test_a_consumer_waits_for_the_buffers_stream(device, stream, gate, kernels):
    buffer, consumer = upload(stream, [0]), device.create_stream()
    gate.close()
    cc.launch(stream, ONE, kernels["append"], buffer, 1)
    cc.launch(consumer, ONE, kernels["append"], View.from_dlpack(buffer, consumer.handle).ptr, 2)
    gate.open()
    assert download(consumer, buffer) == [12]


class Placed:
    """A copy of a flat NumPy array in some kind of memory, to be viewed as NumPy views that."""

    def __init__(self, place, host, stream):
        self.host, self.stream = host, stream
        if place == "pageable":
            self.memory = host.copy()
            self.whole = View.from_array_interface(self.memory)
        else:
            self.memory = (
                pinned(host.nbytes) if place == "pinned" else upload(stream, host, host.dtype)
            )
            self.memory.copy_from(host, stream=stream)
            self.whole = View.from_buffer(self.memory, host.shape, dtype=host.dtype)

    def part(self, shape, order, index):
        layout = self.whole.layout[: int(np.prod(shape))].reshaped(shape).permuted(order)[index]
        return self.whole.view(layout), self.host[: np.prod(shape)].reshape(shape).transpose(order)[
            index
        ]

    def content(self):
        if isinstance(self.memory, np.ndarray):
            return self.memory
        return self.memory.copy_to(np.empty_like(self.host), stream=self.stream)


@st.composite
def parts(draw, shape):
    """The shape of a whole, an order of its axes, and slices of that which give `shape`."""
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    whole = [0] * len(shape)
    for axis, extent, step in zip(order, shape, steps, strict=True):
        whole[axis] = extent * abs(step)
    return tuple(whole), tuple(order), tuple(slice(None, None, step) for step in steps)


PLACES = st.sampled_from(["pageable", "pinned", "device"])


@given(st.data(), arrays.array_shapes(max_side=4), st.sampled_from(["u1", "i2", "f4", "c16", "S3"]))
@settings(deadline=None, derandomize=True, max_examples=300)
def test_copies_agree_with_numpy(device, data, shape, dtype):
    stream = device.create_stream()
    values = np.arange(512).astype(dtype)
    source = Placed(data.draw(PLACES), values, stream)
    overlaps = data.draw(st.booleans())
    target = source if overlaps else Placed(data.draw(PLACES), values[::-1].copy(), stream)
    read, expected = source.part(*data.draw(parts(shape[data.draw(st.integers(0, 1)) :] or (1,))))
    written, result = target.part(*data.draw(parts(shape)))
    result[...] = expected.copy()
    written.copy_from(read, stream)
    assert np.array_equal(target.content(), target.host)


def test_either_side_of_a_copy_may_be_an_array(stream):
    view = View.from_buffer(upload(stream, [0] * 6), (2, 3), dtype="i4")
    view.copy_from(np.arange(6, dtype="i4").reshape(3, 2).T, stream)
    result = np.empty((2, 3), "i4")
    view.copy_to(result)
    assert result.tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_copy_takes_scratch_memory_from_the_allocator(device, stream):
    class Counting(cc.MemoryResource):
        is_device_accessible, is_host_accessible, device_id, count = True, False, 0, 0

        def allocate(self, size, *, stream):
            self.count += 1
            return device.allocate(size, stream=stream)

    allocator, array = Counting(), DLPackArray(stream, [0] * 4, index=slice(None, None, 2))
    array.view.copy_from(np.ones(2, "i4"), stream, allocator)
    assert (download(stream, array.buffer), allocator.count) == ([1, 0, 1, 0], 1)


def test_a_copy_that_would_lose_something_is_refused(stream):
    buffer = upload(stream, [0] * 4)
    view = View.from_buffer(buffer, (4,), dtype="i4")
    for target, source, error, message in (
        (view, np.zeros(4, "f4"), TypeError, "cannot convert float32 to int32"),
        (view, np.zeros(3, "i4"), ValueError, "cannot be broadcast"),
        (View.from_buffer(buffer, (4,), (0,), dtype="i4"), view, ValueError, "overlaps itself"),
        (
            View.from_buffer(buffer, (4,), dtype="i4", is_readonly=True),
            view,
            ValueError,
            "read-only",
        ),
    ):
        with pytest.raises(error, match=message):
            target.copy_from(source, stream)


def test_an_export_leaves_a_capture_of_the_buffers_stream_whole(stream):
    buffer = upload(stream, [0])
    builder = stream.create_graph_builder().begin_building()
    buffer.fill(1, stream=builder)
    buffer.__dlpack__()
    builder.end_building().complete().launch(stream)
    assert download(stream, buffer) == [0x01010101]
