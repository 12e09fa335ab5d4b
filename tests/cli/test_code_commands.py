import json
import os

import pytest

import cupola as cc
from helpers import cupola


def test_compile_needs_no_gpu_and_python_loads_what_it_wrote(tmp_path):
    source, output = tmp_path / "k.cu", tmp_path / "k.cupola"
    source.write_text("template <class T> __global__ void k(T* x) {}")
    env = {**os.environ, "CUPOLA_DRIVER": "/nonexistent"}
    names = ("--name-expression", "k<int>", "--name-expression", "k<float>")
    cupola("compile", *names, source, "-o", output, "--arch", "sm_80", env=env)
    report = json.loads(cupola("inspect", output, "--json", env=env).stdout)
    assert report["arch"] == "sm_80"
    assert {k["parameters"][0]["type"] for k in report["kernels"]} == {"int*", "float*"}
    assert set(cc.ObjectCode.load(output).symbol_mapping) == {"k<int>", "k<float>"}
    assert "name an arch" in cupola("compile", source, "-o", output, status=1, env=env).stderr
    assert "replace the input" in cupola("compile", source, "-o", source, status=1).stderr


def test_the_cache_is_on_by_default_under_the_xdg_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("CUPOLA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "k.cu").write_text("__global__ void k() { int unused; }")
    compile_it = ("compile", tmp_path / "k.cu", "-o", tmp_path / "k.cupola", "--arch", "90")

    def entries():
        info = json.loads(cupola("cache", "info", "--json").stdout)
        assert info["folder"] == str(tmp_path / "cupola/programs")
        return info["entries"]

    cupola(*compile_it, "--no-cache")
    assert entries() == 0
    assert cupola(*compile_it).stderr == cupola(*compile_it).stderr != "", "warnings are kept"
    assert entries() == 1
    cupola("cache", "clear")
    assert entries() == 0


def test_doctor_reports_each_part(device):
    report = json.loads(cupola("doctor", "--json").stdout)
    assert {"driver", "NVRTC", "nvJitLink", "headers"} <= {c["name"] for c in report["components"]}
    for part in report["components"]:
        may_be_missing = part["name"] in ("nvcc", "PCH")  # The second is a cache's folder.
        assert may_be_missing or os.path.exists(part["path"]), part
    assert report["devices"][0]["name"] == device.name


def test_sim_passes_on_the_command_and_its_status():
    script = 'echo "$1 $CUPOLA_EMBED_PTX"; exit 7'
    assert cupola("sim", "sh", "-c", script, "sh", "--help", status=7).stdout == "--help 1\n"
    assert "cannot run absent" in cupola("sim", "absent", status=127).stderr
    assert "Subcommands" in cupola(status=2).stderr


@pytest.mark.parametrize(("name", "start"), [("k.ptx", b"//"), ("k.cubin", b"\x7fELF")])
def test_an_output_named_as_bare_code_is_bare(tmp_path, name, start):
    (tmp_path / "k.cu").write_text('extern "C" __global__ void k(float a, float* y) { *y = a; }')
    cupola("compile", "k.cu", "-o", name, "--arch", "sm_90a", cwd=tmp_path)
    assert (tmp_path / name).read_bytes().startswith(start)
    report = json.loads(cupola("inspect", name, "--json", cwd=tmp_path).stdout)
    (kernel,) = report["kernels"]
    assert report["arch"] == "sm_90a"
    assert [each["size"] for each in kernel["parameters"]] == [4, 8]
    assert kernel["registers"] > 0
    refusal = cupola("compile", "k.cu", "-o", name, "--target", "ltoir", cwd=tmp_path, status=None)
    assert "cannot hold the target ltoir" in refusal.stderr
