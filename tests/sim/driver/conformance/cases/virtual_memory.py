import ctypes

from ..client import (
    MIB,
    K,
    ask,
    cu,
    device_memory,
    functions,
    here,
    launch,
    new_stream,
    read,
    read_word,
    see,
    start,
    struct,
    waits_for,
)
from ..graphs import add_copy, add_fill, add_kernel, new_graph, result_of
from ..runner import alone, case, cases, note

PAGE = 2 * MIB


def reserve(pages):
    return int(cu.cuMemAddressReserve(pages * PAGE, 0, 0, 0))


def create(pages):
    return cu.cuMemCreate(pages * PAGE, device_memory(), 0)


def allow(address, pages, by=cu):
    access = struct("CUmemAccessDesc", location=here(), flags=K.MEM_ACCESS_FLAGS_PROT_READWRITE)
    by.cuMemSetAccess(address, pages * PAGE, [access], 1)


def back(address, pages):
    """Maps fresh memory, which lives until it is unmapped."""
    cu.cuMemMap(address, pages * PAGE, 0, handle := create(pages), 0)
    cu.cuMemRelease(handle)
    allow(address, pages)


@case
def reserving_and_creating():
    start()
    cu.cuCtxSetCurrent(0)
    for option in type(K.MEM_ALLOC_GRANULARITY_MINIMUM):
        note(option.name, ask.cuMemGetAllocationGranularity(device_memory(), option))
    see("reserve nothing").cuMemAddressReserve(0, 0, 0, 0)
    see("reserve part of a page").cuMemAddressReserve(4096, 0, 0, 0)
    see("odd alignment").cuMemAddressReserve(PAGE, 3 * PAGE, 0, 0)
    see("reserve with flags").cuMemAddressReserve(PAGE, 0, 0, 1)
    note("aligned", int(cu.cuMemAddressReserve(PAGE, 64 * MIB, 0, 0)) % (64 * MIB))
    address = reserve(2)
    note("alignment", address % PAGE)
    see("free a part").cuMemAddressFree(address, PAGE)
    see("free").cuMemAddressFree(address, 2 * PAGE)
    see("free").cuMemAddressFree(address, 2 * PAGE)
    see("create nothing").cuMemCreate(0, device_memory(), 0)
    see("create part of a page").cuMemCreate(4096, device_memory(), 0)
    see("create too much").cuMemCreate(1 << 40, device_memory(), 0)
    see("create with flags").cuMemCreate(PAGE, device_memory(), 1)
    see("create on no device").cuMemCreate(PAGE, device_memory(location__id=99), 0)
    see("create of no type").cuMemCreate(PAGE, device_memory(type=K.MEM_ALLOCATION_TYPE_INVALID), 0)
    see("release").cuMemRelease(create(1))
    see("release null").cuMemRelease(0)
    back(address := reserve(1), 1)
    see("unmap with no context").cuMemUnmap(address, PAGE)
    start()


@case
def mapping():
    start()
    address, handle = reserve(8), create(2)
    see("fill what is only reserved").cuMemsetD8(address, 0, 4)
    allow(address, 2, by=see("allow what is only reserved"))
    see("unmap what is only reserved").cuMemUnmap(address, PAGE)
    see("map more than there is").cuMemMap(address, 4 * PAGE, 0, handle, 0)
    see("map less than there is").cuMemMap(reserve(1), PAGE, 0, handle, 0)
    see("map from an offset").cuMemMap(reserve(1), PAGE, PAGE, handle, 0)
    see("map misaligned").cuMemMap(address + 4096, 2 * PAGE, 0, handle, 0)
    see("map past the reservation").cuMemMap(address + 7 * PAGE, 2 * PAGE, 0, handle, 0)
    see("map").cuMemMap(address, 2 * PAGE, 0, handle, 0)
    see("map over it").cuMemMap(address, 2 * PAGE, 0, create(2), 0)
    note("access at first", ask.cuMemGetAccess(here(), address))
    see("fill without access").cuMemsetD8(address, 0, 4)
    see("copy without access").cuMemcpyHtoD(address, b"data", 4)
    allow(address, 1, by=see("allow a part"))
    allow(address, 2)
    note("access", ask.cuMemGetAccess(here(), address))
    cu.cuMemsetD32(address, 7, 1)
    cu.cuMemMap(twin := reserve(2), 2 * PAGE, 0, handle, 0)
    allow(twin, 2)
    note("through a second mapping", read_word(twin))
    cu.cuMemRelease(handle)
    note("after the release", read_word(address))
    back(address + 2 * PAGE, 1)
    cu.cuMemcpyHtoD(address + 2 * PAGE - 4, b"spanning", 8)
    note("across two mappings", read(address + 2 * PAGE - 4, 8).decode())
    see("copy past the last mapping").cuMemcpyHtoD(address + 3 * PAGE - 4, b"spanning", 8)
    base, size = cu.cuMemGetAddressRange(address + 2 * PAGE + 8)
    note("range in pages", [(int(base) - address) / PAGE, size / PAGE])
    for name in ("MEMORY_TYPE", "DEVICE_ORDINAL", "RANGE_SIZE"):
        attribute = getattr(K, f"POINTER_ATTRIBUTE_{name}")
        note(name, [ask.cuPointerGetAttribute(attribute, address + p * PAGE) for p in (0, 5)])
    see("unmap a part").cuMemUnmap(twin, PAGE)
    see("unmap two at once").cuMemUnmap(address, 3 * PAGE)
    see("fill after that").cuMemsetD8(address, 0, 4)
    back(address := reserve(1), 1)
    see("free addresses that are mapped").cuMemAddressFree(address, PAGE)


@cases(anywhere=K.MEM_LOCATION_TYPE_HOST, on_a_node=K.MEM_LOCATION_TYPE_HOST_NUMA)
@alone
def on_the_host(place):
    start()
    host, private = struct("CUmemLocation", type=place), device_memory(location__type=place)
    by_descriptor = K.MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    smallest = K.MEM_ALLOC_GRANULARITY_MINIMUM
    note("granularity", ask.cuMemGetAllocationGranularity(private, smallest))
    shared = device_memory(location__type=place, requestedHandleTypes=by_descriptor)
    see("create to share").cuMemCreate(PAGE, shared, 0)
    cu.cuMemMap(address := reserve(1), PAGE, 0, cu.cuMemCreate(PAGE, private, 0), 0)
    note("access at first", [ask.cuMemGetAccess(each, address) for each in (host, here())])
    access = struct("CUmemAccessDesc", location=host, flags=K.MEM_ACCESS_FLAGS_PROT_READWRITE)
    see("allow the host").cuMemSetAccess(address, PAGE, [access], 1)
    allow(address, 1, by=see("allow the device"))
    note("access", [ask.cuMemGetAccess(each, address) for each in (host, here())])
    note("type", ask.cuPointerGetAttribute(K.POINTER_ATTRIBUTE_MEMORY_TYPE, address))
    launch(functions().store, 0, address, 7)
    cu.cuCtxSynchronize()
    note("read by the host", ctypes.c_uint32.from_address(address).value)
    back(address := reserve(1), 1)
    see("allow the host on a device's").cuMemSetAccess(address, PAGE, [access], 1)


@case
def remapping_under_a_graph():
    start()
    append, address, graph = functions().append, reserve(1), new_graph()
    back(address, 1)
    fill = add_fill(graph, address + 4, 4)
    add_kernel(graph, append, address, 2, after=[add_copy(graph, address, address + 4, 4, [fill])])
    executable = cu.cuGraphInstantiate(graph, 0)
    note("before", result_of(executable, address))
    cu.cuMemUnmap(address, PAGE)
    back(address, 1)
    note("after", result_of(executable, address))
    note("unmapping waits", waits_for(new_stream(), lambda: cu.cuMemUnmap(address, PAGE)))


@case
@alone
def kernel_on_unmapped_memory():
    start()
    back(address := reserve(1), 1)
    cu.cuMemUnmap(address, PAGE)
    launch(functions().store, 0, address, 1)
    see("synchronize").cuCtxSynchronize()
