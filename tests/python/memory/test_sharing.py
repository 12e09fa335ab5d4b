import multiprocessing
import os
import pickle
import signal
import socket
import time
import uuid
from concurrent.futures import ProcessPoolExecutor

import pytest

import cupola as cc
import sharing_jobs as jobs
from helpers import eventually

SPAWN = multiprocessing.get_context("spawn")
PAGE = 2 << 20
RESOURCES = {
    "device": lambda: cc.DeviceMemoryResource(0, {"ipc_enabled": True}),
    "pinned": lambda: cc.PinnedMemoryResource({"ipc_enabled": True}),
    "virtual": lambda: cc.VirtualMemoryResource(0),
    "virtual host": lambda: cc.VirtualMemoryResource(
        0, {"location_type": "host_numa", "peers": [0]}
    ),
}


@pytest.fixture(scope="module")
def worker(device):
    """Calls a function in another process, which has freed what it imported when this returns."""
    with ProcessPoolExecutor(1, SPAWN) as executor:

        def call(function, *arguments):
            result = executor.submit(function, *arguments).result()
            executor.submit(int).result()
            return result

        yield call


def filled(stream, kind="device", value=1, size=8):
    buffer = RESOURCES[kind]().allocate(size, stream=stream)
    buffer.fill(value, stream=stream)
    stream.sync()
    return buffer


@pytest.mark.parametrize("kind", RESOURCES)
def test_another_process_reads_and_writes_the_same_memory(stream, worker, kind):
    buffer = filled(stream, kind)
    assert worker(jobs.exchange, buffer, 2) == (b"\1" * 4, True, type(buffer).__name__)
    assert (jobs.head(buffer), buffer.is_mapped) == (b"\2" * 4, False)


def test_a_slice_is_shared_as_that_part(stream, worker):
    buffer = filled(stream, size=12)
    worker(jobs.exchange, buffer.slice(4, 4), 2)
    assert buffer.copy_to(bytearray(12), stream=stream) == b"\1" * 4 + b"\2" * 4 + b"\1" * 4


def test_a_pool_and_a_buffer_can_be_imported_by_hand(stream, worker):
    buffer = filled(stream)
    handle, descriptor = buffer.memory_resource.allocation_handle, buffer.ipc_descriptor
    assert (handle.uuid, descriptor.size) == (buffer.memory_resource.uuid, 8)
    assert not os.get_inheritable(int(handle))
    assert worker(jobs.import_by_hand, handle, descriptor, 3)[0] == b"\1" * 4
    assert jobs.head(buffer) == b"\3" * 4


def test_a_buffer_imported_twice_survives_the_first_close(stream, worker):
    buffer = filled(stream)
    assert worker(jobs.import_twice, pickle.dumps(buffer)) == b"\1" * 4


def test_a_buffer_that_comes_home_is_the_original(stream, worker):
    buffer = filled(stream)
    back = pickle.loads(worker(jobs.repickle, buffer))
    assert (back, back.is_mapped) == (buffer, False)
    buffer.close()
    assert jobs.head(back) == b"\1" * 4


def test_a_buffer_can_be_passed_on_by_a_process_that_then_drops_it(stream, worker):
    buffer = filled(stream)
    assert worker(jobs.load, worker(jobs.repickle, buffer)) == b"\1" * 4


def test_grown_virtual_memory_outlives_its_exporter(stream, worker):
    small = filled(stream, "virtual")
    buffer = small.memory_resource.modify_allocation(small, 3 * PAGE)
    jobs.exchange(buffer, 4)
    exported = buffer.ipc_descriptor
    assert (exported.sizes, exported.size) == ((PAGE, 2 * PAGE), 3 * PAGE)
    rebuilt = type(exported).from_fds(exported.fds, exported.sizes, size=PAGE + 8)
    del small, buffer, exported
    worker(jobs.import_virtual, rebuilt)
    del rebuilt
    assert worker(jobs.end_of_kept) == (PAGE + 8, b"\4" * 4)


def test_a_worker_can_return_virtual_memory_that_it_drops(worker):
    buffer = worker(jobs.make_virtual, 5)
    assert jobs.head(buffer) == b"\5" * 4
    with pytest.raises(RuntimeError, match="pass on its descriptor"):
        pickle.dumps(buffer)
    with pytest.raises(ValueError, match="cannot grow"):
        buffer.memory_resource.modify_allocation(buffer, 2 * PAGE)


def test_an_event_orders_work_in_both_directions(stream, worker, gate):
    source, target = filled(stream, value=1), filled(stream, value=0)
    event = stream.record(options={"ipc_enabled": True})
    worker(len, [event, source, target])  # Setting up for sharing may wait for the device.
    gate.close()
    source.fill(9, stream=stream)
    stream.record(event)
    assert worker(jobs.copy_after, event, source, target) == (False, True)
    assert not event.is_done
    gate.open()
    event.sync()
    assert jobs.head(target) == b"\x09" * 4
    worker(jobs.drop_kept)


def test_descriptors_are_values(stream):
    buffer, event = filled(stream), stream.record(options={"ipc_enabled": True})
    for owner, other in (buffer, filled(stream)), (event, stream.record(None, {"ipc_enabled": 1})):
        copy = pickle.loads(pickle.dumps(owner.ipc_descriptor))
        assert {copy} == {owner.ipc_descriptor} != {other.ipc_descriptor}
        assert pickle.loads(pickle.dumps(owner)) == owner
        with pytest.raises(RuntimeError, match="cannot be instantiated"):
            type(copy)()


def test_what_is_private_says_so(device, stream):
    private = device.allocate(4, stream=stream)
    unshared = cc.VirtualMemoryResource(0, {"handle_type": None}).allocate(1)
    borrowed = cc.Buffer.from_handle(private.handle, 4)
    for thing in (private, private.memory_resource, unshared, borrowed, stream.record()):
        with pytest.raises(RuntimeError, match="not IPC-enabled"):
            pickle.dumps(thing)


def test_bad_handles_and_descriptors_are_refused(stream):
    kind, buffer, virtual = cc.DeviceMemoryResource, filled(stream), filled(stream, "virtual")
    pool, exported = buffer.memory_resource, virtual.ipc_descriptor
    closed = pool.allocation_handle
    closed.close()
    assert (closed.handle, pool.allocation_handle.is_closed) == (-1, False)

    def imported(resource, descriptor):
        return lambda: cc.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream)

    too_long = type(exported).from_fds(exported.fds, exported.sizes, size=PAGE + 1)
    missized = type(exported).from_fds(exported.fds, [2 * PAGE])
    with open(os.devnull) as file:
        for misuse, error, text in [
            (lambda: kind.from_allocation_handle(0, -1), OSError, "Bad file descriptor"),
            (lambda: kind.from_allocation_handle(0, file.fileno()), cc.CUDAError, "as a pool"),
            (lambda: kind.from_allocation_handle(0, closed), RuntimeError, "has been closed"),
            (lambda: int(closed), ValueError, "closed"),
            (lambda: kind.from_registry(uuid.uuid4()), RuntimeError, "was not found"),
            (lambda: pool.register(uuid.uuid4()), ValueError, "cannot also be"),
            (imported(RESOURCES["device"](), buffer.ipc_descriptor), ValueError, "another pool"),
            (imported(pool, exported), TypeError, "IPCBufferDescriptor"),
            (imported(cc.LegacyPinnedMemoryResource(), exported), TypeError, "mr must be"),
            (imported(virtual.memory_resource, too_long), ValueError, "exceeds"),
            (imported(virtual.memory_resource, missized), cc.CUDAError, "cuMemMap"),
            (imported(RESOURCES["virtual host"](), exported), ValueError, "on a device"),
        ]:
            with pytest.raises(error, match=text):
                misuse()


def test_virtual_memory_that_its_sender_has_closed_is_not_found(stream, worker):
    buffer = filled(stream, "virtual")
    pickled = pickle.dumps(buffer)
    buffer.close()
    with pytest.raises(RuntimeError, match="was not found: its sender has closed it"):
        worker(jobs.load, pickled)


@pytest.mark.parametrize("ending", ["is done", "dies"])
def test_a_buffer_stays_until_its_receiver(stream, ending):
    pool = RESOURCES["device"]()
    with ProcessPoolExecutor(1, SPAWN) as executor:
        with pool.allocate(8, stream=stream) as buffer:
            buffer.fill(7, stream=stream)
            pickled = pickle.dumps(buffer)
        executor.submit(jobs.keep, pickled).result()
        following = pool.allocate(8, stream=stream)
        following.fill(9, stream=stream)
        stream.sync()
        assert executor.submit(jobs.head_of_kept).result() == b"\7" * 4
        assert pool.attributes.used_mem_current == 16
        executor.submit(jobs.die if ending == "dies" else jobs.forget_kept).exception()
        assert eventually(lambda: (stream.device.sync(), pool.attributes.used_mem_current)[1] == 8)


def test_a_process_pool_takes_temporaries_and_returns_buffers(device, stream):
    pool = RESOURCES["device"]()

    def temporary(value):
        buffer = pool.allocate(4, stream=stream)
        cc.host_launch(stream, lambda: time.sleep(0.01))
        buffer.fill(value, stream=stream)
        return buffer

    with SPAWN.Pool(1) as workers:
        results = workers.imap(jobs.copy_to_own_pool, map(temporary, range(5)))
        assert [jobs.head(result)[0] for result in results] == list(range(5))


def test_a_pickle_is_read_while_the_last_lease_on_its_sender_ends(device, worker, monkeypatch):
    first, second = (worker(jobs.pickled_buffer, value) for value in (1, 2))
    waiting, heads, close = [], [], socket.socket.close

    def close_and_read(connection):  # As another thread may, since closing releases the GIL.
        close(connection)
        if waiting:
            heads.append(jobs.load(waiting.pop())[0])

    monkeypatch.setattr(socket.socket, "close", close_and_read)
    buffer = pickle.loads(first)
    waiting.append(second)
    del buffer
    assert eventually(lambda: device.sync() or heads == [2])


def test_an_importer_keeps_no_descriptors(stream, worker):
    def count_after_a_round():
        for kind in RESOURCES:
            worker(jobs.exchange, filled(stream, kind), 0)
        return worker(jobs.drop_kept)

    assert count_after_a_round() == count_after_a_round()


def test_a_mapped_pool_outlasts_its_queued_frees_and_leaves_no_descriptor(stream, gate):
    original = filled(stream)
    handle, descriptor = original.memory_resource.allocation_handle, original.ipc_descriptor
    before = jobs.descriptor_count()
    pool = cc.DeviceMemoryResource.from_allocation_handle(0, int(handle))
    imported = cc.Buffer.from_ipc_descriptor(pool, descriptor, stream=stream)
    gate.close()
    del pool, imported
    assert jobs.descriptor_count() > before
    gate.open()
    assert eventually(
        lambda: stream.is_done
    )  # Unlike a sync, this tells the driver's pools nothing.
    cc.collect()
    assert jobs.descriptor_count() <= before


@pytest.mark.parametrize("has_received", [False, True])
def test_a_peer_that_dies_leaves_no_descriptors_behind(device, python, has_received):
    """In a process of its own, since any other child might still read the pickles."""
    script = f"""
        sys.path.append({os.path.dirname(__file__)!r})
        import test_sharing
        if __name__ == "__main__":
            test_sharing.outlive_a_peer({has_received})
    """
    python(script)


def outlive_a_peer(has_received):
    stream = cc.Device(0).create_stream()

    def make_things():
        buffers = [filled(stream, kind) for kind in RESOURCES]
        pool = buffers[0].memory_resource
        return [*buffers, pool, pool.allocation_handle, stream.record(None, {"ipc_enabled": True})]

    with ProcessPoolExecutor(1, SPAWN) as executor:  # Whatever starts on first use has started.
        executor.submit(len, make_things()).result()
    stream.device.sync()
    before = jobs.descriptor_count()

    things = make_things()
    ours, theirs = SPAWN.Pipe()
    target, arguments = (jobs.die, things) if has_received else (jobs.die_when_mail_comes, [theirs])
    child = SPAWN.Process(target=target, args=arguments)
    child.start()
    ours.send(things)
    child.join()
    assert child.exitcode == -signal.SIGKILL
    for thing in (*things, ours, theirs, child):
        thing.close()
    stream.device.sync()
    assert eventually(lambda: jobs.descriptor_count() <= before)


def test_an_unread_pickle_keeps_a_dropped_buffer_only_for_a_while(device, python):
    python("""
        import pickle, weakref
        import cupola as cc
        from cupola import _lease_server
        from helpers import eventually

        _lease_server.GRACE_SECONDS = 0.1
        buffer = cc.VirtualMemoryResource(0).allocate(1)
        pickle.dumps(buffer)
        watched = weakref.ref(buffer)
        del buffer
        assert eventually(lambda: watched() is None)
    """)


def test_a_pickle_from_a_process_that_has_ended_says_so(device, python):
    pickled = python("""
        import pickle
        import cupola as cc
        print(pickle.dumps(cc.DeviceMemoryResource(0, {"ipc_enabled": True})).hex())
    """)
    with pytest.raises(RuntimeError, match="has ended"):
        pickle.loads(bytes.fromhex(pickled))


def test_memory_is_found_on_its_device_whatever_the_ordinals(peer, python):
    buffer = cc.DeviceMemoryResource(peer, {"ipc_enabled": True}).allocate(
        4, stream=peer.default_stream
    )
    buffer.fill(7, stream=peer.default_stream)
    peer.sync()
    script = """
        import pickle, sharing_jobs
        buffer = pickle.loads(bytes.fromhex(sys.argv[1]))
        print(buffer.device_id, sharing_jobs.head(buffer).hex())
    """
    only_peer = {**os.environ, "CUDA_VISIBLE_DEVICES": f"GPU-{peer.uuid}"}
    assert python(script, pickle.dumps(buffer).hex(), env=only_peer) == "0 07070707\n"


@pytest.mark.simulator("a GPU promises nothing here")
def test_a_record_whose_process_has_died_holds_nobody_up(stream, python):
    event = stream.record(options={"ipc_enabled": True})
    script = """
        import os, pickle, time
        import cupola as cc
        event, stream = pickle.loads(bytes.fromhex(sys.argv[1])), cc.Device().create_stream()
        cc.host_launch(stream, lambda: time.sleep(60))
        print(stream.record(event).is_done, flush=True)
        os._exit(0)
    """
    assert python(script, pickle.dumps(event).hex()) == "False\n"
    event.sync(timeout=10)
