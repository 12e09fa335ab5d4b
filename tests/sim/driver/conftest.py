import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import ctypes, os, time
from conformance.client import *
from conformance.graphs import *
simulator = ctypes.CDLL("libcuda.so.1")

def log():
    text, size = ctypes.create_string_buffer(25600), ctypes.c_size_t(25600)
    raw("cuLogsDumpToMemory", None, text, ctypes.byref(size), 0)
    return text.value.decode().splitlines()[-2].partition("[E] ")[2]
"""


@pytest.fixture(scope="session")
def python():
    """Runs Python where it finds the conformance package, with only the given settings."""

    def run(*arguments, **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CUPOLA_SIM_")}
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=Path(__file__).parent,
            env=inherited | settings,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.fixture
def program(python):
    """Runs a program in a process of its own, since settings and faults last; returns its lines."""

    def run(source, status=0, **settings):
        done = python("-c", PRELUDE + textwrap.dedent(source), **settings)
        assert done.returncode == status, done.stderr
        assert ' failed"' not in done.stderr
        lines = (done.stdout + done.stderr).splitlines()
        # What the simulator says of a fault is in the driver's log too.
        return [line for line in lines if not re.match("cupola simulator: (?!CUPOLA_SIM_)", line)]

    return run
