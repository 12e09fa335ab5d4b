"""Another process, which shares a pool and three words from it that each hold 7."""

import ctypes
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .client import K, cu, here, new_stream, start, struct

BY_DESCRIPTOR = K.MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
TICKET_SIZE = 64


def new_pool(place: Any, handle_type: Any = BY_DESCRIPTOR) -> Any:
    kind = {"allocType": K.MEM_ALLOCATION_TYPE_PINNED, "location__type": place}
    return cu.cuMemPoolCreate(struct("CUmemPoolProps", **kind, handleTypes=handle_type))


def open_pool(pool: Any, by: Any = cu) -> None:
    access = struct("CUmemAccessDesc", location=here(), flags=K.MEM_ACCESS_FLAGS_PROT_READWRITE)
    by.cuMemPoolSetAccess(pool, [access], 1)


@contextmanager
def exported(place: Any) -> Iterator[tuple[int, Any]]:
    """Yields the pool's descriptor and the words' ticket."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", __name__, place.name.removeprefix("CU_")]
    with subprocess.Popen(command, stdin=theirs), ours:
        theirs.close()
        data, (descriptor,), *_ = socket.recv_fds(ours, TICKET_SIZE, 1)
        ticket = struct("CUmemPoolPtrExportData")
        ctypes.memmove(ticket.getPtr(), data, TICKET_SIZE)
        yield descriptor, ticket


def serve(place: Any) -> None:
    start()
    stream, pool = new_stream(), new_pool(place)
    open_pool(pool)
    descriptor = cu.cuMemPoolExportToShareableHandle(pool, BY_DESCRIPTOR, 0)
    address = cu.cuMemAllocFromPoolAsync(12, pool, stream)
    cu.cuMemsetD32Async(address, 7, 3, stream)
    cu.cuStreamSynchronize(stream)
    ticket = cu.cuMemPoolExportPointer(address)
    with socket.socket(fileno=0) as importer:
        socket.send_fds(importer, [ctypes.string_at(ticket.getPtr(), TICKET_SIZE)], [descriptor])
        importer.recv(1)


if __name__ == "__main__":
    serve(getattr(K, sys.argv[1]))
