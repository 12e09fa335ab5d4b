"""Monitoring: scalar queries, the command line against nvidia-smi, and the metrics server."""

import http.client
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness import Row, installed, race

import cupola as cc

FIELDS = ["--query-gpu=name,memory.used,utilization.gpu", "--format=csv"]
# The same query through Cupola and cuda.core, and through pynvml.
QUERIES = {
    "the minor number": ("device.minor_number", "nvml.nvmlDeviceGetMinorNumber(handle)"),
    "the temperature": (
        "device.temperature.get_sensor()",
        "nvml.nvmlDeviceGetTemperatureV(handle, 0)",
    ),
    "the memory in use": (
        "device.memory_info.used",
        "nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2).used",
    ),
}
# Prints the memory that loading NVML and opening the GPUs adds to a process, in MiB.
NVML_ALONE = """
import ctypes, os
pages = lambda: int(open("/proc/self/statm").read().split()[1])
before = pages()
nvml = ctypes.CDLL("libnvidia-ml.so.1")
assert nvml.nvmlInit_v2() == 0
print((pages() - before) * os.sysconf("SC_PAGE_SIZE") / 2**20)
"""


def repeating(expression: str, **names: object) -> Callable[[int], object]:
    exec(f"def run(calls):\n for _ in range(calls): {expression}", names)
    return names["run"]


def running(*command: object) -> Callable[[int], object]:
    return lambda _: subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def scalar_row(what: str, property_: str, call: str) -> Row:
    contenders = {"Cupola": repeating(property_, device=cc.system.Device(index=0))}
    if hasattr(core := installed("cuda.core.system"), "Device"):  # Not with older cuda.bindings.
        contenders["cuda.core"] = repeating(property_, device=core.Device(index=0))
    if nvml := installed("pynvml"):
        nvml.nvmlInit()
        contenders["pynvml"] = repeating(call, nvml=nvml, handle=nvml.nvmlDeviceGetHandleByIndex(0))
    peers = race(contenders, calls=50, bursts=41)
    ours = peers.pop("Cupola")
    ratio = ours / min(peers.values()) if peers else None
    return Row(f"Read {what} from Python", "us", ours, "of the faster peer", ratio, 1, peers=peers)


def command_row(work: str, ours: list[object], theirs: list[str], target: float) -> Row:
    contenders = {"Cupola": running(*ours)}
    if shutil.which("nvidia-smi") and not cc.simulator.is_enabled():
        contenders["nvidia-smi"] = running("nvidia-smi", *theirs)
    peers = {name: time / 1e3 for name, time in race(contenders, calls=1, bursts=15).items()}
    time = peers.pop("Cupola")
    ratio = time / peers["nvidia-smi"] if peers else None
    return Row(work, "ms", time, "of nvidia-smi", ratio, target, peers=peers)


def resident_mib(pid: int) -> float:
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def serving_rows(cupola: Path) -> list[Row]:
    serve = [cupola, "metrics", "--dcgm-names", "--listen", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
        connection = http.client.HTTPConnection("127.0.0.1", port)
        sizes = []
        for scrapes in (10_000, 100_000):
            for _ in range(scrapes):
                connection.request("GET", "/metrics")
                assert b"cupola_gpu_up" in connection.getresponse().read()
            sizes.append(resident_mib(server.pid))
        server.terminate()
    nvml = float(subprocess.check_output([sys.executable, "-c", NVML_ALONE], text=True))
    beyond = sizes[1] - nvml
    return [
        Row(
            "Memory of `metrics --listen` beyond NVML's",
            "MiB",
            beyond,
            "of 30 MiB",
            beyond / 30,
            1,
            peers={"NVML": nvml},
        ),
        Row("Memory gained over 100,000 scrapes", "MiB", sizes[1] - sizes[0], "", None, None),
    ]


def rows(build: Path) -> list[Row]:
    cupola = build / "bin/cupola"
    listing = subprocess.check_output([cupola, "query", "--fields"], text=True).split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()[1:]]
    every = [f"--query-gpu={','.join(names)}", "--format=csv"]
    return [
        *(scalar_row(what, *ways) for what, ways in QUERIES.items()),
        command_row("`cupola query`, three fields", [cupola, "query", *FIELDS], FIELDS, 1),
        command_row(
            f"`cupola query`, all {len(names)} fields", [cupola, "query", *every], every, 1
        ),
        command_row("`cupola devices`", [cupola, "devices"], [], 0.5),
        *serving_rows(cupola),
    ]
