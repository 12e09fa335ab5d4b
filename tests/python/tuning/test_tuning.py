"""What the tuner checks, restores, reports and remembers."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import cupola as cc
from helpers import ONE, cupola

SOURCE = """
template <int kStep, class T> __global__ void add(const T* x, T* y, int n) {
  static_assert(kStep != 3, "three is right out");
  for (int i = threadIdx.x; i < n - SHORT; i += blockDim.x) y[i] += x[i] * T(1 + NUDGE * 1e-6);
}"""
PROGRAM = cc.Program(SOURCE, "c++")


@pytest.fixture
def arrays(device):
    return cc.Array.from_host(np.arange(8, dtype="f4")), cc.Array.from_host(np.ones(8, "f4"))


def tune(arrays, kernel="add<{STEP}, float>", **options):
    defaults = {
        "values": {"STEP": [1]},
        "macros": {"SHORT": [0], "NUDGE": [0]},
        "grid": 1,
        "block": 4,
        "cache": False,
    }
    return cc.tune(PROGRAM, kernel, [*arrays, 8], **defaults | options)


def test_each_failure_is_a_row_and_the_winner_can_be_called(arrays, tmp_path):
    best = tune(
        arrays,
        values={"STEP": [3, 1], "BLOCK": [4, 2048, 5]},
        macros={"SHORT": [1, 0], "NUDGE": [1]},
        block=lambda v: v["BLOCK"],
        constraint=lambda v: v["BLOCK"] != 5,
        reference={1: np.arange(8, dtype="f4") + 1},
    )
    assert best.best == {"STEP": 1, "BLOCK": 4, "SHORT": 0, "NUDGE": 1}
    reasons = {row["status"]: row.get("reason") for row in best.rows}
    assert len(best.rows) == 8
    assert "three is right out" in reasons["did not compile"]
    assert "2048" in reasons["did not launch"]
    assert reasons["wrong result"] == "argument 2 has 1 for 8 at element 7"
    assert arrays[1].to_host().tolist() == [1] * 8

    best(*arrays, 8)
    best[1, 2](*arrays, 8)
    assert arrays[1].to_host()[-1] == pytest.approx(15, rel=1e-4)
    assert json.loads(best.to_json())["best"] == best.best
    assert "wrong result: argument 2" in best.table()
    best.save_plot(tmp_path / "plot.svg")
    assert "add<1, float>" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


@pytest.mark.parametrize("expected", [np.arange(8.0) + 1, list(range(1, 9))])
def test_a_reference_on_the_host_is_converted(arrays, expected):
    best = tune(arrays, macros={"SHORT": [1, 0], "NUDGE": [0]}, reference={1: expected})
    assert best.best["SHORT"] == 0


def test_a_mistake_in_the_call_names_its_cure(arrays, tmp_path):
    for error, cure, call in [
        (TypeError, r"\{1: expected\}", lambda: tune(arrays, reference=np.ones(8, "f4"))),
        (IndexError, "0 to 2", lambda: tune(arrays, reference={3: np.ones(8, "f4")})),
        (TypeError, "such as '0.5'", lambda: tune(arrays, values={"STEP": [0.5]})),
        (TypeError, "are dicts", lambda: tune(arrays, values=[1, 2])),
        (TypeError, r"Program\(text", lambda: cc.tune(SOURCE, "add", arrays, grid=1, block=1)),
        (TypeError, "as a list", lambda: cc.tune(PROGRAM, "add", arrays[0], grid=1, block=1)),
        (TypeError, "lambda:", lambda: cc.benchmark(None)),
        (ValueError, r"in \.svg", lambda: tune(arrays).save_plot(tmp_path / "plot.png")),
    ]:
        with pytest.raises(error, match=cure):
            call()


def test_without_a_reference_the_variants_must_agree(arrays):
    with pytest.raises(ValueError, match=r"give different results.*Give a reference"):
        tune(arrays, macros={"SHORT": [0, 1], "NUDGE": [0]})
    assert arrays[1].to_host().tolist() == [1] * 8


def test_a_reference_may_be_a_function_and_a_template_is_deduced(arrays):
    right = cc.Module(SOURCE, {"define_macro": {"SHORT": 0, "NUDGE": 0}})["add<1>"][1, 1]
    best = tune(
        arrays, "add<{STEP}>", macros={"SHORT": [0], "NUDGE": [0, 1]}, reference=right, rtol=0
    )
    assert [row["status"] for row in best.rows] == ["timed", "wrong result"]
    assert best.kernel.name == "add<1, float>"


def test_with_no_right_variant_the_table_is_the_error(arrays):
    with pytest.raises(ValueError, match=r"(?s)no variant ran.*wrong result"):
        tune(arrays, reference={-2: np.zeros(8, "f4")})


def test_memory_that_cannot_be_restored_is_refused(arrays):
    with pytest.raises(TypeError, match="argument 2 is a bare address"):
        tune((arrays[0], arrays[1].ptr))


def test_the_winner_is_remembered_by_key_and_code(arrays, tmp_path):
    cache = cc.utils.FileStreamProgramCache(tmp_path)
    options = {"values": {"STEP": [1, 2]}, "cache": cache}
    first, again = (tune(arrays, key="a", **options) for _ in range(2))
    assert (first.was_remembered, again.was_remembered, again.best) == (False, True, first.best)
    assert not tune(arrays, key="b", **options).was_remembered
    assert not tune(arrays, key="a", **options, macros={"SHORT": [1], "NUDGE": [0]}).was_remembered


def test_a_benchmark_replays_the_call_and_prepares_each(device):
    ops = cc.Module("""__global__ void clear(int* n) { n[0] = 0; }
                       __global__ void step(int* n) { n[1] = max(n[1], ++n[0]); ++n[2]; }""")
    counts = cc.Array(3, "int32")
    timing = cc.benchmark(
        lambda: ops.step[1, 1](counts), prepare=lambda: ops.clear[1, 1](counts), samples=4
    )
    _, most, total = counts.to_host()
    assert (most, len(timing.samples_us)) == (1, 4)
    assert total > 4 * timing.calls_per_sample
    assert min(timing.samples_us) <= timing.median_us <= max(timing.samples_us)
    kernel = ops.get_kernel("step")
    assert (
        len(cc.benchmark(lambda on: cc.launch(on, ONE, kernel, counts), samples=1).samples_us) == 1
    )


def test_a_call_that_goes_to_another_stream_is_refused(stream):
    ops = cc.Module("__global__ void k() {}")
    with pytest.raises(ValueError, match="queued nothing"):
        cc.benchmark(ops.k[1, 1, stream])


@pytest.mark.hardware("PyTorch and CuPy run on no simulator")
def test_other_libraries_can_be_timed_and_tuned_with(device):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    x, y, z = torch.arange(8.0, device="cuda"), torch.ones(8, device="cuda"), cupy.zeros(8)
    assert cc.benchmark(lambda: x @ y).samples_us
    assert cc.benchmark(lambda: cupy.add(z, 1, out=z), cold_cache=True, samples=2).samples_us
    assert z[0].item() > 2
    for reference in ({1: x + y}, lambda x, y, _: y.add_(x)):
        best = tune((x, y), macros={"SHORT": [0, 1], "NUDGE": [0]}, reference=reference)
        assert [row["status"] for row in best.rows] == ["timed", "wrong result"]
    assert y.tolist() == [1] * 8


def test_the_command(device, tmp_path):
    (tmp_path / "add.cu").write_text(SOURCE)
    for name, values in (("x", [1, 2]), ("y", [1, 1]), ("want", [2, 3])):
        np.save(tmp_path / f"{name}.npy", np.float32(values))
    command = [
        "tune",
        "add.cu",
        "-k",
        "add<{STEP}>",
        "--value",
        "STEP=1,2,3",
        "--macro",
        "SHORT=0,1",
        "-DNUDGE=0",
    ]
    command += [
        "--block",
        "cdiv(7, STEP * 2) - 1, 1",
        "--where",
        "STEP % 3 != 0 && !(STEP > 1 && SHORT)",
        "--grid",
        "1",
    ]
    command += [
        "--expect",
        "2=want.npy",
        "--plot",
        "p.svg",
        "--json",
        "in:x.npy",
        "inout:y.npy:sum.npy",
        "2",
    ]
    report = json.loads(cupola(*command, cwd=tmp_path).stdout)
    assert [row["status"] for row in report["rows"]] == ["timed", "timed", "wrong result"]
    assert np.load(tmp_path / "sum.npy").tolist() == [2, 3]
    assert (tmp_path / "p.svg").read_text().startswith("<svg")
    assert (
        "divides by zero"
        in cupola(*command, "--where", "1 / SHORT", cwd=tmp_path, status=None).stderr
    )
