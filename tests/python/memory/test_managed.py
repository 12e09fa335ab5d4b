import ctypes
import mmap
import pickle

import pytest

import cupola as cc
from cupola import Host, utils
from helpers import ONE, download, upload

pytestmark = pytest.mark.simulator("managed memory is not to be run on a real GPU")


@pytest.fixture
def managed(stream):
    return lambda size=4: cc.ManagedMemoryResource().allocate(size, stream=stream)


def test_there_is_one_host_for_each_place():
    places = [Host(), Host(1), Host.numa_current()]
    assert repr(places) == "[Host(), Host(numa_id=1), Host.numa_current()]"
    assert len({*places, Host(), Host(numa_id=1), Host(is_numa_current=True)}) == 3
    assert all(pickle.loads(pickle.dumps(place)) is place for place in places)
    for bad in (-1, True, "0"):
        with pytest.raises(ValueError, match="non-negative int"):
            Host(bad)
    with pytest.raises(ValueError, match="mutually exclusive"):
        Host(0, is_numa_current=True)


def test_kernels_and_the_host_share_managed_memory(device, stream, kernels, managed, monkeypatch):
    buffer = managed()
    stream.sync()
    value = ctypes.c_int.from_address(buffer.handle)
    value.value = 4
    cc.launch(stream, ONE, kernels["add"], buffer, 5)
    stream.sync()
    assert value.value == 9
    assert (buffer.is_managed, buffer.is_host_accessible, buffer.device_id) == (True, True, -1)
    monkeypatch.setattr(device, "memory_resource", buffer.memory_resource)
    kin = [buffer.copy_to(stream=stream), buffer.slice(0, 2), device.allocate(4, stream=stream)]
    assert {type(each) for each in kin} == {cc.ManagedBuffer}


@pytest.mark.parametrize(
    ("options", "location"),
    [
        ((), None),
        ((0,), ("device", 0)),
        ((0, "device"), ("device", 0)),
        ((-1,), ("host", None)),
        ((None, "host"), ("host", None)),
        ((0, "host_numa"), ("host_numa", 0)),
        ((None, "host_numa"), ("host_numa", 0)),
    ],
)
def test_a_pool_knows_where_it_prefers(device, options, location):
    pool = cc.ManagedMemoryResource(cc.ManagedMemoryResourceOptions(*options))
    assert pool.preferred_location == location
    assert pool.device_id == (0 if location == ("device", 0) else -1)


@pytest.mark.parametrize(
    "options", [(-2,), (99,), (None, "device"), (0, "host"), (-1, "host_numa"), (0, "moon")]
)
def test_a_place_that_cannot_be_is_refused(device, options):
    with pytest.raises(ValueError, match=r"must be|not a valid"):
        cc.ManagedMemoryResource(cc.ManagedMemoryResourceOptions(*options))


def test_advice_reads_back(device, managed):
    buffer = managed()
    assert (buffer.read_mostly, buffer.preferred_location) == (False, None)
    for value in (True, False):
        buffer.read_mostly = value
        assert buffer.read_mostly is value
    for place in (device, Host(), Host(0), None):
        buffer.preferred_location = place
        assert buffer.preferred_location is place
    buffer.preferred_location = Host.numa_current()
    assert buffer.preferred_location is Host(0)


def test_pages_that_differ_have_no_common_advice(device, managed):
    whole = managed(2 * mmap.PAGESIZE)
    first = whole.slice(8, 8)
    first.read_mostly, first.preferred_location = True, device
    assert (whole.read_mostly, whole.preferred_location) == (False, None)
    assert whole.slice(0, mmap.PAGESIZE).preferred_location is device


def test_accessed_by_is_a_live_set(device, managed):
    buffer = managed()
    accessors = buffer.accessed_by
    accessors.add(device)
    buffer.accessed_by |= {Host()}
    assert accessors == {device, Host()}
    with pytest.raises(ValueError, match="host_numa"):
        buffer.accessed_by = [Host(0)]
    with pytest.raises(TypeError, match="a Device or a Host"):
        accessors.add(0)
    accessors.discard(device)
    assert repr(accessors) == "AccessedBySetProxy({Host()})"


def test_a_prefetch_keeps_the_contents_and_a_discard_does_not(device, stream, managed):
    buffer = managed()
    assert buffer.last_prefetch_location is None
    for change, place, is_kept in [
        (lambda: buffer.prefetch(device, stream=stream), device, True),
        (lambda: buffer.discard(stream=stream), device, False),
        (lambda: buffer.discard_prefetch(Host(), stream=stream), Host(), False),
    ]:
        buffer.fill(0, stream=stream)
        change()
        assert buffer.last_prefetch_location is place
        assert (download(stream, buffer) == [0]) is is_kept


def test_batches_take_one_location_or_one_each(device, stream, managed):
    buffers = [managed(), managed(0), managed(), managed()]
    utils.prefetch_batch(stream, buffers, device)
    assert [each.last_prefetch_location for each in buffers] == [device, None, device, device]
    utils.discard_prefetch_batch(stream, buffers, [Host(), device, Host(), Host(0)])
    assert [each.last_prefetch_location for each in buffers] == [Host(), None, Host(), Host(0)]
    buffers[3].fill(0, stream=stream)
    utils.discard_batch(stream, buffers)
    assert download(stream, buffers[3]) != [0]


@pytest.mark.cuda(13, "discarding")
def test_misuse_is_refused_before_anything_moves(device, stream, managed):
    good, plain = managed(), upload(stream, [1])
    wrapped = cc.ManagedBuffer.from_handle(plain.handle, 4, owner=plain)
    builder = device.create_graph_builder().begin_building()
    for misuse, error, text in [
        (lambda: wrapped.prefetch(device, stream=stream), ValueError, "managed-memory"),
        (lambda: wrapped.read_mostly, ValueError, "managed-memory"),
        (lambda: good.prefetch(None, stream=stream), ValueError, "location is required"),
        (lambda: good.prefetch(0, stream=stream), TypeError, "a Device or a Host"),
        (lambda: good.prefetch(device, stream=builder), RuntimeError, "capturing"),
        (lambda: good.discard(stream=cc.LEGACY_DEFAULT_STREAM), cc.CUDAError, "legacy default"),
        (lambda: utils.prefetch_batch(stream, [good, plain], device), ValueError, "managed-memory"),
        (lambda: utils.prefetch_batch(stream, [good], [device] * 2), ValueError, "length 2"),
        (lambda: utils.discard_batch(stream, good), TypeError, "sequence of Buffers"),
        (lambda: utils.discard_batch(stream, []), ValueError, "empty"),
        (lambda: pickle.dumps(good), RuntimeError, "not IPC-enabled"),
    ]:
        with pytest.raises(error, match=text):
            misuse()
    builder.end_building()
    assert good.last_prefetch_location is None
