"""What scripts/check-packages asks of an installed package, with `pytest --cupola-sim`."""

import array
import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import cupola as cc

COMMAND = Path(sys.prefix, "bin/cupola")
SOURCE = """#include <cuda/std/cstdint>
__global__ void saxpy(float a, const float* x, float* y) {
  const cuda::std::uint32_t i = threadIdx.x;
  y[i] += a * x[i];
}"""


def test_it_compiles_and_launches():
    device = cc.Device()
    stream = device.create_stream()
    x, y = (device.allocate(12, stream=stream) for _ in range(2))
    x.copy_from(array.array("f", [1, 2, 3]), stream=stream)
    y.copy_from(array.array("f", [10, 20, 30]), stream=stream)
    saxpy = cc.Program(SOURCE, "c++").compile("cubin").get_kernel("saxpy")
    cc.launch(stream, cc.LaunchConfig(grid=1, block=3), saxpy, 2.0, x, y)
    assert y.copy_to(array.array("f", [0] * 3), stream=stream).tolist() == [12, 24, 36]


def test_a_batch_goes_to_the_workers():
    programs = [cc.Program(f"{SOURCE} // {n}", "c++", {"arch": "sm_90"}) for n in range(8)]
    assert all(code.signatures for code in cc.compile_all(programs))
    children = " ".join(each.read_text() for each in Path("/proc/self/task").glob("*/children"))
    assert "cupola-compile" in Path(f"/proc/{children.split()[0]}/comm").read_text()


def test_the_command_finds_every_part_inside_the_environment():
    report = json.loads(subprocess.check_output([COMMAND, "sim", COMMAND, "doctor", "--json"]))
    assert report["version"] == cc.__version__ == importlib.metadata.version("cupola")
    paths = {part["name"]: part["path"] for part in report["components"]}
    del paths["nvcc"], paths["PCH"]  # No extra has the first, and the second is a cache.
    assert paths
    for path in paths.values():
        assert Path(path).resolve().is_relative_to(Path(sys.prefix).resolve())


def test_it_needs_no_library_but_the_compilers_own_and_two_for_fatbins():
    allowed = ("libcupola.", "libcuda.", "libstdc++.", "libgcc_s.", "libc.", "libm.", "ld-linux")
    allowed += ("libzstd", "liblz4")
    package = Path(cc.__file__).parent
    binaries = [*package.rglob("*.so*"), package / "bin/cupola"]
    assert len(binaries) == 7
    lines = subprocess.check_output(["readelf", "--dynamic", *binaries], text=True).splitlines()
    needed = {line.split("[")[1] for line in lines if "(NEEDED)" in line}
    assert [name for name in needed if not name.startswith(allowed)] == []


def test_it_is_typed():
    files = set(map(str, importlib.metadata.files("cupola")))
    assert {"cupola/py.typed", "cupola/_core.pyi", "cupola/_system.pyi"} <= files


def test_it_stands_in_for_cuda_core_with_no_package_of_nvidias():
    script = "from cuda.core import Device; print(int(Device().default_stream.handle))"
    assert subprocess.check_output([sys.executable, "-m", "cupola.compat", "-c", script]) == b"1\n"
