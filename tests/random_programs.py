"""Random programs over several streams, devices and threads, checked against a model on the host.

A program orders the uses of its own buffers by hand, as any must. It never orders another library's
array, nor a drop: those are Cupola's to get right. The arguments are a library and seeds.
"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

import cupola as cc
from helpers import ONE, compile_kernel, download, shared_kernel, upload
from producers import DLPackArray, InterfaceArray

MIX = shared_kernel("mix")
PAUSE = compile_kernel("__global__ void k() { __nanosleep(100000); }")


class StandIn:
    """A library on one stream, whose allocator reuses memory in that stream's order."""

    def __init__(self, device, chance):
        self.stream, self.chance = device.create_stream(), chance

    def make(self, value):
        return self.chance.choice([InterfaceArray, DLPackArray])(self.stream, [value], np.uint32)

    def scale(self, array):
        cc.launch(self.stream, ONE, MIX, array.buffer, array.buffer, 0)
        return 32

    def read(self, array):
        return download(self.stream, array.buffer, np.uint32)[0]

    def consume(self, buffer):
        result = self.make(0)
        view = cc.utils.StridedMemoryView.from_dlpack(buffer, int(self.stream.handle))
        cc.launch(self.stream, ONE, MIX, result.buffer, view.ptr, 0)
        return result


class Framework:
    def __init__(self, name):
        self.library = __import__(name)
        self.place = {"device": "cuda"} if name == "torch" else {}

    def make(self, value):
        signed = np.array([value], np.uint32).view(np.int32)
        return self.library.asarray(signed, **self.place) + 0

    def scale(self, array):
        array *= 3
        return 3

    def read(self, array):
        return array.item() % 2**32

    def consume(self, buffer):
        return self.library.from_dlpack(buffer).view(self.library.int32) + 0


class Program:
    def __init__(self, device, graph, library, seed):
        self.chance, self.device, self.graph = random.Random(seed), device, graph
        self.library = StandIn(device, self.chance) if library == "stand-in" else Framework(library)
        self.streams = [device.create_stream() for _ in range(3)] + [device.default_stream]
        self.cells = []

    def run(self, steps):
        actions = [self.add_buffer, self.add_array, self.drop, self.renew_stream, self.export]
        actions += [self.mix] * 4 + [self.let_library_work, self.check]
        for _ in range(steps):
            stream = self.chance.choice(self.streams)
            (self.chance.choice(actions) if len(self.cells) > 2 else self.add_buffer)(stream)
        while self.cells:
            self.check(self.streams[0], self.cells.pop())

    def enter(self, memory, value, written=None):
        self.cells.append(SimpleNamespace(memory=memory, value=value, last_use=written))

    def add_buffer(self, stream):
        value = self.chance.getrandbits(32)
        if self.chance.random() < 0.3:
            buffer = PINNED.allocate(4, stream=stream)
            np.from_dlpack(buffer).view(np.uint32)[0] = value
        else:
            buffer = upload(stream, [value], np.uint32)
        self.enter(buffer, value, stream.record())

    def add_array(self, _):
        value = self.chance.getrandbits(32)
        self.enter(self.library.make(value), value)

    def drop(self, stream):
        self.cells.pop(self.chance.randrange(len(self.cells)))
        if self.chance.random() < 0.5:
            stream.sync()  # On the lazy simulator, this stream alone then runs ahead.

    def renew_stream(self, _):
        self.streams[self.chance.randrange(3)] = self.device.create_stream()

    def mix(self, stream):
        target, source = self.chance.sample(self.cells, 2)
        salt, own = self.chance.getrandbits(16), [c for c in (target, source) if c.last_use]
        for cell in own:
            stream.wait(cell.last_use)
        cc.launch(stream, ONE, PAUSE)
        if self.chance.random() < 0.3:
            self.graph.launch(stream, to=target.memory, source=source.memory, salt=salt)
        else:
            cc.launch(stream, ONE, MIX, target.memory, source.memory, salt)
        target.value = (target.value * 31 + source.value + salt) % 2**32
        for cell in own:
            cell.last_use = stream.record()

    def let_library_work(self, _):
        cell = self.chance.choice(self.cells)
        if not cell.last_use:
            cell.value = cell.value * self.library.scale(cell.memory) % 2**32

    def export(self, _):
        cell = self.chance.choice(self.cells)
        if cell.last_use and not cell.memory.is_host_accessible:
            self.cells = [other for other in self.cells if other is not cell]
            self.enter(self.library.consume(cell.memory), cell.value)

    def check(self, stream, cell=None):
        cell = cell or self.chance.choice(self.cells)
        if not cell.last_use:
            assert self.library.read(cell.memory) == cell.value
        elif cell.memory.is_host_accessible:
            assert np.from_dlpack(cell.memory).view(np.uint32)[0] == cell.value
        else:
            stream.wait(cell.last_use)
            assert download(stream, cell.memory, np.uint32) == [cell.value]


def mixing_graph(device):
    graph = cc.graph.GraphDefinition(device)
    operands = graph.input_buffer("to", 4), graph.input_buffer("source", 4)
    graph.launch(ONE, MIX, *operands, graph.input_scalar("salt", "uint32"))
    return graph.instantiate()


if __name__ == "__main__":
    LIBRARY, PINNED = sys.argv[1], cc.PinnedMemoryResource()
    devices = cc.Device.get_all_devices()[: 2 if LIBRARY == "stand-in" else 1]
    graphs = [mixing_graph(device) for device in devices]

    def run(seed):
        place = seed % len(devices)
        try:
            Program(devices[place], graphs[place], LIBRARY, seed).run(150)
        except Exception as error:
            raise AssertionError(f"the program of seed {seed} failed") from error

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, map(int, sys.argv[2:])))
