import weakref

import numpy as np
import pytest

import cupola as cc
from helpers import download, upload


@pytest.mark.parametrize(
    ("value", "word"), [(0x7F, 0x7F7F7F7F), (b"\x01\x02", 0x02010201), (np.float32(1), 0x3F800000)]
)
def test_fill(stream, value, word):
    buffer = upload(stream, [0, 0])
    buffer.fill(value, stream=stream)
    assert download(stream, buffer) == [word, word]


@pytest.mark.parametrize(
    ("value", "error"),
    [(256, OverflowError), (-1, OverflowError), (b"abc", ValueError), (1.0, TypeError)],
)
def test_a_bad_fill_value_is_refused(stream, value, error):
    with pytest.raises(error, match="value"):
        upload(stream, [0, 0, 0]).fill(value, stream=stream)


def test_copies_go_through_pinned_memory_and_back(stream):
    pinned = cc.LegacyPinnedMemoryResource().allocate(8)
    assert upload(stream, [1, 2]).copy_to(pinned, stream=stream) is pinned
    assert download(stream, pinned.copy_to(stream=stream)) == [1, 2]
    assert (pinned.is_host_accessible, pinned.is_device_accessible, pinned.device_id) == (
        True,
        True,
        -1,
    )
    with pytest.raises(ValueError, match="sizes mismatch"):
        pinned.copy_from(b"abc", stream=stream)
    with pytest.raises(BufferError):
        pinned.copy_to(b"readonly", stream=stream)


def test_a_buffer_knows_its_resource(device, stream):
    pool = cc.DeviceMemoryResource(device)
    assert isinstance(pool, cc.MemoryResource)
    assert pool.allocate(4, stream=stream).memory_resource is pool
    assert upload(stream, [1]).memory_resource is device.memory_resource


def test_an_exhausted_device_raises_a_memory_error(device, stream):
    with pytest.raises(MemoryError, match=r"MiB free.*CUDA_ERROR_OUT_OF_MEMORY") as raised:
        device.allocate(2 * device.memory_usage.total, stream=stream)
    assert isinstance(raised.value, cc.CUDAError)
    assert raised.value.code == 2
    assert device.memory_usage.free > 2**30, "the pool does not keep what it gathered"


def test_borrowed_memory_keeps_its_owner(stream):
    owner = upload(stream, [1, 2])
    view, watched = cc.Buffer.from_handle(owner.handle + 4, 4, owner=owner), weakref.ref(owner)
    del owner
    assert view.owner is watched()
    assert download(stream, view) == [2]
    view.close()
    assert watched() is None


class Recording(cc.MemoryResource):
    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def __init__(self):
        self.pool, self.held, self.freed_on = cc.DeviceMemoryResource(0), {}, []

    def allocate(self, size, *, stream):
        inner = self.pool.allocate(size, stream=stream)
        self.held[inner.handle] = inner
        return cc.Buffer.from_handle(inner.handle, size, self, stream=stream)

    def deallocate(self, ptr, size, *, stream):
        self.freed_on.append(stream)
        self.held.pop(ptr).close(stream)


def test_a_resource_written_in_python_can_serve_the_device(device, stream, monkeypatch):
    resource, other = Recording(), device.create_stream()
    monkeypatch.setattr(device, "memory_resource", resource)
    first, second = upload(stream, [1]), upload(stream, [2])
    assert first.memory_resource is resource
    assert download(stream, first.copy_to(stream=stream)) == [1]
    second.close(other)
    del first
    assert resource.freed_on == [stream, other, stream]


def test_a_failed_free_is_a_warning(stream):
    resource = Recording()
    buffer = resource.allocate(4, stream=stream)
    resource.held.clear()
    with pytest.warns(cc.CUDAWarning, match=r"(?s)buffer of 4 bytes.*KeyError"):
        buffer.close()
