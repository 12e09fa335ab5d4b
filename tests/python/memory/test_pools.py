import ctypes
import weakref

import pytest

import cupola as cc
from helpers import ONE, download, live, upload

MIB = 1 << 20


def test_a_pool_of_its_own_counts_what_it_hands_out(device, stream):
    pool = cc.DeviceMemoryResource(device, cc.DeviceMemoryResourceOptions())
    figures = pool.attributes
    assert (pool.is_handle_owned, pool.is_ipc_enabled, pool.uuid) == (True, False, None)
    assert pool.handle != cc.DeviceMemoryResource(device).handle
    buffer = pool.allocate(1000, stream=stream)
    assert figures.reserved_mem_current >= figures.used_mem_current == 1000
    buffer.close()
    stream.sync()
    assert (figures.used_mem_current, figures.used_mem_high) == (0, 1000)
    assert figures.reserved_mem_high > figures.reserved_mem_current == 0
    assert figures.reuse_allow_opportunistic is True
    assert repr(figures).startswith(
        "_MemPoolAttributes(release_threshold=0, reserved_mem_current=0"
    )


def test_the_devices_pool_is_borrowed_and_keeps_its_memory(device):
    pool = cc.DeviceMemoryResource(device)
    assert not pool.is_handle_owned
    assert pool.attributes.release_threshold == 2**64 - 1
    assert weakref.ref(pool)() is pool


def test_trimming_gives_back_what_is_unused(python, device):
    script = """
        from helpers import cc, download, upload
        stream = cc.Device().create_stream()
        pool = cc.DeviceMemoryResource(stream.device)
        kept = upload(stream, [7])
        pool.allocate(256 << 20, stream=stream).close()
        stream.sync()
        before = pool.attributes.reserved_mem_current
        pool.trim(before)
        assert pool.attributes.reserved_mem_current == before > 256 << 20
        builder = stream.device.create_graph_builder().begin_building("global")
        pool.trim()
        builder.end_building()
        assert 0 < pool.attributes.reserved_mem_current < 256 << 20
        print(download(stream, kept))
    """
    assert python(script) == "[7]\n"


def test_a_mapped_pool_is_not_trimmed(device):
    pool = cc.DeviceMemoryResource(device, {"ipc_enabled": True})
    mapped = cc.DeviceMemoryResource.from_allocation_handle(device, int(pool.allocation_handle))
    with pytest.raises(RuntimeError, match="only its exporter"):
        mapped.trim()


def test_a_pool_stops_at_its_max_size(device, stream):
    pool = cc.DeviceMemoryResource(device, {"max_size": 2 * MIB})
    with pytest.raises(cc.CUDAOutOfMemoryError, match="max_size"):
        pool.allocate(64 * MIB, stream=stream)
    assert pool.allocate(MIB, stream=stream).size == MIB


@pytest.mark.simulator("it counts the driver's objects")
def test_a_closed_pool_lasts_as_long_as_its_buffers(device, stream):
    before = live("pool")
    pool = cc.DeviceMemoryResource(device, {"ipc_enabled": True})
    buffer = pool.allocate(4, stream=stream)
    pool.close()
    assert (pool.handle, pool.uuid, pool.is_ipc_enabled) == (0, None, False)
    with pytest.raises(RuntimeError, match="has been closed"):
        _ = pool.attributes
    buffer.fill(1, stream=stream)
    assert (download(stream, buffer), live("pool")) == ([0x01010101], before + 1)
    buffer.close()
    assert live("pool") == before


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: cc.DeviceMemoryResource(0, 3), TypeError, "DeviceMemoryResourceOptions"),
        (lambda: cc.DeviceMemoryResource(0, {"size": 1}), TypeError, "no field size"),
        (lambda: cc.DeviceMemoryResource(0, {"max_size": -1}), OverflowError, "max_size"),
        (lambda: cc.PinnedMemoryResource({"numa_id": -1}), ValueError, "numa_id must be >= 0"),
        (lambda: cc.PinnedMemoryResource({"numa_id": 9999}), cc.CUDAError, "cuMemPoolCreate"),
    ],
)
def test_bad_options_are_refused(device, make, error, text):
    with pytest.raises(error, match=text):
        make()


@pytest.mark.parametrize(("options", "numa_id"), [(None, -1), ({}, -1), ({"numa_id": 0}, 0)])
def test_kernels_and_the_host_both_reach_a_pinned_pool(stream, kernels, options, numa_id):
    pool = cc.PinnedMemoryResource(options)
    buffer = pool.allocate(4, stream=stream)
    assert (pool.numa_id, pool.is_handle_owned) == (numa_id, options is not None)
    assert (buffer.device_id, buffer.is_host_accessible, buffer.is_managed) == (-1, True, False)
    buffer.fill(0, stream=stream)
    cc.launch(stream, ONE, kernels["add"], buffer, 7)
    stream.sync()
    assert ctypes.c_int.from_address(buffer.handle).value == 7


def test_a_pinned_pool_is_open_to_every_device(stream, peer):
    pool, other = cc.PinnedMemoryResource({}), peer.create_stream()
    buffer = pool.allocate(4, stream=stream)
    stream.sync()
    buffer.fill(2, stream=other)
    pool.allow_access(peer)
    assert download(other, buffer) == [0x02020202]


def test_a_peers_kernel_reaches_buffers_from_before_it_had_access(device, stream, kernels, peer):
    pool, other = cc.DeviceMemoryResource(device, {}), peer.create_stream()
    buffer = pool.allocate(4, stream=stream)
    buffer.copy_from(upload(stream, [1]), stream=stream)
    pool.peer_accessible_by = [peer, device]
    other.wait(stream)
    cc.launch(other, ONE, kernels["add"], buffer, 2)
    stream.wait(other)
    assert download(stream, buffer) == [3]


def test_peer_accessible_by_is_a_live_set(device, peer):
    pool = cc.DeviceMemoryResource(device, {})
    peers, ordinal = pool.peer_accessible_by, peer.device_id
    assert repr(peers) == "PeerAccessibleBySetProxy(set())"
    peers.add(ordinal)
    assert pool.peer_accessible_by == {peer}
    assert [each in peers for each in (peer, ordinal, device, 99, "a")] == [1, 1, 0, 0, 0]
    assert peers | {device} == {peer, device}
    with pytest.raises(ValueError, match="device_id"):
        pool.peer_accessible_by = [99]
    with pytest.raises(TypeError):
        peers.add(None)
    peers &= {ordinal}
    assert list(peers) == [peer]
    peers.symmetric_difference_update([peer])
    assert not peers
    peers.update([ordinal], [device])
    peers.discard(99)
    peers.remove(ordinal)
    with pytest.raises(KeyError):
        peers.remove(peer)


def test_pools_can_be_made_and_dropped_during_a_strict_capture(device, stream):
    builder = device.create_graph_builder().begin_building("global")
    for kind in (lambda options: cc.DeviceMemoryResource(0, options), cc.PinnedMemoryResource):
        assert kind({"ipc_enabled": True}).attributes.used_mem_current == 0
    builder.end_building().complete().launch(stream)


def test_a_subclass_of_a_pool_can_serve_the_device(device, stream, monkeypatch):
    class Padded(cc.DeviceMemoryResource):
        def allocate(self, size, *, stream):
            return super().allocate(size + 60, stream=stream).slice(0, size)

    pool = Padded(device, {})
    monkeypatch.setattr(device, "memory_resource", pool)
    buffer = upload(stream, [5])
    assert (download(stream, buffer), pool.attributes.used_mem_current) == ([5], 64)
    assert buffer.memory_resource is pool


def test_a_subclass_is_told_what_it_lacks(device, stream):
    class Empty(cc.MemoryResource):
        pass

    with pytest.raises(TypeError, match="Empty must implement allocate"):
        Empty().allocate(1, stream=stream)
