"""Evaluates the expressions on standard input with `cuda.core`, and prints what came of each.

Every name in them is made afresh for each expression, by its entry in SAMPLES.
"""

import json
import os
import sys
import tempfile
import warnings

SOURCE = 'extern "C" __global__ void put(int* p) { *p = 7; }'
SAMPLES = {
    "device": "cc.Device(0)",
    "properties": "device.properties",
    "context": "device.context",
    "stream": "device.create_stream()",
    "event": "stream.record(options={'timing_enabled': True})",
    "buffer": "filled(device.allocate(512, stream=stream), stream)",
    "other": "filled(device.allocate(512, stream=stream), stream)",
    "host": "cc.Host(0)",
    "pool": "cc.DeviceMemoryResource(device, {'max_size': 32 << 20})",
    "pinned": "cc.PinnedMemoryResource()",
    "legacy": "cc.LegacyPinnedMemoryResource()",
    "managed": "cc.ManagedMemoryResource()",
    "migrating": "managed.allocate(512, stream=stream)",
    "virtual": "cc.VirtualMemoryResource(device)",
    "grown": "virtual.allocate(1)",
    "graph_memory": "cc.GraphMemoryResource(device)",
    "config": "cc.LaunchConfig(grid=1, block=1)",
    "program_options": "cc.ProgramOptions(arch='sm_90', lineinfo=True)",
    "linker_options": "cc.LinkerOptions(arch='sm_90')",
    "program": "cc.Program(SOURCE, 'c++', program_options)",
    "code": "cc.ObjectCode.from_ptx(PTX)",
    "linker": "cc.Linker(code, options=linker_options)",
    "kernel": "code.get_kernel('put')",
    "attributes": "kernel.attributes",
    "occupancy": "kernel.occupancy",
    "view": "cc.utils.StridedMemoryView.from_buffer(buffer, (8, 16), dtype=np.dtype('float32'))",
    "tensor_map": "view.as_tensor_map((4, 4))",
    "cache": "cc.utils.InMemoryProgramCache()",
    "definition": "cc.graph.GraphDefinition()",
    "child": "cc.graph.GraphDefinition()",
    "condition": "definition.create_condition(0)",
    "node": "definition.empty()",
    "kernel_node": "definition.launch(config, kernel, buffer)",
    "memset_node": "definition.memset(buffer, 0, 8)",
    "memcpy_node": "definition.memcpy(buffer, other, 8)",
    "alloc_node": "definition.allocate(8)",
    "if_node": "definition.if_then(condition)",
    "graph": "node.graph.instantiate()",
    "builder": "device.create_graph_builder().begin_building()",
    "array_options": "cc.texture.OpaqueArrayOptions((8, 16), 'float32', 1, True)",
    "mipmap_options": "cc.texture.MipmappedArrayOptions((8, 8), 'uint8', 1, 2)",
    "array": "device.create_opaque_array(array_options)",
    "mipmap": "device.create_mipmapped_array(mipmap_options)",
    "resource": "cc.texture.ResourceDescriptor.from_opaque_array(array)",
    "texture": "device.create_texture_object(resource=resource)",
    "surface": "device.create_surface_object(resource=resource)",
    "sms": "device.resources.sm",
    "green": "device.create_context(cc.ContextOptions(sms.split(cc.SMResourceOptions(8))[0]))",
    "board": "cc.system.Device(index=0)",
}


class Samples(dict):
    def __missing__(self, name):
        self[name] = eval(SAMPLES[name], globals(), self)
        return self[name]


def filled(buffer, stream):
    buffer.fill(0, stream=stream)
    return buffer


def summary(value, depth=0):
    """What two right answers have in common. An address differs from run to run."""
    kind = type(value).__name__.lstrip("_")
    if hasattr(type(value), "__members__"):
        return f"{kind}.{value.name}"
    if isinstance(value, int) and abs(value) >= 1 << 32:
        return "a large int"
    if value is None or isinstance(value, (bool, int, float, str, np.dtype)):
        return repr(value) if len(repr(value)) < 60 else kind
    if isinstance(value, (tuple, list, set)) and depth < 2:
        parts = [summary(each, depth + 1) for each in value]
        return f"{kind}({', '.join(sorted(parts) if isinstance(value, set) else parts)})"
    return kind


def outcome(expression):
    samples = Samples()
    try:
        return summary(eval(expression, globals(), samples))
    except Exception as error:
        return f"raises {type(error).__name__}"
    finally:
        if "builder" in samples and not samples["builder"].is_closed:
            samples["builder"].close()


if __name__ == "__main__":
    import cuda.core as cc
    import numpy as np

    warnings.simplefilter("ignore")
    cc.Device(0).set_current()
    PTX = Samples()["program"].compile("ptx").code
    for line in sys.stdin:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            print(json.dumps(outcome(line)), flush=True)
        try:
            cc.Device(0).sync()
        except cc.CUDAError:
            break  # The context has faulted, so the rest need a new process.
