"""Libraries that are built on cuda.core work when it means Cupola. `make clients` installs them."""

import subprocess
import sys
from pathlib import Path

import pytest

RUN_THEN_CHECK = """
import runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
assert sys.modules["cuda.core"].Device is sys.modules["cupola"].Device
"""
machine_code_only = pytest.mark.hardware("this client's kernels come without PTX")


def require_importable(modules):
    command = [sys.executable, "-c", f"import {', '.join(modules)}"]
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"the client cannot be imported: {result.stderr.splitlines()[-1]}")


@pytest.mark.parametrize(
    ("program", "needs"),
    [
        ("numba_kernels", ["numba.cuda.cudadrv.linkable_code"]),
        pytest.param("nvmath_on_torch", ["nvmath", "torch"], marks=machine_code_only),
        pytest.param("cccl_sum", ["cuda.compute", "cupy"], marks=machine_code_only),
    ],
)
def test_a_client_computes_the_right_answer(device, program, needs):
    require_importable(needs)
    path = Path(__file__).parent / f"programs/{program}.py"
    command = [sys.executable, "-m", "cupola.compat", "-c", RUN_THEN_CHECK, path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
