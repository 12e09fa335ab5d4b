"""It needs a later nvJitLink than the toolkit's, so each test runs in a process of its own."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest

import cupola as cc
from helpers import cupola

NEWER_LINKER = Path(sys.prefix) / "newer-linker/nvidia/cu13/lib/libnvJitLink.so.13"
PARTS = """
from helpers import ONE, cc, download, upload
import pickle, pytest

def unit(source, target="ltoir", names=()):
    return cc.Program(source, "c++", {"relocatable_device_code": True}).compile(target, names)

caller = unit('''
    __device__ int twice(int);
    template <int N> __global__ void k(int* x, float add) { *x = twice(*x) + add + N; }
    extern "C" __global__ void other() {}''', names=["k<1>"])
middle = unit("__device__ int once(int); __device__ int twice(int x) { return 2 * once(x); }")
LEAF = "__device__ int once(int x) { return x; }"
"""


def component(name):
    report = json.loads(cupola("doctor", "--json", status=None).stdout)
    return next(each for each in report["components"] if each["name"] == name)


def can_link_to_ltoir():
    return tuple(map(int, component("nvJitLink")["version"].split("."))) >= (13, 4)


def toolkit_with_newer_linker(folder):
    if not NEWER_LINKER.exists():
        pytest.skip("needs nvJitLink 13.4, which `scripts/setup test` fetches")
    (folder / "lib").mkdir(parents=True)
    for library in (NEWER_LINKER, *Path(component("NVRTC")["path"]).parent.glob("libnvrtc*.so.*")):
        (folder / "lib" / library.name).symlink_to(library)
    return {**os.environ, "CUPOLA_TOOLKIT": str(folder)}


@pytest.fixture
def with_newer_linker(device, python, tmp_path):
    env = None if can_link_to_ltoir() else toolkit_with_newer_linker(tmp_path / "toolkit")
    return lambda script: python(PARTS + textwrap.dedent(script), env=env)


@pytest.mark.parametrize("incremental", [None, True])
def test_the_result_links_again_and_keeps_its_signatures(with_newer_linker, incremental):
    script = f"""
        partial = cc.Linker(caller, middle, options={{"incremental": {incremental}}}).link("ltoir")
        whole = cc.Linker(pickle.loads(pickle.dumps(partial)), unit(LEAF)).link("cubin")
        stream = cc.Device().create_stream()
        x = upload(stream, [20])
        cc.launch(stream, ONE, whole.get_kernel("k<1>"), x, 1)
        print(partial.code_type, download(stream, x))
    """
    assert with_newer_linker(script) == "ltoir [42]\n"


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_an_input_that_would_be_dropped_is_refused(with_newer_linker, kind):
    script = f"""
        with pytest.raises(cc.LinkerError) as caught:
            cc.Linker(caller, middle, unit(LEAF, {kind!r})).link("ltoir")
        print(caught.value)
    """
    assert "all inputs have LTOIR" in with_newer_linker(script)


def test_an_older_linker_is_named():
    if can_link_to_ltoir():
        pytest.skip("this toolkit's own nvJitLink can do it")
    code = cc.Program("__global__ void k() {}", "c++", {"arch": "90"}).compile("ltoir")
    with pytest.raises(cc.CUDAUnavailableError, match=r"needs nvJitLink 13\.4 .*libnvJitLink"):
        cc.Linker(code, options={"arch": "90"}).link("ltoir")
