import ctypes
import os
import re
import signal

from ..client import (
    K,
    arguments,
    ask,
    attempt,
    cu,
    device_word,
    functions,
    host_function,
    launch,
    load,
    new_stream,
    on_thread,
    raw,
    read_word,
    see,
    start,
    struct,
)
from ..graphs import add_kernel, new_graph
from ..runner import alone, case, cases, note

# These tell where the board sits, or what its host can do.
LOCAL_ATTRIBUTES = {33, 34, 50, 85, 134}


@case
@alone
def before_init():
    note("version", cu.cuDriverGetVersion())
    see("device count").cuDeviceGetCount()
    see("current context").cuCtxGetCurrent()
    see("allocate").cuMemAlloc(4)
    see("create graph").cuGraphCreate(0)
    note("log", raw("cuLogsCurrent", ctypes.byref(ctypes.c_uint()), 0))
    see("init with flags").cuInit(1)
    see("init").cuInit(0)


@cases(none="", invalid="-1", first_then_invalid="0,x,1", repeated="0,0")
@alone
def visible_devices(setting):
    os.environ["CUDA_VISIBLE_DEVICES"] = setting
    see("init").cuInit(0)
    note("count", ask.cuDeviceGetCount())


@case
def error_texts():
    text = ctypes.c_char_p()
    for code in range(1000):
        if raw("cuGetErrorName", code, ctypes.byref(text)) == "SUCCESS":
            name = text.value.decode()
            raw("cuGetErrorString", code, ctypes.byref(text))
            note(name, text.value.decode())
    note("unknown code", [raw("cuGetErrorString", 12345, ctypes.byref(text)), text.value])


@case
def entry_points():
    library = ctypes.CDLL("libcuda.so.1")

    def look_up(name, version, flags=0):
        address, status = ctypes.c_void_p(), ctypes.c_int(-1)
        pointers = ctypes.byref(address), version, flags, ctypes.byref(status)
        return raw("cuGetProcAddress_v2", name, *pointers), status.value, address.value

    def summary(*question):
        result, status, address = look_up(*question)
        return [result, status, address is not None]

    cu.cuInit(0)
    note("known", summary(b"cuMemAlloc", 13000))
    note("unknown", summary(b"cuNoSuchCall", 13000))
    note("versioned name", summary(b"cuMemAlloc_v2", 13000))
    note("too old a version", summary(b"cuGraphAddNode", 11000))
    note("too new a version", summary(b"cuMemAlloc", 13010))
    note("the log in 12.8", summary(b"cuLogsCurrent", 12080))
    note("bad flags", summary(b"cuMemAlloc", 13000, 8))
    note("of a later driver", summary(b"cuGraphNodeGetParams", 13000))
    note("first form", raw("cuGetProcAddress", b"cuNo", ctypes.byref(ctypes.c_void_p()), 12000, 0))
    for name in (b"cuCtxSynchronize", b"cuCtxGetDevice", b"cuMemAlloc"):
        note(f"{name.decode()} changed in 13", look_up(name, 12000) != look_up(name, 13000))
    for name in (b"cuLaunchKernel", b"cuMemcpyHtoD", b"cuMemAlloc"):
        note(f"{name.decode()} per thread", look_up(name, 13000, 2) != look_up(name, 13000, 1))
    for symbol in ("cuMemAlloc", "cuStreamDestroy", "cuMemcpyHtoD_v2_ptds", "cuGraphGetId"):
        note(f"exports {symbol}", hasattr(library, symbol))
    start()
    note("32-bit cuMemAlloc", raw("cuMemAlloc", ctypes.byref(ctypes.c_uint64()), 4))
    note("32-bit cuMemFree", raw("cuMemFree", 4096))


@case
def device_attributes():
    cu.cuInit(0)
    value = ctypes.c_int()
    for attribute in set(range(150)) - LOCAL_ATTRIBUTES:
        result = raw("cuDeviceGetAttribute", ctypes.byref(value), attribute, 0)
        note(str(attribute), value.value if result == "SUCCESS" else result)


@case
def devices():
    cu.cuInit(0)
    beyond = cu.cuDeviceGetCount()
    see("ordinal too large").cuDeviceGet(beyond)
    see("name of no device").cuDeviceGetName(64, beyond)
    see("attribute of no device").cuDeviceGetAttribute(K.DEVICE_ATTRIBUTE_WARP_SIZE, beyond)
    see("retain no device").cuDevicePrimaryCtxRetain(beyond)
    see("pool of no device").cuDeviceGetDefaultMemPool(beyond)
    note("count into null", raw("cuDeviceGetCount", None))
    bus = cu.cuDeviceGetPCIBusId(16, 0).partition(b"\0")[0]
    note("bus id length", len(bus))
    note("by bus id", ask.cuDeviceGetByPCIBusId(bus))
    see("by malformed bus id").cuDeviceGetByPCIBusId(b"nonsense")
    see("by unused bus id").cuDeviceGetByPCIBusId(b"00ff:fe:1f.0")
    note("own peer", ask.cuDeviceCanAccessPeer(0, 0))
    see("peer of no device").cuDeviceCanAccessPeer(0, beyond)
    see("own link").cuDeviceGetP2PAttribute(K.DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, 0, 0)


@case
def without_a_context():
    context = start()
    stream, event, memory = cu.cuStreamCreate(0), cu.cuEventCreate(0), cu.cuMemAlloc(8)
    pinned, pooled = cu.cuMemAllocHost(8), cu.cuMemAllocAsync(8, stream)
    function, kernel = functions().nothing, int(cu.cuLibraryGetKernel(load(), b"nothing"))
    cu.cuStreamSynchronize(stream)
    cu.cuCtxSetCurrent(0)
    note("current", cu.cuCtxGetCurrent())
    see("pop").cuCtxPopCurrent()
    see("device").cuCtxGetDevice()
    see("synchronize").cuCtxSynchronize()
    note("synchronize by handle", raw("cuCtxSynchronize_v2", context))
    see("priority range").cuCtxGetStreamPriorityRange()
    see("allocate").cuMemAlloc(4)
    see("allocate pinned").cuMemAllocHost(4)
    see("memory info").cuMemGetInfo()
    see("create stream").cuStreamCreate(0)
    see("create event").cuEventCreate(0)
    see("default stream").cuStreamQuery(0)
    launch(function, stream, by=see("launch a function"))
    launch(kernel, stream, by=see("launch a kernel"))
    see("allocate from a pool").cuMemAllocFromPoolAsync(8, cu.cuDeviceGetDefaultMemPool(0), stream)
    cu.cuStreamSynchronize(stream)
    see("query stream").cuStreamQuery(stream)
    see("fill").cuMemsetD8Async(memory, 0, 8, stream)
    see("copy").cuMemcpyAsync(memory, pinned, 8, stream)
    see("record").cuEventRecord(event, stream)
    note("query event", attempt.cuEventQuery(event) in ("SUCCESS", "NOT_READY"))
    see("wait").cuStreamWaitEvent(stream, event, 0)
    see("allocate in a stream").cuMemAllocAsync(8, stream)
    see("free in a stream").cuMemFreeAsync(pooled, stream)
    see("synchronize stream").cuStreamSynchronize(stream)
    see("pointer attribute").cuPointerGetAttribute(K.POINTER_ATTRIBUTE_MEMORY_TYPE, memory)
    see("address range").cuMemGetAddressRange(memory)
    see("create graph").cuGraphCreate(0)
    see("free").cuMemFree(memory)
    see("free pinned").cuMemFreeHost(pinned)
    see("destroy event").cuEventDestroy(event)
    see("destroy stream").cuStreamDestroy(stream)


@cases(none=False, another=True)
@alone
def a_stream_brings_its_context(has_another):
    """Cupola's hottest calls rely on it."""
    start()
    stream, word, store, called = new_stream(), device_word(), functions().store, []
    pool, graph = cu.cuDeviceGetDefaultMemPool(0), new_graph()
    node = add_kernel(graph, store, word, 1)
    executable, params = cu.cuGraphInstantiate(graph, 0), cu.cuGraphKernelNodeGetParams(node)
    cu.cuCtxSetCurrent(cu.cuCtxCreate(None, 0, 0) if has_another else 0)

    note("capturing", ask.cuStreamIsCapturing(stream))
    shape = {f"{kind}Dim{axis}": 1 for kind in ("grid", "block") for axis in "XYZ"}
    cooperative = struct(
        "CUlaunchAttribute", id=K.LAUNCH_ATTRIBUTE_COOPERATIVE, value__cooperative=1
    )
    cluster = struct(
        "CUlaunchAttribute",
        id=K.LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        **{f"value__clusterDim__{axis}": 1 for axis in "xyz"},
    )
    for label, attrs in {"plain": [], "cooperative": [cooperative], "cluster": [cluster]}.items():
        config = struct("CUlaunchConfig", **shape, hStream=stream, attrs=attrs, numAttrs=len(attrs))
        see(label).cuLaunchKernelEx(config, store, arguments(word, 7), 0)
    address = see("allocate").cuMemAllocFromPoolAsync(8, pool, stream)
    see("free").cuMemFreeAsync(address, stream)
    note("callback", raw("cuLaunchHostFunc", stream, host_function(lambda: called.append(1)), 0))
    see("but an update of a node does not").cuGraphExecKernelNodeSetParams(executable, node, params)
    see("synchronize").cuStreamSynchronize(stream)
    start()
    note("results", [read_word(word), called])


@case
@alone
def primary_context():
    cu.cuInit(0)
    note("state at first", cu.cuDevicePrimaryCtxGetState(0))
    see("release unretained").cuDevicePrimaryCtxRelease(0)
    context = cu.cuDevicePrimaryCtxRetain(0)
    note("retaining makes it current", int(cu.cuCtxGetCurrent()) != 0)
    note("state", cu.cuDevicePrimaryCtxGetState(0))
    cu.cuCtxSetCurrent(context)
    note("flags", cu.cuCtxGetFlags())
    note("api version", cu.cuCtxGetApiVersion(context))
    see("set flags while active").cuDevicePrimaryCtxSetFlags(0, K.CTX_SCHED_BLOCKING_SYNC)
    note("flags", cu.cuCtxGetFlags())
    see("two policies").cuDevicePrimaryCtxSetFlags(0, 3)
    note("current on another thread", on_thread(cu.cuCtxGetCurrent))
    see("destroy").cuCtxDestroy(context)
    identity = cu.cuCtxGetId(context)
    see("last release").cuDevicePrimaryCtxRelease(0)
    note("state", cu.cuDevicePrimaryCtxGetState(0))
    note("still current", int(cu.cuCtxGetCurrent()) == int(context))
    see("its device").cuCtxGetDevice()
    see("allocate").cuMemAlloc(4)
    note("same handle", int(cu.cuDevicePrimaryCtxRetain(0)) == int(context))
    note("same id", cu.cuCtxGetId(context) == identity)
    see("allocate").cuMemAlloc(4)


@case
def context_stack():
    primary = start()
    created = cu.cuCtxCreate(None, 0, 0)
    names = {0: None, int(primary): "primary", int(created): "created"}
    note("after create", names[int(cu.cuCtxGetCurrent())])
    note("popped", names[int(cu.cuCtxPopCurrent())])
    cu.cuCtxPushCurrent(created)
    cu.cuCtxSetCurrent(0)
    note("after setting null", names[int(cu.cuCtxGetCurrent())])
    see("push null").cuCtxPushCurrent(0)
    see("destroy null").cuCtxDestroy(0)
    see("peer on the same device").cuCtxEnablePeerAccess(created, 0)
    see("disable a peer").cuCtxDisablePeerAccess(created)
    stream, event = cu.cuStreamCreate(0), cu.cuEventCreate(0)
    cu.cuCtxPushCurrent(created)
    foreign = cu.cuStreamCreate(0)
    note("context of a stream", names[int(cu.cuStreamGetCtx(stream))])
    see("record across contexts").cuEventRecord(event, foreign)
    see("record in its own").cuEventRecord(event, stream)
    see("wait across contexts").cuStreamWaitEvent(foreign, event, 0)
    cu.cuCtxDestroy(created)
    note("after destroy", names[int(cu.cuCtxGetCurrent())])


@case
@alone
def limits():
    start()
    value = ctypes.c_size_t()
    for limit in range(11):
        result = raw("cuCtxGetLimit", ctypes.byref(value), limit)
        note(f"limit {limit}", value.value if result == "SUCCESS" else result)
    cu.cuCtxSetLimit(K.LIMIT_MALLOC_HEAP_SIZE, 16 << 20)
    note("heap", cu.cuCtxGetLimit(K.LIMIT_MALLOC_HEAP_SIZE))
    note("priorities", cu.cuCtxGetStreamPriorityRange())


@case
@alone
def forked_child():
    start()
    if (child := os.fork()) == 0:
        signal.alarm(5)
        note("init", attempt.cuInit(0))
        note("allocate", attempt.cuMemAlloc(4))
        note("device count", attempt.cuDeviceGetCount())
        os._exit(0)
    os.waitpid(child, 0)
    see("parent").cuMemAlloc(4)


@case
def log():
    start()
    iterator, size, text = ctypes.c_uint(), ctypes.c_size_t(), ctypes.create_string_buffer(25600)

    def dump(since, capacity=25600):
        size.value = capacity
        return raw("cuLogsDumpToMemory", since, text, ctypes.byref(size), 0)

    raw("cuLogsCurrent", ctypes.byref(iterator), 0)
    note("nothing new", [dump(ctypes.byref(iterator)), size.value])
    attempt.cuMemAlloc(1 << 50)
    note("with no iterator", dump(None))
    note("last line", text.value.decode().splitlines()[-1].partition("[CUDA]")[2])
    stamp = r"\[\d\d:\d\d:\d\d\.\d{3}\]\[\d+\]\[CUDA\]\[[EW]\] .+"
    note("its form", bool(re.fullmatch(stamp, text.value.decode().splitlines()[-1])))
    note("size is the length", size.value == len(text.value))
    note("into a tiny buffer", [dump(None, 8), size.value])
    note("since", [dump(ctypes.byref(iterator)), size.value > 0])
    note("read already", [dump(ctypes.byref(iterator)), size.value])
    note("with flags", raw("cuLogsCurrent", ctypes.byref(iterator), 1))
