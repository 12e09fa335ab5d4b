"""Serves the processes that unpickle shared memory, and keeps alive what they use.

``multiprocessing`` duplicates a file descriptor for each pickle, and keeps it until the receiver
collects it, which a dead one never does. Here a pickle holds only an address and a key. The
receiver asks this process's thread for descriptors and for leases. A lease lasts until the receiver
ends it or its connection closes, as it does when the receiver dies.
"""

from __future__ import annotations

import os
import selectors
import socket
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import UUID

from cupola import _core
from cupola._errors import CUDAError

GRACE_SECONDS = 60.0
"""How long an unread pickle keeps its object, once no process of ``multiprocessing`` is left."""
_SWEEP_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0
_INT = struct.Struct("i")
_CREDENTIALS = struct.Struct("iII")
# The first byte of each message. Those that concern a lease go on with its eight-byte name.
_SEND_DESCRIPTORS, _MARK_READ, _LEASE_OFFER, _LEASE_BUFFER, _END_LEASE = b"SROBE"
_Leases = dict[bytes, object]


class _Offer:
    """An object that was pickled, and is kept alive until each of its pickles has been read."""

    def __init__(self, thing: object) -> None:
        self.key = id(thing).to_bytes(8, "little") + os.urandom(16)
        self.thing = weakref.ref(thing)
        self.kept: object = None
        self.unread = 0
        self.expiry = 0.0
        self.original: Any = None
        self.had_relatives = False

    def has_expired(self) -> bool:
        """Whether to drop an unread pickle's object, given that no parent or child is left."""
        is_orphaned = self.had_relatives and getattr(self.original, "is_closed", False)
        return is_orphaned or self.expiry <= time.monotonic()


def _has_relatives() -> bool:
    """Whether a pickle may still be waiting in a queue to a parent or a child."""
    if "multiprocessing" not in sys.modules:
        return False
    from multiprocessing import connection, process

    # active_children() would reap them, which would break a thread that is joining one.
    for relative in (process.parent_process(), *vars(process)["_children"].copy()):
        with suppress(ValueError, OSError):  # It has been closed.
            if relative and not connection.wait([relative.sentinel], 0):
                return True
    return False


class _Server:
    """The sender's socket, and the thread that answers on it."""

    def __init__(self) -> None:
        self.address = f"\0cupola-{os.getpid()}-{os.urandom(12).hex()}"
        self.offers: dict[bytes, _Offer] = {}
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(self.address)
        self.listener.listen(socket.SOMAXCONN)
        self.selector = selectors.PollSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        threading.Thread(target=self._serve, name="cupola-leases", daemon=True).start()

    def _serve(self) -> None:
        next_sweep = 0.0
        while True:
            for ready in self.selector.select(_SWEEP_SECONDS):
                self._handle(ready[0].fileobj, ready[0].data)
            if time.monotonic() >= next_sweep:
                self._sweep()
                next_sweep = time.monotonic() + _SWEEP_SECONDS

    def _handle(self, connection: Any, leases: _Leases) -> None:
        if connection is self.listener:
            return self._accept()
        # A receiver whose descriptors cannot be sent learns of it by getting too few.
        with suppress(OSError, RuntimeError, ValueError, CUDAError):
            if message := connection.recv(256):
                return self._answer(connection, leases, message[0], message[1:])
        self.selector.unregister(connection)
        connection.close()
        return leases.clear()

    def _accept(self) -> None:
        try:
            with ExitStack() as on_failure:
                connection = on_failure.enter_context(self.listener.accept()[0])
                connection.settimeout(_PATIENCE_SECONDS)
                _require_same_user(connection)
                self.selector.register(connection, selectors.EVENT_READ, {})
                on_failure.pop_all()
        except OSError:
            time.sleep(0.01)  # In a process that is out of descriptors, accept() fails at once.

    def _answer(self, connection: socket.socket, leases: _Leases, verb: int, rest: bytes) -> None:
        if verb == _SEND_DESCRIPTORS:
            self._send_descriptors(connection, rest)
        elif verb == _END_LEASE:
            leases.pop(rest, None)
        elif verb == _MARK_READ:
            with suppress(ValueError):
                self._redeem(rest)
        else:
            name, find = rest[:8], self._redeem if verb == _LEASE_OFFER else _own_buffer
            with suppress(RuntimeError, ValueError, CUDAError):
                leases[name] = find(rest[8:])
            connection.send(bytes([name in leases]), socket.MSG_NOSIGNAL)

    def _send_descriptors(self, connection: socket.socket, key: bytes) -> None:
        thing = _pool_called(key).allocation_handle if len(key) == 16 else self._redeem(key)
        if isinstance(thing, _core.Buffer):
            thing = thing.ipc_descriptor
        for number in (int(thing),) if isinstance(thing, _core.IPCAllocationHandle) else thing.fds:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, _INT.pack(number))
            connection.sendmsg([b"."], [rights], socket.MSG_NOSIGNAL)

    def _redeem(self, key: bytes) -> Any:
        with _lock:
            offer = self.offers.get(key[:8])
            if offer is None or offer.key != key or (thing := offer.thing()) is None:
                raise ValueError("nothing is on offer under that key")
            offer.unread = max(offer.unread - 1, 0)
            if offer.unread == 0:
                offer.kept = offer.original = None
            return thing

    def _sweep(self) -> None:
        may_be_read = bool(self.offers) and _has_relatives()
        ended = []  # Freeing them may wait for a device, so it comes after the lock.
        with _lock:
            for place, offer in list(self.offers.items()):
                offer.had_relatives |= may_be_read
                if offer.kept is not None and not may_be_read and offer.has_expired():
                    ended.append((offer.kept, offer.original))
                    offer.kept, offer.original, offer.unread = None, None, 0
                if offer.thing() is None:
                    del self.offers[place]


def _pool_called(uuid: bytes) -> Any:
    return _core.DeviceMemoryResource.from_registry(UUID(bytes=uuid))


def _own_buffer(name: bytes) -> _core.Buffer:
    descriptor: Any = _core.IPCBufferDescriptor.__new__(_core.IPCBufferDescriptor)
    descriptor.__setstate__(name[16:])
    pool, stream = _pool_called(name[:16]), _core.LEGACY_DEFAULT_STREAM
    return _core.Buffer.from_ipc_descriptor(pool, descriptor, stream=stream)


class _Connection:
    """This process's connection to one sender, which all its leases there share."""

    def __init__(self, sender: str) -> None:
        self.connection = _connect(sender)
        self.asking = threading.Lock()
        # During a __del__, another thread could still find this object in `_connections`.
        weakref.finalize(self, self.connection.close).atexit = False

    def tell(self, verb: int, rest: bytes) -> None:
        self.connection.send(bytes([verb]) + rest, socket.MSG_NOSIGNAL)


class Lease:
    """Keeps an object alive in another process, for as long as it lives itself."""

    def __init__(self, line: _Connection, verb: int, key: bytes) -> None:
        self._line, self._name = line, os.urandom(8)
        with line.asking:
            line.tell(verb, self._name + key)
            if line.connection.recv(1) != b"\1":
                raise ConnectionRefusedError

    def __del__(self) -> None:
        with suppress(OSError):  # The sender has ended.
            self._line.tell(_END_LEASE, self._name)


_lock = threading.RLock()
_server: _Server | None = None
_connections: weakref.WeakValueDictionary[str, _Connection] = weakref.WeakValueDictionary()


def _forget_parents_connections() -> None:
    global _lock, _server
    for entry in list(_server.selector.get_map().values()) if _server else ():
        connection: Any = entry.fileobj
        connection.close()
    for line in list(_connections.values()):
        line.connection.close()
    _connections.clear()
    _lock, _server = threading.RLock(), None


os.register_at_fork(after_in_child=_forget_parents_connections)


def _running_server() -> _Server:
    global _server
    with _lock:
        if _server is None:
            _server = _Server()
        return _server


def _require_same_user(connection: socket.socket) -> None:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    if _CREDENTIALS.unpack(credentials)[1] != os.geteuid():
        raise PermissionError("memory is shared only among the processes of one user")


def _connect(sender: str) -> socket.socket:
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        connection.settimeout(None)
        connection.connect(sender)
        _require_same_user(connection)
        on_failure.pop_all()
    return connection


def _connection_to(sender: str) -> _Connection:
    return _connections.get(sender) or _connections.setdefault(sender, _Connection(sender))


def _not_found(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} was not found: its sender has closed it, has ended, or is on another machine"
    )


def address() -> str:
    """Return this process's socket address. There, a registered pool's key is its uuid."""
    return _running_server().address


def offer(thing: object, original: object = None) -> bytes:
    """Keep `thing` for one more pickle, until that is read, and return the key to it.

    `original` is the caller's own object, if `thing` is a second reference to the same resource.
    """
    offers, fresh, has_relatives = _running_server().offers, _Offer(thing), _has_relatives()
    with _lock:
        entry = offers.get(fresh.key[:8])
        if entry is None or entry.thing() is not thing:
            entry = offers[fresh.key[:8]] = fresh
        entry.kept, entry.expiry = thing, time.monotonic() + GRACE_SECONDS
        entry.original = thing if original is None else original
        entry.had_relatives = has_relatives
        entry.unread += 1
        return entry.key


def mark_read(sender: str, key: bytes) -> None:
    """Let the sender drop what it kept for a pickle."""
    with suppress(ConnectionError):
        _connection_to(sender).tell(_MARK_READ, key)


def lease_offer(sender: str, key: bytes, what: str) -> Lease:
    """Keep alive, in the sender, the object that was offered under `key`."""
    try:
        return Lease(_connection_to(sender), _LEASE_OFFER, key)
    except ConnectionError:
        raise _not_found(what) from None


def lease_buffer(senders: tuple[str, ...], pool: UUID, descriptor: Any) -> Lease:
    """Keep a pool's buffer, in the first of `senders` that has it."""
    for sender in senders:
        with suppress(ConnectionError):
            return Lease(
                _connection_to(sender), _LEASE_BUFFER, pool.bytes + descriptor.__getstate__()
            )
    raise _not_found(f"The buffer of {descriptor.size} bytes")


def _receive(sender: str, key: bytes, count: int, on_exit: Callable[..., object]) -> list[int]:
    numbers: list[int] = []
    with _connect(sender) as connection:
        connection.send(bytes([_SEND_DESCRIPTORS]) + key, socket.MSG_NOSIGNAL)
        while len(numbers) < count:
            rights = connection.recvmsg(1, socket.CMSG_LEN(_INT.size), socket.MSG_CMSG_CLOEXEC)[1]
            if not rights:
                raise ConnectionResetError
            numbers += _INT.unpack(rights[0][2])
            on_exit(os.close, numbers[-1])
    return numbers


@contextmanager
def collect(senders: tuple[str, ...], key: bytes, count: int, what: str) -> Iterator[list[int]]:
    """Borrow `count` descriptors from the first of `senders` that has them."""
    with ExitStack() as cleanup:
        numbers = None
        for sender in senders:
            with suppress(ConnectionError):
                numbers = _receive(sender, key, count, cleanup.callback)
                break
        if numbers is None:
            raise _not_found(what)
        yield numbers
