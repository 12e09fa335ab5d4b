import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cupola import system
from helpers import CUPOLA

ROOT = Path(__file__).parents[2]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_solver_saved_by_cxx_solves_a_new_problem_in_python_with_no_compiler(device, tmp_path):
    poisson = CUPOLA.with_name("poisson")
    if not poisson.exists():
        pytest.skip("the C++ examples were not built")
    output_of(poisson, tmp_path / "solver.graph")
    no_compiler = {**os.environ, "CUPOLA_TOOLKIT": str(tmp_path)}
    script = ROOT / "examples/solve_saved.py"
    report = output_of(sys.executable, script, tmp_path / "solver.graph", env=no_compiler)
    assert float(report.split()[1]) < 2e-9


def test_asyncio_overlaps_with_the_device(device):
    report = output_of(sys.executable, ROOT / "examples/overlap_asyncio.py")
    assert re.fullmatch(r"pi is about 3\.14; the loop ticked [1-9]\d* times meanwhile\n", report)


def test_dask_workers_run_what_the_client_compiled(device):
    pytest.importorskip("distributed", reason="Dask is not installed")
    assert output_of(sys.executable, ROOT / "examples/dask_workers.py").splitlines() == [
        "kernel [4032.0, 16832.0, 29632.0]",
        "graph [8064.0, 33664.0, 59264.0]",
        "workers that loaded a compiler: 0",
    ]


def test_a_healthy_gpu_is_picked(device):
    uuid = output_of(sys.executable, ROOT / "examples/pick_gpu.py").strip()
    assert system.Device(uuid=uuid).memory_info.free > 0


def test_a_cache_grows_under_a_graph_that_was_captured_before(device):
    assert output_of(sys.executable, ROOT / "examples/kv_cache.py").splitlines() == [
        "100 tokens in 8 MiB, with a mean of 49.5",
        "the cache never moved",
    ]


def test_a_loader_process_feeds_a_trainer(device):
    report = output_of(sys.executable, ROOT / "examples/shared_batches.py")
    assert report == f"the samples add up to {sum(range(1024))}\n"


def test_a_tuned_transpose_is_right(device):
    assert output_of(sys.executable, ROOT / "examples/tune_transpose.py").endswith("\nright\n")


def test_a_square_is_turned_into_a_diamond(device):
    rows = output_of(sys.executable, ROOT / "examples/image_filter.py").splitlines()
    widths = [row.count("#") for row in rows]
    assert widths[:12] == sorted(widths[:12]) and widths[12:] == sorted(widths[12:], reverse=True)
    assert widths[0] == widths[-1] == 0 and 26 <= max(widths) <= 34


def test_a_product_of_tiles_that_the_hardware_fetches_is_right(device):
    if device.compute_capability < (9, 0):
        pytest.skip("tensor maps need compute capability 9.0")
    assert output_of(sys.executable, ROOT / "examples/tma_matmul.py") == "right\n"


def test_two_tenants_keep_to_their_shares(device):
    report = output_of(sys.executable, ROOT / "examples/two_tenants.py")
    batch, service = (list(map(int, re.findall(r"\d+", line))) for line in report.splitlines())
    assert (batch[0], service[0], service[2]) == (2262, 303, 16)
    assert 0 < batch[1] <= batch[2] and 0 < service[1] <= 16
