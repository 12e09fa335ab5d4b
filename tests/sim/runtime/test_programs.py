"""Programs that nvcc builds, against the simulator's runtime or, on a GPU, NVIDIA's."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
NVCC = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
SMALL = r"""
#include <cstdio>
__global__ void twice(int* x) { *x *= 2; }
int main() {
  int *x, value = 21;
  cudaMalloc(&x, 4);
  cudaMemcpy(x, &value, 4, cudaMemcpyHostToDevice);
  twice<<<1, 1>>>(x);
  cudaMemcpy(&value, x, 4, cudaMemcpyDeviceToHost);
  std::printf("%d", value);
}
"""

pytestmark = [
    pytest.mark.skipif(NVCC is None, reason="needs nvcc"),
    pytest.mark.usefixtures("device"),
    pytest.mark.timeout(600),
]


def run(*command, **settings):
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_small(folder, *flags, **settings):
    (folder / "small.cu").write_text(SMALL)
    run(NVCC, *flags, folder / "small.cu", "-o", folder / "small", **settings)
    return run(folder / "small")


def test_answers_match_nvidias_runtime(tmp_path):
    run(NVCC, "-arch=sm_90", HERE / "questions.cu", "-o", tmp_path / "questions")
    answers = run(tmp_path / "questions").stdout
    assert answers.splitlines() == (HERE / "answers.txt").read_text().splitlines()


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_a_cmake_project_with_thrust_cub_and_separate_compilation(tmp_path):
    run("cmake", "-S", HERE / "project", "-B", tmp_path, CUDACXX=NVCC, CUDAARCHS="90")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "ordinary").stdout == "24384 165 cudaSuccess\n"


def test_textures_and_surfaces(tmp_path):
    run(NVCC, "-arch=sm_90", HERE / "textures.cu", "-o", tmp_path / "textures")
    assert run(tmp_path / "textures").stdout == "4.5 0.2 5 -1 5 cudaSuccess"


@pytest.mark.parametrize(
    "flags",
    ["--compress-mode=speed", "--default-stream=per-thread", "-gencode=arch=compute_90,code=sm_90"],
)
def test_ways_to_build(tmp_path, flags):
    assert run_small(tmp_path, flags).stdout == "42"


def test_a_program_that_names_nvidias_runtime_in_its_rpath(tmp_path):
    libraries = Path(NVCC).resolve().parents[1] / "lib64"
    flags = "--cudart=shared", f"-Xlinker=--disable-new-dtags,-rpath,{libraries}"
    assert run_small(tmp_path, *flags).stdout == "42"


@pytest.mark.simulator(reason="a GPU runs it")
def test_a_static_runtime_gets_one_line_with_the_cure(tmp_path):
    (line,) = run_small(tmp_path, NVCC_APPEND_FLAGS="").stderr.splitlines()
    assert "--cudart=shared" in line
