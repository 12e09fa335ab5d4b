import ctypes
import struct as packing

from ..client import K, cu, driver, functions, new_stream, raw, start
from ..graphs import add_kernel, instantiation, new_graph, nodes_of, shape_of
from ..runner import case, note

Value = ctypes.c_uint32 * 16


def window(address, size=256, ratio=1.0, hit=2, miss=1):
    return packing.unpack("7I", packing.pack("QQfII", address, size, ratio, hit, miss))


def samples():
    """By label: an attribute's name, and the 32-bit words of its value."""
    memory = int(cu.cuMemAlloc(4096))
    return {
        "window": ("ACCESS_POLICY_WINDOW", window(memory)),
        "window, ratio of 2": ("ACCESS_POLICY_WINDOW", window(memory, ratio=2.0)),
        "window, misses persist": ("ACCESS_POLICY_WINDOW", window(memory, miss=2)),
        "window too large": ("ACCESS_POLICY_WINDOW", window(memory, size=1 << 30)),
        "synchronization policy": ("SYNCHRONIZATION_POLICY", [2]),
        "cluster policy": ("CLUSTER_SCHEDULING_POLICY_PREFERENCE", [2]),
        "cluster policy of 3": ("CLUSTER_SCHEDULING_POLICY_PREFERENCE", [3]),
        "programmatic": ("PROGRAMMATIC_STREAM_SERIALIZATION", [1]),
        "priority of -100": ("PRIORITY", [2**32 - 100]),
        "domain map": ("MEM_SYNC_DOMAIN_MAP", [0x0302]),
        "domain map of 4": ("MEM_SYNC_DOMAIN_MAP", [0x0400]),
        "domain": ("MEM_SYNC_DOMAIN", [1]),
        "domain of 2": ("MEM_SYNC_DOMAIN", [2]),
        "preferred cluster alone": ("PREFERRED_CLUSTER_DIMENSION", [2, 1, 1]),
        "carveout": ("PREFERRED_SHARED_MEMORY_CARVEOUT", [50]),
        "carveout of 101": ("PREFERRED_SHARED_MEMORY_CARVEOUT", [101]),
        "NVLink": ("NVLINK_UTIL_CENTRIC_SCHEDULING", [1]),
        "NVLink of 2": ("NVLINK_UTIL_CENTRIC_SCHEDULING", [2]),
    }


def id_of(name):
    return int(getattr(K, f"LAUNCH_ATTRIBUTE_{name}"))


def launch_with(function, stream, *attributes, grid=4):
    rows = ((ctypes.c_uint32 * 18) * len(attributes))()
    for row, (name, words) in zip(rows, attributes, strict=True):
        row[: 2 + len(words)] = id_of(name), 0, *words
    fields = grid, 1, 1, 1, 1, 1, 0, int(stream), ctypes.addressof(rows), len(rows)
    return raw("cuLaunchKernelEx", packing.pack("7IQQQ", *fields), function, None, None)


def read_back(node, name, words):
    """Whether the node has the value that was given, or else what it has."""
    value = Value()
    result = raw("cuGraphKernelNodeGetAttribute", node, id_of(name), value)
    return result if result != "SUCCESS" else value[: len(words)] == list(words) or value[0]


@case
def on_launches():
    start()
    nothing, stream = functions().nothing, new_stream()
    for label, attribute in samples().items():
        note(label, launch_with(nothing, stream, attribute))
    for size in (2, 3, 4):
        preferred = "PREFERRED_CLUSTER_DIMENSION", [size, 1, 1]
        cluster = "CLUSTER_DIMENSION", [2, 1, 1]
        note(f"cluster of 2, {size} preferred", launch_with(nothing, stream, cluster, preferred))


@case
def on_nodes():
    start()
    nothing = functions().nothing
    for label, (name, words) in samples().items():
        node = add_kernel(graph := new_graph(), nothing, grid=4)
        result = raw("cuGraphKernelNodeSetAttribute", node, id_of(name), Value(*words))
        seen = [read_back(node, name, words), instantiation(graph)] if result == "SUCCESS" else []
        note(label, [result, *seen])
    for name in {name: None for name, _ in samples().values()}:
        node = add_kernel(new_graph(), nothing, grid=4)
        unset = read_back(node, name, [0])
        note(
            f"zeros for {name}",
            [unset, raw("cuGraphKernelNodeSetAttribute", node, id_of(name), Value())],
        )


@case
def on_streams():
    start()
    nothing = functions().nothing

    def held(stream, name, words):
        value = Value()
        result = raw("cuStreamGetAttribute", stream, id_of(name), value)
        return result if result != "SUCCESS" else value[: len(words)] == list(words) or value[0]

    def captured_node(stream):
        cu.cuStreamBeginCapture(stream, K.STREAM_CAPTURE_MODE_RELAXED)
        launch_with(nothing, stream)
        return nodes_of(cu.cuStreamEndCapture(stream))[0]

    for label, (name, words) in samples().items():
        stream, other = new_stream(), new_stream()
        seen = [held(stream, name, [0])]
        seen.append(raw("cuStreamSetAttribute", stream, id_of(name), Value(*words)))
        if seen[-1] == "SUCCESS":
            cu.cuStreamCopyAttributes(other, stream)
            seen += [held(each, name, words) for each in (stream, other)]
            seen.append(int(cu.cuStreamGetPriority(stream)))
            seen.append(read_back(captured_node(stream), name, words))
            seen.append(raw("cuStreamSetAttribute", stream, id_of(name), Value()))
        note(label, seen)
    note("the default stream", raw("cuStreamSetAttribute", None, id_of("MEM_SYNC_DOMAIN"), Value()))


@case
def in_captures():
    start()
    nothing = functions().nothing
    for label, (name, words) in samples().items():
        cu.cuStreamBeginCapture(stream := new_stream(), K.STREAM_CAPTURE_MODE_RELAXED)
        result = launch_with(nothing, stream, (name, words))
        graph = driver.CUgraph()
        ended = raw("cuStreamEndCapture", stream, graph.getPtr())
        kept = [read_back(node, name, words) for node in nodes_of(graph)] if int(graph) else []
        note(label, [result, ended, *kept])


@case
def captured_edges():
    start()
    nothing = functions().nothing

    def edges_after(record):
        first, second = new_stream(), new_stream()
        event = int(cu.cuEventCreate(K.EVENT_DISABLE_TIMING))
        cu.cuStreamBeginCapture(first, K.STREAM_CAPTURE_MODE_RELAXED)
        record(first, event, [event % 2**32, event >> 32, 0])
        cu.cuStreamWaitEvent(second, event, 0)
        launch_with(nothing, second)
        cu.cuEventRecord(event, second)
        cu.cuStreamWaitEvent(first, event, 0)
        graph = cu.cuStreamEndCapture(first)
        shape = shape_of(graph)
        data = cu.cuGraphGetEdges(graph, len(shape["edges"]))[2] if shape["edges"] else []
        return [shape, [[each.from_port, each.type] for each in data]]

    def recording(name, *more):
        return lambda stream, _, words: launch_with(nothing, stream, (name, [*words, *more]))

    def early_after_a_fill(stream, event, _):
        cu.cuMemsetD8Async(cu.cuMemAlloc(4), 0, 4, stream)
        launch_with(nothing, stream, ("PROGRAMMATIC_STREAM_SERIALIZATION", [1]))
        launch_with(nothing, stream, ("PROGRAMMATIC_STREAM_SERIALIZATION", [1]))
        cu.cuEventRecord(event, stream)

    note("programmatic event", edges_after(recording("PROGRAMMATIC_EVENT", 0)))
    note("at the start of blocks", edges_after(recording("PROGRAMMATIC_EVENT", 1)))
    note("launch completion event", edges_after(recording("LAUNCH_COMPLETION_EVENT")))
    note("early after a fill", edges_after(early_after_a_fill))


@case
def timing_events_in_a_capture():
    start()
    nothing, stream = functions().nothing, new_stream()
    for label, flags in (("plain", 0), ("external", K.EVENT_RECORD_EXTERNAL)):
        first, last = cu.cuEventCreate(0), cu.cuEventCreate(0)
        cu.cuStreamBeginCapture(stream, K.STREAM_CAPTURE_MODE_RELAXED)
        cu.cuEventRecordWithFlags(first, stream, flags)
        launch_with(nothing, stream)
        cu.cuEventRecordWithFlags(last, stream, flags)
        graph = cu.cuStreamEndCapture(stream)
        cu.cuGraphLaunch(cu.cuGraphInstantiate(graph, 0), stream)
        cu.cuStreamSynchronize(stream)
        elapsed = raw("cuEventElapsedTime_v2", ctypes.byref(ctypes.c_float()), first, last)
        note(label, [shape_of(graph), elapsed])
