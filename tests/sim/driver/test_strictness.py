"""Mistakes that a GPU lets pass, or answers with a crash."""

import re
import signal

import pytest

pytestmark = pytest.mark.simulator(reason="hardware does not check these")


@pytest.mark.parametrize(
    ("address", "result", "place"),
    [
        ("memory + 404", "ILLEGAL_ADDRESS", "4 bytes past the end of the 400-byte allocation"),
        ("memory - 8", "ILLEGAL_ADDRESS", "8 bytes before the 400-byte allocation"),
        ("memory + 2", "MISALIGNED_ADDRESS", "2 bytes into the 400-byte allocation"),
        ("cu.cuMemFree(memory) or memory", "ILLEGAL_ADDRESS", "400-byte .* has been freed"),
        ("ctypes.addressof(host := ctypes.c_int())", "ILLEGAL_ADDRESS", "pageable host memory"),
    ],
)
def test_a_bad_access_names_the_kernel_and_the_allocation(program, address, result, place):
    status, message = program(f"""
        start()
        store, memory = functions().store, int(cu.cuMemAlloc(400))
        launch(store, 0, {address}, 1)
        print(attempt.cuCtxSynchronize(), log(), sep="\\n")
    """)
    assert status == result
    assert re.search(f"store.*{place}", message)


def test_a_copy_that_a_free_overtakes_faults(program):
    status, message = program("""
        start()
        stream, memory = new_stream(), cu.cuMemAllocAsync(4, 0)
        with Gate(stream):
            cu.cuMemcpyAsync(cu.cuMemAlloc(4), memory, 4, stream)
            cu.cuMemFreeAsync(memory, new_stream())
        print(attempt.cuStreamSynchronize(stream), log(), sep="\\n")
    """)
    assert status == "ILLEGAL_ADDRESS"
    assert message.endswith("which has been freed")


@pytest.mark.parametrize(
    "address", ["int(cu.cuMemAlloc(4))", "cu.cuMemFreeHost(p := cu.cuMemAllocHost(4)) or p"]
)
def test_the_host_cannot_read_device_or_freed_memory(program, address):
    program(f"start(); ctypes.c_int.from_address({address}).value", status=-signal.SIGSEGV)


def test_addresses_and_handles_are_never_reused(program):
    assert program("""
        start()
        seen = set()
        for _ in range(100):
            for make, drop in ("cuMemAlloc", "cuMemFree"), ("cuEventCreate", "cuEventDestroy"):
                seen.add(int(made := getattr(cu, make)(1)))
                getattr(cu, drop)(made)
        print(len(seen), attempt.cuEventQuery(made), "has been destroyed" in log())
    """) == ["200 INVALID_HANDLE True"]


def test_a_graph_cannot_run_an_unloaded_kernel(program):
    assert program("""
        start()
        library, graph = load(), new_graph()
        add_kernel(graph, 0, kern=cu.cuLibraryGetKernel(library, b"nothing"))
        executable = cu.cuGraphInstantiate(graph, 0)
        cu.cuLibraryUnload(library)
        print(attempt.cuGraphLaunch(executable, 0), log())
    """) == ["INVALID_HANDLE the graph's kernel nothing has been unloaded"]


@pytest.mark.parametrize(("enabled", "result"), [(True, "SUCCESS"), (False, "ILLEGAL_ADDRESS")])
def test_another_devices_memory_needs_peer_access(program, enabled, result):
    assert program(f"""
        first, word = start(), device_word()
        cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(1))
        if {enabled}:
            cu.cuCtxEnablePeerAccess(first, 0)
        launch(functions().store, 0, word, 5)
        print(attempt.cuCtxSynchronize())
        cu.cuCtxSetCurrent(first)
        print(read_word(word))
    """) == [result, "5" if enabled else "0"]


def test_sharing_keeps_to_the_documented_rules(program):
    assert program("""
        start()
        by_fd = K.MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
        def shared_pool(place, by=cu):
            fields = {"location__type": place, "handleTypes": by_fd}
            kind = K.MEM_ALLOCATION_TYPE_PINNED
            return by.cuMemPoolCreate(struct("CUmemPoolProps", allocType=kind, **fields))
        print(shared_pool(K.MEM_LOCATION_TYPE_HOST, attempt))
        pool = shared_pool(K.MEM_LOCATION_TYPE_DEVICE)
        memory = cu.cuMemAllocFromPoolAsync(4, pool, 0)
        print(attempt.cuMemPoolExportPointer(memory))
        descriptor = cu.cuMemPoolExportToShareableHandle(pool, by_fd, 0)
        print(attempt.cuMemImportFromShareableHandle(descriptor, by_fd))
        mapped = cu.cuMemPoolImportFromShareableHandle(descriptor, by_fd, 0)
        print(attempt.cuMemAllocFromPoolAsync(4, mapped, 0), attempt.cuDeviceSetMemPool(0, mapped))

        cu.cuMemsetD32(memory, 7, 1)
        imported = cu.cuMemPoolImportPointer(mapped, cu.cuMemPoolExportPointer(memory))
        print(read_word(imported), cu.cuMemFree(memory) or read_word(imported))
    """) == [
        *["INVALID_VALUE"] * 2,
        "UNKNOWN",
        "INVALID_VALUE INVALID_VALUE",
        "7 0",
    ]


def test_a_batch_needs_attributes_in_order_and_a_stream_of_its_own(program):
    assert program("""
        start()
        first, second, third = (driver.CUdeviceptr(device_word(value)) for value in (1, 2, 3))
        to, source = (second, third), (first, second)
        ordered = struct("CUmemcpyAttributes", srcAccessOrder=K.MEMCPY_SRC_ACCESS_ORDER_STREAM)
        for attributes, firsts, stream in [
            ([ordered], [0], LEGACY),
            ([ordered], [1], PER_THREAD),
            ([ordered] * 2, [0, 2], PER_THREAD),
            ([struct("CUmemcpyAttributes")], [0], PER_THREAD),
            ([ordered], [0], PER_THREAD),
        ]:
            runs = attributes, tuple(firsts), len(firsts)
            print(attempt.cuMemcpyBatchAsync(to, source, (4, 4), 2, *runs, stream))
        print(read_word(second), read_word(third))
    """) == [*["INVALID_VALUE"] * 4, "SUCCESS", "1 2"]


UNORDERED = """
    start()
    word, first, second = device_word(), cu.cuStreamCreate(1), cu.cuStreamCreate(1)
    launch(functions().store, first, word, 5)
    {order}
    attempt.cuMemcpyDtoDAsync(cu.cuMemAlloc(4), word, 4, second)
    print(attempt.cuCtxSynchronize(), log())
"""


def test_streams_that_share_memory_need_an_order(program):
    (report,) = program(UNORDERED.format(order=""))
    assert report.startswith("LAUNCH_FAILED race between streams: ")


@pytest.mark.parametrize(
    ("early", "race"),
    [("first", "a copy .* reads what store"), ("second", "store .* writes what a copy")],
)
def test_a_race_is_found_whichever_stream_runs_first(program, early, race):
    # The lazy simulator runs a stream only once it is waited for.
    source = UNORDERED.format(order="").replace("print", f"cu.cuStreamSynchronize({early}); print")
    (report,) = program(source, CUPOLA_SIM_LAZY="1")
    assert re.match(f"LAUNCH_FAILED race between streams: {race}", report)


@pytest.mark.parametrize(
    "order",
    [
        "cu.cuStreamSynchronize(first)",
        "cu.cuEventRecord(e := cu.cuEventCreate(0), first); cu.cuStreamWaitEvent(second, e, 0)",
    ],
)
def test_an_event_or_the_host_orders_streams(program, order):
    assert program(UNORDERED.format(order=order).replace(", log()", "")) == ["SUCCESS"]


def test_one_setting_turns_the_checks_off(program):
    source = UNORDERED.format(order="").replace(", log()", "")
    assert program(source, CUPOLA_SIM_CHECKS="0") == ["SUCCESS"]
