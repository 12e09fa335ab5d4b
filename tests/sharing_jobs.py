"""What the tests of shared memory run in other processes."""

import os
import pickle
import signal

import cupola as cc

kept = []


def descriptor_count():
    return len(os.listdir("/proc/self/fd"))


def head(buffer):
    stream = cc.Device().default_stream
    return bytes(buffer.slice(0, 4).copy_to(bytearray(4), stream=stream))


def exchange(buffer, value):
    """Fills the buffer, and returns what it began with."""
    before, stream = head(buffer), cc.Device().create_stream()
    buffer.fill(value, stream=stream)
    stream.sync()
    return before, buffer.is_mapped, type(buffer).__name__


def import_by_hand(handle, descriptor, value):
    pool = cc.DeviceMemoryResource.from_allocation_handle(0, int(handle))
    assert (pool.is_mapped, pool.uuid) == (True, None)
    assert pool.register(handle.uuid) is pool is cc.DeviceMemoryResource.from_registry(handle.uuid)
    stream = cc.Device().default_stream
    try:
        pool.allocate(4, stream=stream)
    except TypeError:
        return exchange(cc.Buffer.from_ipc_descriptor(pool, descriptor, stream=stream), value)
    raise AssertionError("a mapped pool allocated")


def import_twice(pickled):
    first, second = pickle.loads(pickled), pickle.loads(pickled)
    assert first.memory_resource is second.memory_resource
    first.close()
    cc.Device().sync()
    return head(second)


def import_virtual(descriptor):
    resource, stream = cc.VirtualMemoryResource(0), cc.Device().default_stream
    kept.append(cc.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream))


def end_of_kept():
    buffer = kept.pop()
    return buffer.size, head(buffer.slice(buffer.size - 4, 4))


def make_virtual(value):
    buffer = cc.VirtualMemoryResource(0).allocate(1)
    exchange(buffer, value)
    return buffer


def keep(pickled):
    kept.append(pickle.loads(pickled))


def head_of_kept():
    return head(kept[-1])


def forget_kept():
    kept.clear()


def copy_to_own_pool(buffer):
    stream = cc.Device().create_stream()
    copy = cc.DeviceMemoryResource(0, {"ipc_enabled": True}).allocate(buffer.size, stream=stream)
    return buffer.copy_to(copy, stream=stream)


def pickled_buffer(value):
    stream = cc.Device().create_stream()
    buffer = cc.DeviceMemoryResource(0, {"ipc_enabled": True}).allocate(4, stream=stream)
    buffer.fill(value, stream=stream)
    stream.sync()
    return pickle.dumps(buffer)


def repickle(thing):
    return pickle.dumps(thing)


def load(pickled):
    return head(pickle.loads(pickled))


def copy_after(event, source, target):
    """Queues a copy behind the event, and records the event again behind that."""
    was_done, stream = event.is_done, cc.Device().create_stream()
    stream.wait(event)
    target.copy_from(source, stream=stream)
    stream.record(event)
    kept.append((stream, event, source, target))
    return was_done, event.is_ipc_enabled


def drop_kept():
    cc.Device().sync()
    kept.clear()
    cc.Device().sync()
    return descriptor_count()


def die(*_things):
    os.kill(os.getpid(), signal.SIGKILL)


def die_when_mail_comes(connection):
    connection.poll(None)
    die()
