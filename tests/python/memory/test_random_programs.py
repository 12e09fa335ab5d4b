import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "random_programs.py"
ON_A_GPU = pytest.mark.hardware("the simulator cannot run the library's own kernels")


@pytest.mark.threads
@pytest.mark.parametrize(
    "library",
    ["stand-in", pytest.param("torch", marks=ON_A_GPU), pytest.param("cupy", marks=ON_A_GPU)],
)
def test_random_programs_give_the_models_values(device, library):
    if library != "stand-in" and not find_spec(library):
        pytest.skip(f"{library} is not installed")
    environment = os.environ | {"CUPOLA_SIM_DEVICES": "2", "CUPOLA_SIM_LAZY": "1"}
    command = [sys.executable, "-Werror::RuntimeWarning", SCRIPT, library, *map(str, range(24))]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (result.returncode, "CUDAWarning" in result.stderr) == (0, False), result.stderr
