import ctypes
import gc
import os
import pickle

import pytest

import cupola as cc
from helpers import ONE, download, live

PAGE = 2 << 20


@pytest.fixture
def resource(device):
    return cc.VirtualMemoryResource(device)


def word(stream, buffer, offset=0):
    return download(stream, buffer.slice(offset, 4))[0]


def test_a_buffer_is_rounded_up_and_knows_its_resource(device, stream, resource):
    buffer = resource.allocate(5)
    assert isinstance(buffer, cc.VirtualMemoryBuffer)
    assert (buffer.size, buffer.device_id, buffer.is_host_accessible) == (PAGE, 0, False)
    assert buffer.memory_resource is resource
    assert (resource.device, resource.config) == (device, cc.VirtualMemoryResourceOptions())
    assert repr(resource) == f"<VirtualMemoryResource device={device!r}>"
    assert resource.modify_allocation(buffer, PAGE) == buffer
    assert buffer.slice(0, 4).copy_to(stream=stream).size == 4
    assert resource.modify_allocation(resource.allocate(0), 1).size == PAGE


def test_a_buffer_grows_in_place_with_its_contents(stream, kernels, resource):
    buffer = resource.allocate(PAGE, stream=stream)
    address = buffer.handle
    for pages in (1, 2, 3, 4):
        buffer = resource.modify_allocation(buffer, pages * PAGE)
        last = buffer.slice(buffer.size - PAGE, PAGE)
        last.fill(0, stream=stream)
        cc.launch(stream, ONE, kernels["add"], last, pages)
    assert (buffer.handle, buffer.size) == (address, 4 * PAGE)
    assert download(stream, buffer)[:: PAGE // 4] == [1, 2, 3, 4]


def test_beyond_its_reserve_a_buffer_moves_but_is_the_same_memory(stream, resource):
    old = resource.allocate(PAGE, stream=stream, reserve=2 * PAGE)
    full = resource.modify_allocation(old, 2 * PAGE)
    moved = resource.modify_allocation(full, 3 * PAGE)
    assert old.handle == full.handle != moved.handle
    old.fill(1, stream=stream)
    old.close()
    full.close()
    assert word(stream, moved) == 0x01010101


def test_two_buffers_grown_from_one_have_their_own_ends(stream, resource):
    base = resource.allocate(PAGE, stream=stream)
    first, second = (resource.modify_allocation(base, 2 * PAGE) for _ in range(2))
    first.fill(1, stream=stream)
    second.slice(PAGE, PAGE).fill(2, stream=stream)
    ends = [word(stream, each, PAGE) for each in (first, second)]
    assert (word(stream, second), ends) == (0x01010101, [0x01010101, 0x02020202])
    first.close()
    assert resource.modify_allocation(base, 3 * PAGE).handle == base.handle


def test_growing_does_not_wait_and_closing_does(stream, kernels, gate, resource):
    buffer = resource.allocate(PAGE, stream=stream)
    if cc.simulator.is_enabled():  # A real driver may wait while it maps.
        gate.close()
        buffer = resource.modify_allocation(buffer, 2 * PAGE)
        assert not stream.is_done
    cc.launch(stream, ONE, kernels["add"], buffer, 1)
    gate.open()
    buffer.close()
    assert stream.is_done


def test_a_graph_keeps_a_buffer_mapped(device, stream, resource):
    buffer, result = resource.allocate(1, stream=stream), device.allocate(4, stream=stream)
    buffer.fill(3, stream=stream)
    builder = device.create_graph_builder().begin_building()
    buffer.slice(0, 4).copy_to(result, stream=builder)
    buffer.close()
    builder.end_building().complete().launch(stream)
    assert download(stream, result) == [0x03030303]


@pytest.mark.parametrize(
    "config",
    [
        {"location_type": "host", "handle_type": None},
        {"location_type": "host_numa", "numa_id": 0},
        {"location_type": "host_numa_current"},
    ],
)
def test_memory_on_the_host_is_reached_by_it_and_by_its_peers(device, stream, kernels, config):
    assert not cc.VirtualMemoryResource(device, config).is_device_accessible
    resource = cc.VirtualMemoryResource(device, {**config, "peers": [device]})
    buffer = resource.modify_allocation(resource.allocate(1), 2 * PAGE)
    assert (resource.device, buffer.device_id, buffer.is_host_accessible) == (None, -1, True)
    value = ctypes.c_int.from_address(buffer.handle + PAGE)
    value.value = 1
    cc.launch(stream, ONE, kernels["add"], buffer.slice(PAGE, 4), 2)
    stream.sync()
    assert value.value == 3


def test_a_peer_reaches_memory_that_lists_it(device, kernels, peer):
    stream = peer.create_stream()
    buffer = cc.VirtualMemoryResource(device, {"peers": [peer]}).allocate(1, stream=stream)
    buffer.fill(0, stream=stream)
    cc.launch(stream, ONE, kernels["add"], buffer, 6)
    assert word(stream, buffer) == 6


def test_alignment_is_kept(device):
    resource = cc.VirtualMemoryResource(device, {"addr_align": 32 * PAGE, "granularity": "minimum"})
    assert [resource.allocate(1).handle % (32 * PAGE) for _ in range(3)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ({"location_type": "moon"}, "'moon' is not a valid"),
        ({"self_access": "w"}, "Choose from None, r, rw"),
        ({"location_type": "host"}, "cannot be shared"),
        ({"handle_type": "win32_kmt"}, "Windows"),
        ({"addr_align": 3}, "power of two"),
        ({"numa_id": 0}, "host_numa"),
        ({"peers": [99]}, "device_id"),
    ],
)
def test_a_bad_config_is_refused_at_once(device, config, text):
    with pytest.raises(ValueError, match=text):
        cc.VirtualMemoryResource(device, config)


def test_only_its_own_whole_buffers_grow(device, stream, resource):
    buffer = resource.allocate(1)
    for other in (buffer.slice(0, 4), device.allocate(4, stream=stream)):
        with pytest.raises(ValueError, match="a whole one"):
            resource.modify_allocation(other, 2 * PAGE)
    with pytest.raises(ValueError, match="handle_type"):
        resource.modify_allocation(buffer, 2 * PAGE, {"handle_type": None})
    with pytest.raises(ValueError, match="not a buffer of this"):
        resource.deallocate(buffer.handle + 8, 8)
    with pytest.raises(ValueError, match="reserve"):
        resource.allocate(2 * PAGE, reserve=PAGE)
    for size in (2 * device.memory_usage.total, 2**64 - 1):
        with pytest.raises(cc.CUDAOutOfMemoryError):
            resource.modify_allocation(buffer, size)


@pytest.mark.simulator("it makes the driver fail")
@pytest.mark.parametrize("reserve", [PAGE, 2 * PAGE])
def test_a_growth_that_fails_at_any_step_changes_nothing(device, stream, resource, reserve):
    simulator = ctypes.CDLL("libcuda.so.1")
    buffer = resource.allocate(PAGE, stream=stream, reserve=reserve)
    buffer.fill(1, stream=stream)
    stream.sync()

    def holdings():
        return live("allocation"), device.memory_usage.free, len(os.listdir("/proc/self/fd"))

    gc.collect()  # What earlier tests dropped must not go meanwhile.
    device.sync()
    before = holdings()
    steps = [(b"cuMemCreate", 1), (b"cuMemMap", 1), (b"cuMemSetAccess", 1)]
    if reserve == PAGE:
        steps += [(b"cuMemAddressReserve", 1), (b"cuMemMap", 2), (b"cuMemSetAccess", 2)]
    for function, nth in steps:
        simulator.cupolaSimFailCall(function, nth, 999)
        with pytest.raises(cc.CUDAError, match=function.decode()):
            resource.modify_allocation(buffer, 2 * PAGE)
        assert holdings() == before
    grown = resource.modify_allocation(buffer, 2 * PAGE)
    assert (word(stream, grown), grown.handle == buffer.handle) == (0x01010101, reserve > PAGE)
    grown.close()
    assert holdings() == before


def test_a_resource_pickles_with_its_config(device):
    resource = cc.VirtualMemoryResource(device, {"granularity": "minimum"})
    assert pickle.loads(pickle.dumps(resource)).config == resource.config


def test_a_fabric_descriptor_is_plain_bytes():
    make = cc.VirtualMemoryFabricBufferDescriptor.from_handles
    descriptor = make([bytes(range(64))], [4096], size=100, owner_uuid="a")
    assert pickle.loads(pickle.dumps(descriptor)) == descriptor != make([bytes(64)], [4096])
    for handles, sizes, size in (([b"short"], [1], None), ([bytes(64)], [0], None), ([], [], 1)):
        with pytest.raises(ValueError):
            make(handles, sizes, size=size)


@pytest.mark.simulator("a GPU needs an IMEX channel for it")
def test_a_buffer_is_shared_by_its_fabric_handles(python):
    script = """
    import multiprocessing, pytest, cupola as cc

    def read(buffer):
        return buffer.slice(0, 2).copy_to(bytearray(2), stream=cc.Device().default_stream)

    if __name__ == "__main__":
        stream = cc.Device().create_stream()
        resource = cc.VirtualMemoryResource(0, {"handle_type": "fabric"})
        buffer = resource.allocate(1, stream=stream)
        buffer.fill(7, stream=stream)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(read, [buffer]) == bytes([7, 7])
        descriptor = buffer.ipc_descriptor
        buffer.close()
        stream.sync()
        cc.collect()
        with pytest.raises(cc.CUDAError, match="exporter must still have"):
            cc.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream)
    """
    python(script, env=os.environ | {"CUPOLA_SIM_IMEX": "1"})
