import os

from ..client import (
    Gate,
    K,
    ask,
    attempt,
    cu,
    device_word,
    here,
    new_stream,
    read_word,
    see,
    soon,
    start,
)
from ..exporter import BY_DESCRIPTOR, exported, new_pool, open_pool
from ..runner import alone, case, cases, note

PLACES = {"device": K.MEM_LOCATION_TYPE_DEVICE, "host": K.MEM_LOCATION_TYPE_HOST_NUMA}


def import_pool(descriptor):
    open_pool(pool := cu.cuMemPoolImportFromShareableHandle(descriptor, BY_DESCRIPTOR, 0))
    return pool


def first_word(address, stream):
    cu.cuMemcpyAsync(word := device_word(), address, 4, stream)
    return read_word(word)


@cases(**PLACES)
def exporting(place):
    start()
    stream, pool, private = new_stream(), new_pool(place), new_pool(place, K.MEM_HANDLE_TYPE_NONE)
    note("access at first", ask.cuMemPoolGetAccess(pool, here()))
    open_pool(pool, by=see("give access"))
    see("a private pool").cuMemPoolExportToShareableHandle(private, BY_DESCRIPTOR, 0)
    address = cu.cuMemAllocFromPoolAsync(12, pool, stream)
    see("a pointer before its pool").cuMemPoolExportPointer(address)
    see("the pool").cuMemPoolExportToShareableHandle(pool, BY_DESCRIPTOR, 0)
    see("a pointer").cuMemPoolExportPointer(address)
    see("a pointer of no pool").cuMemPoolExportPointer(cu.cuMemAlloc(4))


@cases(**PLACES)
@alone
def importing(place):
    start()
    with open(os.devnull) as other:
        see("another file").cuMemPoolImportFromShareableHandle(other.fileno(), BY_DESCRIPTOR, 0)
        see("another file as memory").cuMemImportFromShareableHandle(other.fileno(), BY_DESCRIPTOR)
    with exported(place) as (descriptor, ticket):
        stream = new_stream()
        pool = cu.cuMemPoolImportFromShareableHandle(descriptor, BY_DESCRIPTOR, 0)
        note("access at first", ask.cuMemPoolGetAccess(pool, here()))
        open_pool(pool, by=see("give access"))
        see("allocate").cuMemAllocFromPoolAsync(4, pool, stream)
        see("export").cuMemPoolExportToShareableHandle(pool, BY_DESCRIPTOR, 0)
        address = cu.cuMemPoolImportPointer(pool, ticket)
        note("contents", first_word(address, stream))
        for name in ("RANGE_SIZE", "MEMORY_TYPE"):
            note(name, ask.cuPointerGetAttribute(getattr(K, f"POINTER_ATTRIBUTE_{name}"), address))
        again = see("the pointer again").cuMemPoolImportPointer(pool, ticket)
        note("at the same address", again is not None and int(again) == int(address))
        see("free").cuMemFreeAsync(address, stream)
        see("free").cuMemFreeAsync(address, stream)


@cases(**PLACES)
@alone
def importing_after_a_free(place):
    start()
    with exported(place) as (descriptor, ticket):
        stream, pool = new_stream(), import_pool(descriptor)
        cu.cuMemFreeAsync(cu.cuMemPoolImportPointer(pool, ticket), stream)
        cu.cuStreamSynchronize(stream)
        address = see("once it has run").cuMemPoolImportPointer(pool, ticket)
        note("contents", first_word(address, stream))
        with Gate(stream):
            cu.cuMemFreeAsync(address, stream)
            address = see("while it is queued").cuMemPoolImportPointer(pool, ticket)
        cu.cuStreamSynchronize(stream)
        note("contents", address and first_word(address, stream))


@cases(**PLACES)
@alone
def descriptors_left_by_an_imported_pool(place):
    start()
    stream, event = new_stream(), cu.cuEventCreate(K.EVENT_DISABLE_TIMING)

    def while_the_free_is_queued(pool, address):
        with Gate(stream):
            cu.cuMemFreeAsync(address, stream)
            cu.cuMemPoolDestroy(pool)

    def free_and_poll(address):
        cu.cuMemFreeAsync(address, stream)
        cu.cuEventRecord(event, stream)
        soon(lambda: attempt.cuEventQuery(event) == "SUCCESS")

    def once_an_event_says_that_it_has_run(pool, address):
        free_and_poll(address)
        cu.cuMemPoolDestroy(pool)

    def after_waiting_for_that_event_too(pool, address):
        free_and_poll(address)
        cu.cuEventSynchronize(event)
        cu.cuMemPoolDestroy(pool)

    def after_waiting_for_the_stream(pool, address):
        free_and_poll(address)
        cu.cuStreamSynchronize(stream)
        cu.cuMemPoolDestroy(pool)

    def after_a_free_at_once(pool, address):
        cu.cuMemFree(address)
        cu.cuMemPoolDestroy(pool)

    with Gate(stream):  # Starts the thread for host functions.
        pass
    for destroy in (
        while_the_free_is_queued,
        once_an_event_says_that_it_has_run,
        after_waiting_for_that_event_too,
        after_waiting_for_the_stream,
        after_a_free_at_once,
    ):
        with exported(place) as (descriptor, ticket):
            before = len(os.listdir("/proc/self/fd"))
            destroy(pool := import_pool(descriptor), cu.cuMemPoolImportPointer(pool, ticket))
            cu.cuCtxSynchronize()
            note(destroy.__name__, len(os.listdir("/proc/self/fd")) - before)


@case
def events():
    start()
    see("with timing").cuEventCreate(K.EVENT_INTERPROCESS)
    see("export a private one").cuIpcGetEventHandle(cu.cuEventCreate(K.EVENT_DISABLE_TIMING))
    event = cu.cuEventCreate(K.EVENT_INTERPROCESS | K.EVENT_DISABLE_TIMING)
    note("before any record", attempt.cuEventQuery(event))
    see("open in its maker").cuIpcOpenEventHandle(cu.cuIpcGetEventHandle(event))
