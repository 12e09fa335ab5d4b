"""Markers and fixtures for every Python test."""

import gc
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cupola as cc
from helpers import Gate, cuda_version

DATA = Path(__file__).parent / "data"


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The longest go first, so that no worker is left alone with them.
    items.sort(key=lambda item: not re.search("torch|thrust|sim/runtime", item.nodeid))
    # On a real GPU, other tests' processes would change what these see, or stall them.
    for item in items:
        file = item.nodeid.split("::")[0]
        subject = item.name if file.endswith("test_manual.py") else file
        if not cc.simulator.is_enabled() and re.search(
            "system|monitoring|checkpoint|sim/driver", subject
        ):
            item.add_marker("alone")


def pytest_runtest_setup(item):
    simulated = cc.simulator.is_enabled()
    for name, applies, needs in (
        ("hardware", simulated, "a real GPU"),
        ("simulator", not simulated, "the simulator"),
    ):
        if applies and (marker := item.get_closest_marker(name)):
            reason = marker.args[0] if marker.args else marker.kwargs["reason"]
            pytest.skip(f"needs {needs}: {reason}")
    for marker in item.iter_markers("cuda"):
        version, reason = marker.args
        if cc.is_available() and cuda_version() < version:
            pytest.skip(f"needs CUDA {version}: {reason}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On an older driver, a test ends where Cupola names the driver that a feature needs."""
    try:
        return (yield)
    except cc.CUDAUnavailableError as error:
        if "needs a driver for CUDA" in str(error) and cuda_version() < 13:
            pytest.skip(str(error))
        raise


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CUPOLA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    # Most tests compile their headers once, so making files of them would only take the processor.
    monkeypatch.setenv("CUPOLA_NO_PRECOMPILED_HEADERS", "1")


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def device():
    if not cc.is_available():
        pytest.skip("no GPU: run the tests with `cupola sim pytest`")
    device = cc.Device(0)
    device.set_current()
    return device


@pytest.fixture
def stream(device):
    stream = device.create_stream()
    yield stream
    device.sync()


@pytest.fixture(scope="session")
def kernels(device):
    """Those of data/kernels.cu, already loaded: loading waits for kernels that are running."""
    code = cc.Program((DATA / "kernels.cu").read_text(), "c++").compile("cubin")
    for kernel in code.get_kernels():
        kernel.occupancy.max_active_blocks_per_multiprocessor(1, 0)
    return {kernel.name: kernel for kernel in code.get_kernels()}


@pytest.fixture
def gate(kernels, stream):
    """Holds up `stream` from ``gate.close()`` to ``gate.open()``."""
    gc.collect()  # Freeing pinned memory would wait for the gate.
    gate = Gate(stream, kernels["wait_for"])
    yield gate
    gate.open()


@pytest.fixture
def python(tmp_path):
    """Runs a script in a fresh interpreter, which must exit with 0, and returns what it printed."""

    def run(script, *args, env=None, timeout=120):
        path = tmp_path / "script.py"
        path.write_text(
            f"import sys; sys.path.append({str(DATA.parent)!r})\n" + textwrap.dedent(script)
        )
        command = [sys.executable, path, *map(str, args)]
        result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=timeout)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
