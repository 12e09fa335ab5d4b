import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from helpers import CUPOLA


def find_nvcc():
    wheels = Path(sysconfig.get_path("purelib")) / "nvidia/cu13"
    roots = [os.environ.get("CUDA_HOME"), wheels, "/usr/local/cuda"]
    folders = [*(f"{root}/bin" for root in roots if root), os.environ["PATH"]]
    return shutil.which("nvcc", path=os.pathsep.join(folders))


@pytest.mark.cuda(13, "its code is from that nvcc")
def test_thrust_and_cub_work_on_cupolas_memory(device, data, tmp_path):
    if not (nvcc := find_nvcc()):
        pytest.skip("needs nvcc")
    library, program = CUPOLA.resolve().parents[1] / "lib", tmp_path / "program"
    command = [nvcc, "-std=c++20", f"-arch=sm_{device.arch}", data / "thrust_and_cub.cu"]
    command += [f"-I{data.parents[1] / 'include'}", f"-L{Path(nvcc).parents[1] / 'lib'}"]
    command += [f"-L{library}", "-lcupola", f"-Xlinker=-rpath={library}", "-o", program]
    subprocess.run(command, check=True)
    result = subprocess.run([program], capture_output=True, text=True, check=True)
    assert result.stdout == "first 1, last 1000, sum 500500\n"
