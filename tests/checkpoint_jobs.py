"""Child processes for checkpoint tests to act on. Run as a script, this file is such a child."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pynvml

import cupola as cc

MIB = 1 << 20
GIB = 1 << 30


class Child:
    """Holds `size` bytes on the first GPU, the start of them counting its calls of "step"."""

    def __init__(self, size=4 * MIB, *, shell=None, **settings):
        command = [sys.executable, __file__, str(size)]
        self.process = subprocess.Popen(
            ["sh", "-c", shell, "sh", *command] if shell else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            bufsize=0,
            start_new_session=True,
        )
        self.pid = int(self.reply())

    def send(self, word):
        self.process.stdin.write(f"{word}\n".encode())

    def reply(self, seconds=60):
        """None if there is none in time."""
        if select.select([self.process.stdout], [], [], seconds)[0]:
            return self.process.stdout.readline().decode().strip()
        return None

    def ask(self, word):
        self.send(word)
        return self.reply()

    def end(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()


def gpu_uuids():
    return [device.uuid for device in cc.Device.get_all_devices()]


def free_bytes():
    """On the first GPU, counting every process."""
    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{gpu_uuids()[0]}")
    return pynvml.nvmlDeviceGetMemoryInfo(gpu).free


def children(tmp_path, monkeypatch):
    """The body of a fixture that starts children, on simulated GPUs that no other test uses."""
    monkeypatch.setenv("CUPOLA_SIM_STATE", str(tmp_path / "gpus"))
    monkeypatch.setenv("CUPOLA_STATE_DIR", str(tmp_path / "records"))
    started = []

    def start(*args, **settings):
        started.append(Child(*args, **settings))
        return started[-1]

    yield start
    for child in started:
        child.end()


def _serve(size):
    device = cc.Device(0)
    stream = device.create_stream()
    source = (Path(__file__).parent / "data/kernels.cu").read_text()
    code, one = cc.Program(source, "c++").compile("cubin"), cc.LaunchConfig(grid=1, block=1)
    add, wait_for = code.get_kernel("add"), code.get_kernel("wait_for")
    memory, flag = device.allocate(size, stream=stream), cc.LegacyPinnedMemoryResource().allocate(4)
    counter, tail = memory.slice(0, 4), memory.slice(size - MIB, MIB)
    pattern = bytes(range(256)) * (MIB // 256)
    counter.fill(0, stream=stream)
    tail.copy_from(pattern, stream=stream)
    flag.fill(0, stream=stream)
    stream.sync()

    def step():
        cc.launch(stream, one, add, counter, 1)
        count = int.from_bytes(counter.copy_to(bytearray(4), stream=stream), "little")
        return count if tail.copy_to(bytearray(MIB), stream=stream) == pattern else "damaged"

    shared = []

    def share(resource):
        shared.append(resource.allocate(4, stream=stream))
        return shared[-1].ipc_descriptor is not None

    actions = {
        "step": step,
        "spin": lambda: cc.launch(stream, one, wait_for, flag),
        "uuid": lambda: device.uuid,
        "pid": os.getpid,
        "share pool": lambda: share(cc.DeviceMemoryResource(device, {"ipc_enabled": True})),
        "share virtual": lambda: share(cc.VirtualMemoryResource(device)),
        "unshare": lambda: shared.clear() or device.sync(),
    }
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        print(actions[line.strip()](), flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
