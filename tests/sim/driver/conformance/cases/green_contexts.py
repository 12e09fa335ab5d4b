import ctypes

from ..client import (
    LEGACY,
    Gate,
    K,
    ask,
    attempt,
    cu,
    device_word,
    functions,
    launch,
    load,
    raw,
    read_word,
    see,
    start,
)
from ..runner import alone, case, note
from .code import config

SMS, DEFAULT_STREAM, IGNORE_COSCHEDULING = 1, 1, 1
#: A CUdevResource, as 32-bit words. Its SM count follows the type and the padding.
Resource, SM_COUNT = ctypes.c_uint32 * 36, 24


def whole_device():
    whole = Resource()
    raw("cuDeviceGetDevResource", 0, whole, SMS)
    return whole


def split(whole, least, most=2, flags=0):
    """The result, the groups and the rest."""
    groups, count, rest = (Resource * most)(), ctypes.c_uint(most), Resource()
    arguments = groups, ctypes.byref(count), whole, rest, flags, least
    return raw("cuDevSmResourceSplitByCount", *arguments), groups[: count.value], rest


def create(*groups, flags=DEFAULT_STREAM):
    """The green context, or the name of the first error."""
    description, green = (ctypes.c_uint64 * 1)(), (ctypes.c_uint64 * 1)()
    joined = (Resource * len(groups))(*groups)
    result = raw("cuDevResourceGenerateDesc", description, joined, len(groups))
    if result == "SUCCESS":
        result = raw("cuGreenCtxCreate", green, description[0], 0, flags)
    return green[0] if result == "SUCCESS" else result


def sms_in(green):
    resource = Resource()
    if isinstance(green, str):
        return green
    return [raw("cuGreenCtxGetDevResource", green, resource, SMS), resource[SM_COUNT]]


@case
def splits():
    start()
    whole = whole_device()
    note("whole", whole[SM_COUNT : SM_COUNT + 3])
    for flags in (0, IGNORE_COSCHEDULING):
        for least in (0, 1, 3, 8, 9, 24, 64, 66, 132, 133):
            result, groups, rest = split(whole, least, flags=flags)
            sizes = [[each[SM_COUNT] for each in groups], rest[SM_COUNT]]
            note(f"{least} with flags {flags}", sizes if result == "SUCCESS" else result)
    note("of a group", split(split(whole, 32)[1][0], 8)[0])
    note("of the rest", split(split(whole, 32)[2], 8)[0])
    note("bad flags", split(whole, 8, flags=8)[0])
    note("work queues", raw("cuDeviceGetDevResource", 0, Resource(), 1000))


@case
@alone
def creation():
    start()
    whole = whole_device()
    _, (first, second), rest = split(whole, 16)
    note("one group", sms_in(create(first)))
    note("two groups", sms_in(create(first, second)))
    note("the rest", sms_in(create(rest)))
    note("the whole", sms_in(create(whole)))
    note("two splits", sms_in(create(first, split(whole, 8)[1][1])))
    note("no flags", sms_in(create(first, flags=0)))
    again = Resource()
    raw("cuGreenCtxGetDevResource", create(first), again, SMS)
    note("split what a context has", split(again, 8)[0])


@case
@alone
def work():
    primary, word, code = start(), device_word(), functions()
    kernel = cu.cuLibraryGetKernel(load(), b"append")
    green = create(split(whole_device(), 16)[1][0])
    context = cu.cuCtxFromGreenCtx(green)
    names = {int(primary): "primary", int(context): "green"}
    see("blocking stream").cuGreenCtxStreamCreate(green, 0, 0)
    stream = see("stream").cuGreenCtxStreamCreate(green, K.STREAM_NON_BLOCKING, 0)
    note("its context", names.get(int(cu.cuStreamGetCtx(stream))))
    note("its green context", int(cu.cuStreamGetGreenCtx(stream)) == green)
    note("same id", cu.cuCtxGetId(context) == cu.cuCtxGetId(primary))
    launch(int(kernel), stream, word, 1, by=see("a kernel"))
    launch(code.append, stream, word, 2, by=see("a function of the primary context"))
    see("a primary event").cuEventRecord(cu.cuEventCreate(0), stream)
    cu.cuStreamSynchronize(stream)
    note("ran", read_word(word))
    function = int(cu.cuKernelGetFunction(kernel))
    cu.cuCtxSetCurrent(context)
    note("same function", int(cu.cuKernelGetFunction(kernel)) == function)
    note("a new stream's", names.get(int(cu.cuStreamGetCtx(cu.cuStreamCreate(1)))))
    owner = ask.cuPointerGetAttribute(K.POINTER_ATTRIBUTE_CONTEXT, cu.cuMemAlloc(4))
    note("new memory's", names.get(int(owner)))
    cu.cuCtxSetCurrent(primary)
    cu.cuStreamDestroy(stream)
    see("destroy").cuGreenCtxDestroy(green)


@case
@alone
def default_streams():
    primary = start()
    green = cu.cuCtxFromGreenCtx(create(split(whole_device(), 16)[1][0]))
    contexts, events, ids = {"primary": primary, "green": green}, {}, set()
    for name, context in contexts.items():
        cu.cuCtxSetCurrent(context)
        events[name] = cu.cuEventCreate(0)
        ids.add(int(cu.cuStreamGetId(LEGACY)))
        note(f"{name}: the legacy stream's flags", ask.cuStreamGetFlags(LEGACY))
    note("legacy streams", len(ids))
    for busy, idle in (("primary", "green"), ("green", "primary")):
        for what, record in (
            ("legacy stream", lambda event, _: cu.cuEventRecord(event, LEGACY)),
            ("context", lambda event, context: cu.cuCtxRecordEvent(context, event)),
        ):
            cu.cuCtxSetCurrent(contexts[busy])
            with Gate(LEGACY, seconds=1) as gate:
                cu.cuCtxSetCurrent(contexts[idle])
                query = attempt.cuStreamQuery(LEGACY)
                record(events[idle], contexts[idle])
                cu.cuEventSynchronize(events[idle])
                note(
                    f"the {idle} {what} while {busy} is busy",
                    {"query": query, "waits": gate.passed},
                )
            cu.cuCtxSetCurrent(primary)
            cu.cuCtxSynchronize()


@case
@alone
def limits():
    start()
    kernel, green = (
        cu.cuLibraryGetKernel(load(), b"nothing"),
        create(split(whole_device(), 16)[1][0]),
    )
    stream = cu.cuGreenCtxStreamCreate(green, K.STREAM_NON_BLOCKING, 0)
    for name in ("primary", "green"):
        function = cu.cuKernelGetFunction(kernel)
        for grid in (32, 33):
            see(f"{name} current: {grid} cooperative blocks").cuLaunchCooperativeKernel(
                function, grid, 1, 1, 1024, 1, 1, 0, stream, 0
            )
        sizes = (ctypes.c_int * 1)(), (ctypes.c_int * 1)()
        raw("cuOccupancyMaxPotentialBlockSize", *sizes, function, None, 0, 0)
        note(f"{name} current: grid and block", [each[0] for each in sizes])
        pairs = config(grid=2, block=1024, cluster=(2, 1, 1))
        note(f"{name} current: clusters", ask.cuOccupancyMaxActiveClusters(function, pairs))
        pairs.hStream = stream
        note(f"{name} current: in the stream", ask.cuOccupancyMaxActiveClusters(function, pairs))
        cu.cuCtxSetCurrent(cu.cuCtxFromGreenCtx(green))
