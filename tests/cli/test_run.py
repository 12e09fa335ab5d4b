import io
import json

import numpy as np
import pytest

import cupola as cc
from helpers import cupola

SOURCE = """
extern "C" __global__ void copy(const char* from, char* to, int n) {
  for (int i = 0; i < n; ++i) to[i] = from[i];
}
__global__ void shift(float* x, float by) { x[threadIdx.x] += by; }
template <class T> __global__ void set(T* x, T value) { *x = value; }
extern "C" __global__ void fault(float*) { __trap(); }
"""
ONE = ("--grid", 1, "--block", 1)
MATRIX = np.arange(24).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cu").write_text(SOURCE)
    np.save("x.npy", np.float32([1, 2]))


def shift(file, *arguments, **options):
    return cupola(
        "run", file, "--kernel", "shift", "--grid", 1, "--block", 2, *arguments, **options
    )


@pytest.mark.parametrize(
    ("array", "version"),
    [
        *((MATRIX.astype("f4"), (n, 0)) for n in (1, 2, 3)),
        (np.asfortranarray(MATRIX.astype(">i2")), None),
        ((MATRIX * (1 + 2j)).astype(">c8"), None),
        (MATRIX.astype("f2"), None),
        (MATRIX > 5, None),
        (np.array(2.5), None),
        (np.zeros((0, 3), "u8"), None),
    ],
)
def test_it_reads_what_numpy_saves(array, version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    out = f"out:out.npy:{array.dtype.name}:{'x'.join(map(str, array.shape))}"
    cupola("run", "k.cu", "--kernel", "copy", *ONE, "in:in.npy", out, array.nbytes)
    np.testing.assert_array_equal(np.load("out.npy"), array.astype(array.dtype.name), strict=True)


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (saved(np.zeros(2, "i4,f4")), "holds records"),
        (saved(np.array(["a"])), "holds text"),
        (saved(np.array([None])), "holds Python objects"),
        (saved(np.zeros(1, "M8[s]")), "holds dates"),
        (saved(np.zeros(1, np.longdouble)), "type 'f16'"),
        (saved(MATRIX, np.savez), ".npz archive"),
        (saved(MATRIX)[:-1], "truncated"),
        (saved(MATRIX) * 2, "several are saved"),
        (saved(MATRIX).replace(b"\1\0", b"\4\0", 1), "version 4"),
        (b"1,2,3\n", "not a .npy file"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_says_why_it_cannot_read_an_array(tmp_path, contents, cause):
    (tmp_path / "bad.npy").write_bytes(contents)
    error = shift("k.cu", "in:bad.npy", 1, status=1).stderr
    assert "bad.npy" in error
    assert cause in error


def test_repeats_start_from_the_same_data():
    report = json.loads(shift("k.cu", "inout:x.npy:x.npy", -0.5, "--repeat", 3, "--json").stdout)
    assert np.load("x.npy").tolist() == [0.5, 1.5]
    assert report["median_ms"] == sorted(report["times_ms"])[1] > 0
    assert report["simulated"] == cc.simulator.is_enabled()


def test_a_template_is_instantiated_by_its_name():
    result = cupola("run", "k.cu", "--kernel", "set<long>", *ONE, "out:y.npy:int64:1", -(2**40))
    assert result.stdout.startswith("set<long>: ")
    assert np.load("y.npy").tolist() == [-(2**40)]


@pytest.mark.parametrize("name", ["k.cupola", "k.cubin", "k.ptx"])
def test_compiled_code_runs_and_can_be_inspected(tmp_path, device, name):
    if name == "k.cupola":
        cupola("compile", "k.cu", "-o", name)
    else:
        (tmp_path / name).write_bytes(cc.Program(SOURCE, "c++").compile(name[2:]).code)
    shift(name, "inout:x.npy:y.npy", 1)
    assert np.load("y.npy").tolist() == [2, 3]
    listing = cupola("inspect", name).stdout
    assert f"for sm_{device.arch}" in listing
    assert "kernel shift(float*, float)" in listing


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kernel", "fault", "out:old.npy:float32:1"], "CUDA_ERROR_LAUNCH_FAILED"),
        (["--kernel", "shift", "out:old.npy:float32:1"], "argument 2 (float) is missing"),
        (["--kernel", "shift", "out:old.npy:float64:1", "1"], "cannot take a buffer of float64"),
        (["--kernel", "shift", "out:old.npy:float32:1", "1e99"], "cannot hold"),
        (["--kernel", "shift", "out:old.npy:real:1", "1"], "unknown type"),
        (["--kernel", "shift", "out:old.npy:float32:1", "1,5"], "neither a number nor an array"),
        (["--kernel", "shift", "inout:absent.npy:old.npy", "1"], "cannot open absent.npy"),
        (["--kernel", "copy", "out:old.npy:int8:1", "out:no/dir.npy:int8:1", "1"], "no/dir.npy"),
        (["--kernel", "copy", "out:old.npy:int8:1", "out:/dev/full:int8:1", "1"], "No space"),
        (["--kernel", "copy", "out:old.npy:int8:1", "out:./old.npy:int8:1", "1"], "two results"),
        (["--kernel", "absent"], "Its kernels are:"),
        ([], "choose one with --kernel"),
    ],
)
def test_a_failed_run_names_the_cause_and_changes_no_file(tmp_path, arguments, cause):
    (tmp_path / "old.npy").write_text("precious")
    assert cause in cupola("run", "k.cu", *ONE, *arguments, status=1).stderr
    assert (tmp_path / "old.npy").read_text() == "precious"
    assert {path.name for path in tmp_path.iterdir()} == {"k.cu", "x.npy", "old.npy"}


def test_a_compile_error_shows_the_file_and_line(tmp_path):
    (tmp_path / "bad.cu").write_text("\n\nint x = y;", "utf-16")
    assert "bad.cu(3): error" in cupola("run", "bad.cu", *ONE, status=1).stderr


def test_a_template_follows_its_files_and_no_input_is_replaced(device, tmp_path):
    source = "template <class T> __global__ void add(const T* x, T* y) { *y = *x + 1; }"
    (tmp_path / "k.cu").write_text(source)
    np.save(tmp_path / "x.npy", np.int16([4]))
    command = ["run", "k.cu", "-k", "add", "--grid", 1, "--block", 1, "in:x.npy"]
    for victim in ("k.cu", "./x.npy"):
        refusal = cupola(*command, f"out:{victim}:int16:1", cwd=tmp_path, status=None)
        assert "would replace the input" in refusal.stderr
    cupola(*command, "out:y.npy:int16:1", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [5]
