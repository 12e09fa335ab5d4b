import textwrap
from importlib.util import find_spec

import pytest

import cupola as cc

PRELUDE = """
import sys
import pytest
import torch
import cupola as cc
import cupola.torch as ct
from torch import nn
from helpers import eventually

torch.manual_seed(0)
torch.set_grad_enabled(False)
stream, path = cc.Device(0).create_stream(), sys.argv[1]

def run(graph, **arrays):
    for name, (shape, dtype) in graph.inputs.items():
        arrays.setdefault(name, torch.empty(shape, dtype=getattr(torch, dtype), device="cuda"))
    graph.instantiate().launch(stream, **arrays)
    return arrays
"""


@pytest.fixture(autouse=True)
def needs_pytorch_on_a_gpu():
    if cc.simulator.is_enabled():
        pytest.skip("needs a real GPU: PyTorch's kernels are machine code")
    if not find_spec("torch"):
        pytest.skip("PyTorch is not installed")


@pytest.fixture
def check(python, tmp_path):
    """Runs a script's asserts in a process of its own, where no code has been loaded unseen."""
    return lambda script: python(PRELUDE + textwrap.dedent(script), tmp_path / "f", timeout=200)
