"""Finding the driver and the toolkit, and leaving cleanly."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import cupola as cc
from helpers import cupola

NO_DRIVER = {**os.environ, "CUPOLA_DRIVER": "/nonexistent/libcuda.so.1"}


def fake_driver(folder, source):
    (folder / "driver.cpp").write_text(f'extern "C" {{ {source} }}')
    command = ["g++", "-shared", "-fPIC", "driver.cpp", "-o", "libcuda.so.1"]
    subprocess.run(command, cwd=folder, check=True)
    return {**os.environ, "CUPOLA_DRIVER": str(folder / "libcuda.so.1")}


def test_importing_loads_nothing_heavy(python):
    python("""
        before = set(sys.modules)
        import cupola
        assert not {"numpy", "typing", "ctypes", "dataclasses"} & (set(sys.modules) - before)
        maps = open("/proc/self/maps").read()
        assert "libcuda." not in maps and "libnvrtc" not in maps
    """)


def test_every_exported_name_exists_and_is_documented():
    for name in cc.__all__:
        assert getattr(cc, name).__doc__ or name.isupper(), name


def test_compiling_and_pickling_need_no_driver(python):
    script = """
        import pickle, pytest, cupola as cc
        source = 'extern "C" __global__ void k() {}'
        code = cc.Program(source, "c++", cc.ProgramOptions(arch="sm_80")).compile("cubin")
        assert pickle.loads(pickle.dumps(code)).arch == "sm_80"
        assert not cc.is_available()
        with pytest.raises(cc.CUDAUnavailableError, match="no CUDA driver"):
            code.get_kernel("k")
        with pytest.raises(RuntimeError, match="name an arch"):
            cc.Program(source, "c++").compile("cubin")
    """
    python(script, env=NO_DRIVER)


def test_a_stub_driver_is_recognised(tmp_path):
    env = fake_driver(
        tmp_path, "int cuInit() { return 34; } int cuGetProcAddress_v2() { return 34; }"
    )
    assert "the toolkit's stub" in cupola("doctor", status=1, env=env).stdout


@pytest.mark.parametrize(
    ("version", "complaint"),
    [(12020, r"too old: install .* CUDA 12.4 \(release 550\)"), (13000, "lacks cuDeviceGetCount")],
)
def test_an_old_or_damaged_driver_is_named(tmp_path, python, version, complaint):
    env = fake_driver(
        tmp_path,
        """int cuInit() { return 0; }
        static int version(int* v) { *v = VERSION; return 0; }
        int cuGetProcAddress_v2(const char* name, void** out) {
          *out = __builtin_strcmp(name, "cuDriverGetVersion") ? nullptr : (void*)version;
          return 0;
        }""".replace("VERSION", str(version)),
    )
    script = """
        import pytest, cupola as cc
        with pytest.raises(cc.CUDAUnavailableError, match=sys.argv[1]):
            cc.Device(0)
    """
    python(script, complaint, env=env)


def test_a_missing_toolkit_says_where_it_looked_and_how_to_get_one(tmp_path):
    report = cupola("doctor", status=1, env={**os.environ, "CUPOLA_TOOLKIT": str(tmp_path)}).stdout
    assert f"tried {tmp_path}" in report
    assert "pip install" in report


def test_a_compiler_without_its_builtins_is_reported(tmp_path):
    line = next(
        line for line in cupola("doctor", status=None).stdout.splitlines() if "NVRTC" in line
    )
    (tmp_path / "lib").mkdir()
    shutil.copy(Path(line.split()[1]), tmp_path / "lib")
    result = cupola("doctor", status=1, env={**os.environ, "CUPOLA_TOOLKIT": str(tmp_path)})
    # Where the loader finds builtins of its own, the headers are what is missing.
    assert "libnvrtc-builtins" in result.stdout or "nvidia-cuda-cccl" in result.stdout


def test_the_simulator_can_be_enabled_in_process_and_children_follow(python):
    settings = {"LD_LIBRARY_PATH", "LD_AUDIT", "NVCC_APPEND_FLAGS", "CUPOLA_EMBED_PTX"}
    env = {k: v for k, v in os.environ.items() if k not in settings}
    script = """
        import os, subprocess, cupola as cc
        cc.simulator.enable()
        assert set(sys.argv[1:]) <= os.environ.keys()
        from helpers import ONE, download, shared_kernel, upload
        stream = cc.Device(1).create_stream()
        value = upload(stream, [1])
        cc.launch(stream, ONE, shared_kernel("add"), value, 2)
        print(download(stream, value), cc.simulator.is_enabled(), flush=True)
        child = "import cupola; print(cupola.Device().name)"
        subprocess.run([sys.executable, "-c", child], env=dict(os.environ))
    """
    assert python(script, *settings, env=env) == "[3] True\nCupola Simulated GPU\n"


@pytest.mark.hardware("another driver must be loaded first")
def test_the_simulator_cannot_replace_a_loaded_driver(device):
    with pytest.raises(RuntimeError, match="before CUDA's first use"):
        cc.simulator.enable()


def test_a_forked_child_is_told_why_and_frees_nothing(device, python):
    python("""
        import os, pytest, cupola as cc
        from helpers import download, upload
        stream = cc.Device().create_stream()
        value = upload(stream, [5])
        if (child := os.fork()) == 0:
            del value
            with pytest.raises(RuntimeError, match="forked.*spawn"):
                stream.sync()
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert download(stream, value) == [5]
    """)


def test_the_process_exits_with_0_whatever_is_alive(device, python):
    python("""
        import threading, time, cupola as cc
        from helpers import ONE, pinned_int, shared_kernel, upload
        stream = cc.Device().create_stream()
        add = shared_kernel("add")
        cycle = [stream, stream.record(), upload(stream, [0]), pinned_int(), add]
        cycle.append(cycle)

        def forever():
            while True:
                cc.launch(stream, ONE, add, upload(stream, [0]), 1)
                stream.record().sync()

        for _ in range(3):
            threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.1)
    """)
