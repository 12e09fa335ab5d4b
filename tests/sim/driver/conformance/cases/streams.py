import ctypes
import threading

from ..client import (
    LEGACY,
    PER_THREAD,
    Gate,
    K,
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
    soon,
    start,
)
from ..runner import alone, case, cases, note


@case
def properties():
    start()
    see("bad flags").cuStreamCreate(8)
    for priority in (-100, -2, 3):
        stream = cu.cuStreamCreateWithPriority(1, priority)
        note(f"priority {priority}", cu.cuStreamGetPriority(stream))
    for name, handle in {"created": stream, "legacy": LEGACY, "per thread": PER_THREAD}.items():
        note(name, [ask.cuStreamGetFlags(handle), ask.cuStreamGetDevice(handle)])
    note("null is legacy", cu.cuStreamGetId(0) == cu.cuStreamGetId(LEGACY))
    other = on_thread(lambda: (start(), cu.cuStreamGetId(PER_THREAD))[1])
    note("each thread has its own", cu.cuStreamGetId(PER_THREAD) != other)
    identity = ctypes.c_uint64()
    raw("cuStreamGetId_ptsz", 0, ctypes.byref(identity))
    note("null is per thread in _ptsz", identity.value == int(cu.cuStreamGetId(PER_THREAD)))
    for name, handle in {"null": 0, "legacy": LEGACY, "per thread": PER_THREAD}.items():
        see(f"destroy {name}").cuStreamDestroy(handle)


@case
def default_stream_ordering():
    start()
    kinds = {"legacy": LEGACY, "per thread": PER_THREAD}
    kinds |= {"blocking": cu.cuStreamCreate(0), "non-blocking": new_stream()}
    nothing, event = functions().nothing, cu.cuEventCreate(0)
    for busy_name, busy in kinds.items():
        for name, stream in kinds.items():
            if name == busy_name:
                continue
            with Gate(busy, seconds=1) as gate:
                idle = attempt.cuStreamQuery(stream)
                launch(nothing, stream)
                cu.cuEventRecord(event, stream)
                cu.cuEventSynchronize(event)
                note(f"{name} while {busy_name} is busy", {"query": idle, "waits": gate.passed})
            cu.cuCtxSynchronize()


@case
def events():
    start()
    see("bad flags").cuEventCreate(64)
    see("interprocess with timing").cuEventCreate(K.EVENT_INTERPROCESS)
    see("destroy null").cuEventDestroy(0)
    see("query null").cuEventQuery(0)
    stream, first, second = new_stream(), cu.cuEventCreate(0), cu.cuEventCreate(0)
    see("query unrecorded").cuEventQuery(first)
    see("synchronize unrecorded").cuEventSynchronize(first)
    see("wait for unrecorded").cuStreamWaitEvent(stream, first, 0)
    see("time unrecorded").cuEventElapsedTime(first, second)
    see("external record").cuEventRecordWithFlags(first, stream, 1)
    see("external wait").cuStreamWaitEvent(stream, first, 1)
    see("wait with bad flags").cuStreamWaitEvent(stream, first, 8)
    cu.cuEventRecord(first, stream)
    with Gate(stream):
        cu.cuEventRecord(second, stream)
        see("query pending").cuEventQuery(second)
        see("time pending").cuEventElapsedTime(first, second)
    cu.cuEventSynchronize(second)
    note("forwards", cu.cuEventElapsedTime(first, second) > 0)
    note("backwards", cu.cuEventElapsedTime(second, first) < 0)
    untimed = cu.cuEventCreate(K.EVENT_DISABLE_TIMING)
    cu.cuEventRecord(untimed, stream)
    cu.cuStreamSynchronize(stream)
    see("time untimed").cuEventElapsedTime(first, untimed)


@case
def work_outlives_its_stream_and_event():
    start()
    append, word = functions().append, device_word()
    first, second, event = new_stream(), new_stream(), cu.cuEventCreate(0)
    with Gate(first) as gate:
        launch(append, first, word, 1)
        cu.cuEventRecord(event, first)
        cu.cuStreamWaitEvent(second, event, 0)
        launch(append, second, word, 2)
        cu.cuEventRecord(event, new_stream())
        see("destroy event").cuEventDestroy(event)
        see("destroy stream").cuStreamDestroy(first)
        note("waited", gate.passed)
    note("order", read_word(word))


@case
def values_in_memory():
    start()
    append, word, flag = functions().append, device_word(), device_word()
    waiter, writer = new_stream(), new_stream()
    cu.cuStreamWaitValue32(waiter, flag, 3, K.STREAM_WAIT_VALUE_GEQ)
    launch(append, waiter, word, 2)
    launch(append, writer, word, 1)
    cu.cuStreamWriteValue32(writer, flag, 4, 0)
    note("order", read_word(word))
    see("misaligned").cuStreamWriteValue32(writer, flag + 1, 0, 0)
    see("unknown address").cuStreamWriteValue32(writer, 4096, 0, 0)


@case
@alone
def host_functions():
    context = start()
    stream, idle, event, memory = new_stream(), new_stream(), cu.cuEventCreate(0), device_word()
    nothing, graph, library = functions().nothing, cu.cuGraphCreate(0), load()
    pool = cu.cuDeviceGetDefaultMemPool(0)
    calls = {
        "cuInit": (0,),
        "cuDeviceGetCount": (),
        "cuDeviceGetAttribute": (K.DEVICE_ATTRIBUTE_WARP_SIZE, 0),
        "cuCtxGetCurrent": (),
        "cuCtxGetDevice": (),
        "cuCtxPushCurrent": (context,),
        "cuCtxSetCurrent": (context,),
        "cuStreamQuery": (idle,),  # Before anything is queued on it.
        "cuMemAlloc": (4,),
        "cuMemAllocAsync": (4, idle),
        "cuMemsetD8Async": (memory, 0, 4, idle),
        "cuPointerGetAttribute": (K.POINTER_ATTRIBUTE_MEMORY_TYPE, memory),
        "cuMemPoolTrimTo": (pool, 0),
        "cuMemFree": (memory,),
        "cuStreamGetFlags": (idle,),
        "cuStreamIsCapturing": (idle,),
        "cuStreamSynchronize": (idle,),
        "cuStreamCreate": (0,),
        "cuEventQuery": (event,),
        "cuEventRecord": (event, idle),
        "cuEventDestroy": (event,),
        "cuLaunchKernel": (nothing, 1, 1, 1, 1, 1, 1, 0, idle, 0, 0),
        "cuGraphDestroy": (graph,),
        "cuLibraryUnload": (library,),
        "cuStreamDestroy": (idle,),
    }

    def inside():
        note("on the caller's thread", threading.current_thread() is threading.main_thread())
        note("has a context", ask.cuCtxGetCurrent() == context)
        for function, values in calls.items():
            note(function, getattr(attempt, function)(*values))

    note("callback with flags", raw("cuStreamAddCallback", stream, host_function(print), 0, 1))
    raw("cuLaunchHostFunc", stream, host_function(inside), 0)
    cu.cuStreamSynchronize(stream)
    note("null function", raw("cuLaunchHostFunc", stream, 0, 0))


@cases(illegal_address="store", trap="stop")
@alone
def fault(kernel):
    context = start()
    code, library, memory, pinned = functions(), load(), device_word(), cu.cuMemAllocHost(4)
    stream, other, event = new_stream(), new_stream(), cu.cuEventCreate(0)
    pooled, graph, told = cu.cuMemAllocAsync(4, other), cu.cuGraphCreate(0), []
    executable, pool = cu.cuGraphInstantiate(graph, 0), cu.cuDeviceGetDefaultMemPool(0)
    types = ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p
    with Gate(stream):
        launch(getattr(code, kernel), stream, *([8, 1] if kernel == "store" else []))
        raw("cuLaunchHostFunc", stream, host_function(lambda: told.append("host function")), 0)
        callback = host_function(lambda _, status, data: told.append(status), *types)
        raw("cuStreamAddCallback", stream, callback, 0, 0)
        cu.cuEventRecord(event, stream)
    see("synchronize").cuStreamSynchronize(stream)
    threading.Event().wait(1)
    note("callbacks", told)
    note("host function", raw("cuLaunchHostFunc", other, host_function(lambda: None), 0))
    note("callback", raw("cuStreamAddCallback", other, callback, 0, 0))
    launch(code.nothing, other, by=see("launch"))
    for function, values in {
        "cuStreamQuery": (other,),
        "cuStreamGetFlags": (other,),
        "cuStreamGetCtx": (other,),
        "cuStreamIsCapturing": (other,),
        "cuEventQuery": (event,),
        "cuEventSynchronize": (event,),
        "cuCtxSynchronize": (),
        "cuCtxGetDevice": (),
        "cuCtxGetFlags": (),
        "cuCtxPushCurrent": (context,),
        "cuCtxPopCurrent": (),
        "cuDevicePrimaryCtxRetain": (0,),
        "cuMemGetInfo": (),
        "cuMemAlloc": (4,),
        "cuPointerGetAttribute": (K.POINTER_ATTRIBUTE_MEMORY_TYPE, memory),
        "cuMemPoolTrimTo": (pool, 0),
        "cuMemFree": (memory,),
        "cuMemFreeHost": (pinned,),
        "cuMemFreeAsync": (pooled, other),
        "cuGraphCreate": (0,),
        "cuGraphInstantiate": (graph, 0),
        "cuGraphLaunch": (executable, other),
        "cuGraphExecDestroy": (executable,),
        "cuGraphDestroy": (graph,),
        "cuLibraryUnload": (library,),
        "cuEventDestroy": (event,),
        "cuStreamDestroy": (other,),
    }.items():
        note(function, getattr(attempt, function)(*values))


@case
@alone
def callbacks_queued_before_a_fault():
    start()
    store, stream, other, told = functions().store, new_stream(), new_stream(), {}

    def listen(name, where):
        types = ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p
        callback = host_function(lambda _, status, data: told.update({name: status}), *types)
        raw("cuStreamAddCallback", where, callback, 0, 0)

    with Gate(stream):
        launch(store, stream, 8, 1)
        listen("first", stream)
        listen("second", stream)
        cu.cuEventRecord(event := cu.cuEventCreate(0), stream)
        cu.cuStreamWaitEvent(other, event, 0)
        listen("in another stream", other)
    soon(lambda: len(told) == 3)
    note("with no call made", sorted(told.items()))
    see("synchronize").cuStreamSynchronize(stream)
    soon(lambda: len(told) == 3, seconds=1)
    note("after it", sorted(told.items()))


@case
@alone
def misaligned_access():
    start()
    launch(functions().store, 0, int(cu.cuMemAlloc(16)) + 1, 1)
    see("synchronize").cuCtxSynchronize()
