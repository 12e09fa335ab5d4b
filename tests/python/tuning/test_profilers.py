import os
import subprocess
import sys
from pathlib import Path

import pytest

INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"


@pytest.mark.skipif(not (INCLUDE / "nvtx3").exists(), reason="needs a toolkit's NVTX headers")
def test_a_profiler_sees_compiles_graph_launches_and_parking(device, data, tmp_path):
    listener = tmp_path / "listener.so"
    build = ["g++", "-shared", "-fPIC", f"-I{INCLUDE}", data / "nvtx_listener.cpp", "-o", listener]
    subprocess.run(build, check=True)
    script = """if True:
        import cupola as cc
        cc.Program("", "c++", {"name": "mine.cu"}).compile("cubin")
        cc.graph.GraphDefinition().instantiate().launch(cc.Device().default_stream)
        memory = cc.ParkableMemoryResource(0)
        memory.park(), memory.unpark()"""
    environment = {**os.environ, "NVTX_INJECTION64_PATH": str(listener)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    expected = ["compile mine.cu", "graph launch", "park", "unpark"]
    assert result.stderr.splitlines() == [f"range: {name}" for name in expected]
