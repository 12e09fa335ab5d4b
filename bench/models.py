"""PyTorch models with random weights: starting from a file, replaying, and swapping by name.

Run as a script, this file is one of the child processes that prepare or that are timed.
"""

import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness import Row, race

import cupola as cc

MODELS = ("transformer", "ResNet-50")
GIB = 1 << 30
START_CUDA = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
raise SystemExit(cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain((ctypes.c_void_p * 1)(), 0))
"""


def model_and_input(name: str) -> tuple[Any, Any]:
    import torch

    with torch.device("cuda"):
        if name == "transformer":
            layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
            model = torch.nn.TransformerEncoder(layer, 12)
            return model.half().eval(), torch.randn(8, 128, 1024).half()
        model = importlib.import_module("torchvision.models").resnet50()
        return model.half().eval(), torch.randn(8, 3, 224, 224).half()


def export(name: str, folder: Path) -> None:
    import numpy as np
    import torch

    import cupola.torch

    model, x = model_and_input(name)
    cupola.torch.export(lambda x: model(x), folder / "graph", x=x)
    torch.save(model, folder / "model.pt")
    np.save(folder / "x.npy", x.cpu().numpy())


def compile_ahead(name: str, folder: Path) -> None:
    import torch

    # Otherwise it spends half a minute on finding out what the processor can do.
    importlib.import_module("torch._inductor.config").cpp.vec_isa_ok = True
    model, x = model_and_input(name)
    with torch.no_grad():
        program = torch.export.export(model, (x,))
        torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))


def start(how: str, folder: Path) -> None:
    import numpy as np
    import torch

    x = torch.tensor(np.load(folder / "x.npy")).cuda()
    if how == "PyTorch":
        with torch.no_grad():
            y = torch.load(folder / "model.pt", weights_only=False, mmap=True)(x)
    else:  # Its C++ loader: `aoti_load_package` first probes the processor, for up to 25 s.
        package = str(folder / "model.pt2")
        (y,) = torch._C._aoti.AOTIModelPackageLoader(package, "model", False, 1, -1).run([x])
    np.save(folder / "y.npy", y.cpu())


def child(*words: object) -> list[str]:
    return [sys.executable, __file__, *map(str, words)]


def seconds(action: Callable[[], object], repeat: int) -> float:
    def once() -> float:
        begin = time.perf_counter()
        _kept_until_timed = action()
        return time.perf_counter() - begin

    return statistics.median(once() for _ in range(repeat))


def start_up_row(name: str, folder: Path, build: Path) -> Row:
    def whole_process(command: list[Any], repeat: int) -> float:
        return seconds(
            lambda: subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL),
            repeat,
        )

    run = [build / "bin/cupola", "graph", "run", "graph", "x=in:x.npy", "output=out:y.npy"]
    ours = whole_process(run, 5)
    limit = whole_process([sys.executable, "-S", "-c", START_CUDA], 5)
    peers = {"PyTorch": whole_process(child("start", "PyTorch", folder), 1)}
    if (folder / "model.pt2").exists():
        peers["AOTInductor"] = whole_process(child("start", "AOTInductor", folder), 1)
    work, ratio = f"Process start to first result, {name}", peers["PyTorch"] / ours
    return Row(work, "s", ours, "faster than PyTorch", ratio, 10, limit, peers, True)


def replay_row(name: str, folder: Path) -> Row:
    import torch

    model, x = model_and_input(name)
    static, theirs = x.clone(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        y = model(static)
        with torch.cuda.graph(theirs):
            static_result = model(static)
    ours = cc.graph.load(folder / "graph").instantiate()
    stream = cc.Stream.from_handle(torch.cuda.current_stream().cuda_stream)

    def with_cupola(calls: int) -> None:
        for _ in range(calls):
            ours.launch(stream, x=x, output=y)
        torch.cuda.synchronize()

    def with_pytorch(calls: int) -> None:
        for _ in range(calls):
            static.copy_(x)
            theirs.replay()
            y.copy_(static_result)
        torch.cuda.synchronize()

    times = race({"ours": with_cupola, "CUDAGraph": with_pytorch}, calls=10, bursts=21)
    own = times.pop("ours")
    return Row(
        f"Replay {name}", "us", own, "of PyTorch", own / times["CUDAGraph"], 1.02, None, times
    )


def load_weights(_: str, folder: Path) -> None:
    def peak_mib() -> float:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    cc.Device(0).create_stream().sync()
    before = peak_mib()
    times = []
    for _repeat in range(5):
        times.append(seconds(lambda: cc.graph.load(folder / "weights"), 1))
        cc.collect()  # Freeing the last load is no part of the next.
    print(statistics.median(times), peak_mib() - before)


def loading_rows(folder: Path) -> list[Row]:
    stream = cc.Device(0).create_stream()
    weights, graph = (
        cc.FixedMemoryResource(0).allocate(8 * GIB, stream=stream),
        cc.graph.GraphDefinition(),
    )
    weights.fill(7, stream=stream)
    graph.memcpy(graph.output_array("y", [4], "uint8"), weights, 4)
    cc.graph.export({"main": graph}, folder / "weights", saved=[weights])
    taken, host = map(float, subprocess.check_output(child("load", "", folder)).split())
    rate = 8 * GIB / taken / 1e9
    return [
        Row("Load 8 GiB of weights", "s", taken, "GB/s", rate, 20, higher_is_better=True),
        Row("Host memory for that", "MiB", host, "of 512 MiB", host / 512, 1),
    ]


def swapping_row() -> Row:
    import torch

    import cupola.torch

    def new_model() -> Any:
        layers = (torch.nn.Linear(8192, 8192, False, "cuda", torch.half) for _ in range(32))
        return torch.nn.Sequential(*layers)

    regions, models = [cupola.torch.region(name) for name in "ab"], []
    for region in regions:
        with region:
            models.append(new_model())
        region.resource.reserve_host_memory()
    regions[1].park()

    def swap() -> None:
        regions[0].park()
        regions[1].unpark()
        regions.reverse()

    on_host = torch.empty(4 * GIB, dtype=torch.uint8, pin_memory=True)
    on_device, plain = on_host.cuda(), new_model()
    ours = seconds(swap, 5)
    bus = seconds(lambda: on_device.copy_(on_host.copy_(on_device)), 3)
    peers = {"model.to()": seconds(lambda: plain.cpu().cuda(), 1)}
    return Row("Swap two 4 GiB models", "s", ours, "of the bus", bus / ours, 0.85, bus, peers, True)


def rows(build: Path) -> list[Row]:
    if cc.simulator.is_enabled() or not (find_spec("torch") and find_spec("torchvision")):
        return []
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(tempfile.mkdtemp(dir=root)) for name in MODELS}
        jobs = [
            subprocess.Popen(child(job, *each), stdout=subprocess.DEVNULL)
            for job in ("export", "compile")
            for each in folders.items()
        ]
        if any([job.wait() for job in jobs][: len(MODELS)]):  # AOTInductor may refuse a model.
            raise RuntimeError("an export failed")
        result = [start_up_row(*each, build) for each in folders.items()]
        result += loading_rows(Path(root))
        return [*result, *(replay_row(*each) for each in folders.items()), swapping_row()]


if __name__ == "__main__":
    JOBS = {"export": export, "compile": compile_ahead, "start": start, "load": load_weights}
    JOBS[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
