"""Programs written for cuda.core, run unchanged."""

import os
import subprocess
import sys
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

import pytest

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))
COMPAT = ("-m", "cupola.compat")
WHOSE = "import cuda.core, cupola; print('cupola' if cuda.core.Device is cupola.Device else 'cuda')"

needs_the_peer = pytest.mark.skipif(not find_spec("cuda.core"), reason="cuda.core is not installed")


def has_peer_of(release):
    return any(each.version.startswith(release) for each in distributions(name="cuda-core"))


def run(*arguments, status=0, **options):
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=120, **options
    )
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


@needs_the_peer
@pytest.mark.skipif(
    not has_peer_of("1.3."), reason="other releases of cuda.core print other things"
)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_prints_what_it_prints_under_cuda_core(device, program):
    expected = run(program)
    assert expected
    assert run(*COMPAT, program) == expected


def test_each_module_means_cupolas():
    script = """
import cuda.core.graph, cuda.core.system.exceptions, cuda.bindings.driver, cupola
from cuda.core import *
from cuda.core import checkpoint, texture, typing, utils
from cuda.core._stream import Stream as Private
from cuda.core._utils.cuda_utils import CUDAError, driver
assert Device is cupola.Device and Private is cupola.Stream and CUDAError is cupola.CUDAError
assert cuda.core.graph is cupola.graph and utils is cupola.utils and driver is cuda.bindings.driver
assert isinstance(cuda.core.system.exceptions.NotFoundError(), cuda.bindings.nvml.NotFoundError)
assert cupola.graph.__name__ == cupola.graph.__spec__.name == "cupola.graph"
assert LEGACY_DEFAULT_STREAM.handle == 1 == int(LEGACY_DEFAULT_STREAM.handle)
print(cuda.core.__version__)
import cuda.core.absent
"""
    result = subprocess.run([sys.executable, *COMPAT, "-c", script], capture_output=True, text=True)
    assert result.stdout == "1.3.1\n", result.stderr
    assert "ModuleNotFoundError: No module named 'cuda.core.absent'" in result.stderr


def test_a_program_gets_its_own_arguments_and_status(tmp_path):
    (tmp_path / "job.py").write_text(
        f"import sys; {WHOSE}; sys.exit(f'{{__name__}} {{sys.argv[1:]}} {{sys.flags.optimize}}')"
    )
    for start in ([*COMPAT, "job.py"], [*COMPAT, "-m", "job"]):
        assert run("-O", *start, "-h", "é", cwd=tmp_path, status=1) == "__main__ ['-h', 'é'] 1\n"
    for start in (["-Om", "cupola.compat"], ["-O", "-mcupola.compat"]):
        assert run(*start, "job.py", cwd=tmp_path, status=1) == "__main__ [] 1\n"
    assert "usage" in run(*COMPAT, status=2)


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_install_reaches_children(tmp_path, method):
    script = tmp_path / "parent.py"
    script.write_text(f"""
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    import cupola.compat
    cupola.compat.install()
    cupola.compat.install()
    child = multiprocessing.get_context({method!r}).Process(target=exec, args=({WHOSE!r},))
    child.start()
    child.join()
    subprocess.run([sys.executable, "-c", {WHOSE!r}], check=True)
""")
    assert run(script, env=os.environ | {"PYTHONUNBUFFERED": "1"}) == "cupola\ncupola\n"


@needs_the_peer
def test_it_is_opt_in_and_refuses_to_come_second():
    assert run("-c", f"import cupola.compat; {WHOSE}") == "cuda\n"
    late = "import cuda.core, cupola.compat; cupola.compat.install()"
    assert "RuntimeError: NVIDIA's cuda.core is already imported" in run("-c", late, status=1)


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")
def test_numba_runs_its_kernels_through_cupola(device):
    script = """
import numpy as np
from numba import cuda

@cuda.jit
def count(values):
    values[cuda.grid(1)] = cuda.grid(1)

values = cuda.to_device(np.zeros(4, np.int32))
count[1, 4](values)
print(values.copy_to_host())
"""
    assert run(*COMPAT, "-c", script + WHOSE) == "[0 1 2 3]\ncupola\n"
