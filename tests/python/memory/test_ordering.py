"""Memory outlives the work that uses it, on whichever stream and device that runs."""

import ctypes
import os
import time

import numpy as np
import pytest

import cupola as cc
from cupola.utils import StridedMemoryView
from helpers import ONE, download, upload
from producers import PRODUCERS, DLPackArray, InterfaceArray, capsule_pointer

TWO_LAZY_DEVICES = os.environ | {"CUPOLA_SIM_DEVICES": "2", "CUPOLA_SIM_LAZY": "1"}


class Recording(cc.MemoryResource):
    """Frees nothing, and marks the place in the stream where it was asked to."""

    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def deallocate(self, ptr, size, *, stream):
        self.freed = stream.record()


def as_view(buffer):
    return StridedMemoryView.from_buffer(buffer, (1,), dtype="i4")


USES = {
    "launch": lambda buffer, other, on, add: cc.launch(on, ONE, add, buffer, 1),
    "slice": lambda buffer, other, on, add: cc.launch(on, ONE, add, buffer.slice(0, 4), 1),
    "view": lambda buffer, other, on, add: cc.launch(on, ONE, add, as_view(buffer), 1),
    "fill": lambda buffer, other, on, add: buffer.fill(1, stream=on),
    "copy from": lambda buffer, other, on, add: buffer.copy_to(other, stream=on),
    "copy to": lambda buffer, other, on, add: other.copy_to(buffer, stream=on),
    "view copy": lambda buffer, other, on, add: as_view(other).copy_from(as_view(buffer), on),
    "batch": lambda buffer, other, on, add: cc.utils.copy_batch(on, [buffer], [other]),
    "dlpack": lambda buffer, other, on, add: buffer.__dlpack__(stream=int(on.handle)),
}


@pytest.mark.parametrize("is_borrowed", [False, True])
@pytest.mark.parametrize("use", USES)
def test_a_buffer_is_freed_after_its_use_on_another_stream(stream, gate, kernels, use, is_borrowed):
    home, resource = stream.device.create_stream(), Recording()
    memory, other = upload(home, [0]), upload(home, [0])
    home.sync()
    buffer = cc.Buffer.from_handle(memory.handle, 4, resource, stream=home)
    gate.close()
    on = cc.Stream.from_handle(stream.handle) if is_borrowed else stream
    USES[use](buffer, other, on, kernels["add"])
    del buffer
    assert not resource.freed.is_done
    gate.open()
    stream.device.sync()


def test_such_a_free_holds_up_nothing_on_its_own_stream(device, stream, gate, kernels):
    home = device.create_stream()
    buffer = upload(home, [0])
    home.sync()
    gate.close()
    cc.launch(stream, ONE, kernels["add"], buffer, 1)
    del buffer
    home.sync(timeout=5)
    assert not stream.is_done


@pytest.mark.parametrize("make", PRODUCERS)
def test_a_view_copy_holds_the_arrays_stream_up(make, device, stream, gate):
    theirs, target = device.create_stream(), upload(stream, [0])
    array = make(theirs, [7])
    gate.close()
    as_view(target).copy_from(array, stream)
    array.buffer.fill(0, stream=theirs)
    gate.open()
    assert download(stream, target) == [7]


def test_ordering_can_be_left_to_the_caller(device, stream, gate, kernels):
    array, mine = InterfaceArray(stream, [0]), device.create_stream()
    mine.orders_arrays = False
    gate.close()
    cc.launch(mine, ONE, kernels["add"], array, 1)
    mine.sync(timeout=5)
    assert not stream.is_done


def test_pinned_pool_memory_reaches_the_host_after_its_work(stream):
    pool, targets = cc.PinnedMemoryResource(), [upload(stream, [0]) for _ in range(3)]
    for value, target in enumerate(targets, 1):
        staging = pool.allocate(4, stream=stream)
        np.from_dlpack(staging).view(np.int32)[:] = value
        cc.host_launch(stream, lambda: time.sleep(0.02))
        target.copy_from(staging, stream=stream)
        del staging
    result, other = pool.allocate(4, stream=stream), stream.device.create_stream()
    other.wait(stream)
    targets[2].copy_to(result, stream=other)
    assert np.from_dlpack(result).view(np.int32).tolist() == [3]
    assert [download(stream, target) for target in targets] == [[1], [2], [3]]


def test_a_pools_kind_comes_from_the_pool(device):
    on_device = cc.DeviceMemoryResource(device, {"ipc_enabled": True})
    on_host = cc.PinnedMemoryResource({"ipc_enabled": True})
    with pytest.raises(TypeError, match="holds device memory"):
        cc.PinnedMemoryResource.from_allocation_handle(int(on_device.allocation_handle))
    with pytest.raises(TypeError, match="holds pinned host memory"):
        cc.DeviceMemoryResource.from_allocation_handle(device, int(on_host.allocation_handle))


@pytest.mark.simulator("it needs two devices")
def test_work_on_one_device_stays_there(python):
    script = """
        import ctypes, pickle
        import numpy as np, cupola as cc
        from helpers import ONE, download

        gpu, legacy = cc.Device(1), cc.LEGACY_DEFAULT_STREAM
        source = "__global__ void k(int* x) { *x += 1; }"
        stream = gpu.create_stream()
        kernel = cc.Program(source, "c++", {"arch": "sm_90"}).compile("cubin").get_kernel("k")
        foreign = type("Default", (), {"__cuda_stream__": lambda self: (0, 0)})()
        assert gpu.create_stream(foreign).device == gpu

        buffer = gpu.allocate(4, stream=stream)
        buffer.fill(np.int32(6), stream=stream)
        buffer.__dlpack__(stream=1)
        cc.launch(legacy, ONE, kernel, buffer)
        pinned = cc.PinnedMemoryResource({}).allocate(4, stream=gpu.default_stream)
        buffer.copy_to(pinned, stream=legacy)
        assert np.from_dlpack(pinned).view(np.int32).tolist() == [7]
        shared = cc.DeviceMemoryResource(gpu, {"ipc_enabled": True}).allocate(4, stream=legacy)
        assert pickle.loads(pickle.dumps(shared)) == shared

        flags, is_active = ctypes.c_uint(), ctypes.c_int()
        ask = ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState
        assert (ask(0, ctypes.byref(flags), ctypes.byref(is_active)), is_active.value) == (0, 0)

        elsewhere = cc.Device(0).create_stream()
        pinned.fill(0, stream=elsewhere)
        assert download(elsewhere, pinned) == [0]
    """
    python(script, env=TWO_LAZY_DEVICES)


@pytest.mark.parametrize("dtype", [">f4", "O", [("a", "<i2"), ("b", ">i2")], [("a", "O")]])
def test_memory_that_is_not_its_values_is_not_copied(device, stream, dtype):
    array = np.zeros(2, dtype)
    buffer = device.allocate(array.nbytes, stream=stream)
    for copy in (buffer.copy_from, buffer.copy_to):
        with pytest.raises((TypeError, ValueError), match=r"big-endian|Python objects"):
            copy(array, stream=stream)
    with pytest.raises((TypeError, ValueError), match=r"big-endian|Python objects"):
        StridedMemoryView.from_buffer(buffer, (2,), dtype=dtype)


@pytest.mark.parametrize(
    ("field", "kind", "value", "message"),
    [
        (24, ctypes.c_uint64, 2, "exported a copy"),
        (53, ctypes.c_uint8, 4, "packed several to a byte"),
        (32, ctypes.c_uint64, 0, "no storage"),
    ],
)
def test_a_dlpack_export_that_is_not_its_values_is_refused(
    stream, kernels, field, kind, value, message
):
    class Altered(DLPackArray):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            kind.from_address(capsule_pointer(capsule, b"dltensor_versioned") + field).value = value
            return capsule

    with pytest.raises(ValueError, match=f"argument 1.*{message}"):
        cc.launch(stream, ONE, kernels["add"], Altered(stream, [1]), 1)
