"""How each kind of object prints, compares, hashes, pickles and is weakly referred to."""

import copy
import pickle
import re
import weakref

import cuda.core as core
from cuda.core import graph

device = core.Device()
device.set_current()
SOURCE = 'extern "C" __global__ void k() {}'
stream = device.create_stream()
code = core.Program(SOURCE, "c++").compile("ptx")
buffer = device.allocate(8, stream=stream)
definition = graph.GraphDefinition()

MAKERS = {
    "Device": core.Device,
    "Context": lambda: device.context,
    "Stream": device.create_stream,
    "borrowed Stream": lambda: core.Stream.from_handle(int(stream.handle)),
    "default Stream": lambda: device.default_stream,
    "Event": device.create_event,
    "Buffer": lambda: device.allocate(64, stream=stream),
    "borrowed Buffer": lambda: core.Buffer.from_handle(4096, 64),
    "LaunchConfig": lambda: core.LaunchConfig(grid=(2, 3), block=32, shmem_size=16),
    "Program": lambda: core.Program(SOURCE, "c++"),
    "ObjectCode": lambda: code,
    "Kernel": lambda: code.get_kernel("k"),
    "StreamOptions": lambda: core.StreamOptions(priority=-1),
    "EventOptions": core.EventOptions,
    "GraphDefinition": graph.GraphDefinition,
    "EmptyNode": lambda: definition.join(),
    "KernelNode": lambda: definition.launch(core.LaunchConfig(1, block=1), code.get_kernel("k")),
    "MemsetNode": lambda: definition.memset(buffer, 1, 8),
    "AllocNode": lambda: definition.allocate(64),
    "MemcpyNode": lambda: definition.memcpy(buffer, buffer, 8),
    "ChildGraphNode": lambda: definition.embed(graph.GraphDefinition()),
    "EventRecordNode": lambda: definition.record(device.create_event()),
    "HostCallbackNode": lambda: definition.callback(print),
    "GraphCondition": definition.create_condition,
    "WhileNode": lambda: definition.while_loop(definition.create_condition()),
    "ProgramOptions": lambda: core.ProgramOptions(arch="sm_80", debug=True),
    "GraphBuilder": device.create_graph_builder,
    "Graph": lambda: graph.GraphDefinition().instantiate(),
    "GraphCompleteOptions": graph.GraphCompleteOptions,
}


def works(action, *arguments):
    try:
        action(*arguments)
    except Exception:
        return False
    return True


for name, make in MAKERS.items():
    a, b = make(), make()
    text = re.sub("0x[0-9a-f]+", "0x", repr(a))
    print(name, "" if " object at " in text else text)
    print("  equal:", a == a, a == b, a != b, a == 1)
    print("  hash:", works(hash, a) and (a != b or hash(a) == hash(b)))
    print("  weak:", name.endswith("Options") or works(weakref.ref, a))
    if name not in ("LaunchConfig", "Program", "GraphDefinition", "GraphCondition"):
        print("  copy:", works(copy.copy, a), "pickle:", works(pickle.dumps, a))
print(device.compute_capability._fields, int(device), pickle.loads(pickle.dumps(device)) is device)
