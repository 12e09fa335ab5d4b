import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from helpers import CUPOLA

EXAMPLE = Path(__file__).parents[3] / "examples/export_llama.py"


def test_cublas_cudnn_and_attention_replay_bit_for_bit(check):
    check("""
    layer = nn.TransformerEncoderLayer(256, 4, batch_first=True)
    model = nn.Sequential(
        nn.Conv2d(3, 64, 3, padding=1), nn.BatchNorm2d(64), nn.Flatten(2), layer
    ).cuda().half().eval()
    x = torch.randn(8, 3, 16, 16, device="cuda").half()
    secret = torch.full((4096,), 0x5A, dtype=torch.uint8, device="cuda")
    expected, address = model(x), model[0].weight.data_ptr()
    ct.export(lambda x: model(x), path, x=torch.zeros_like(x))
    assert torch.equal(run(cc.graph.load(path), x=x)["output"], expected)
    assert torch.equal(model(x), expected) and model[0].weight.data_ptr() == address
    assert b"Z" * 4096 not in open(path, "rb").read()
    """)


def test_triton_kernels_of_one_name_are_told_apart(check):
    check("""
    plus, times = torch.compile(lambda x: (x + 2).sin()), torch.compile(lambda x: (x + 3).sin())
    x = torch.randn(1000, device="cuda")
    ct.export(lambda x: times(plus(x)), path, x=x)
    assert torch.equal(run(cc.graph.load(path), x=x)["output"], times(plus(x)))
    """)


def test_state_is_saved_as_it_was_and_random_numbers_advance(check):
    check("""
    count = torch.full((1,), 40, device="cuda")
    ct.export(lambda: {"count": count.add_(1), "noise": torch.rand(99, device="cuda")}, path)
    assert count.item() == 40
    graph = cc.graph.load(path)
    first, second = run(graph), run(graph)
    assert (first["count"].item(), second["count"].item()) == (41, 42)
    assert not torch.equal(first["noise"], second["noise"])
    """)


def test_a_file_that_would_be_wrong_is_refused_and_the_old_one_stays(check):
    check("""
    import itertools
    open(path, "w").write("old")
    x, calls = torch.ones(4, device="cuda"), itertools.count()
    with pytest.raises(ValueError, match="state on the host"):
        ct.export(lambda x: x + next(calls), path, x=x)
    pinned = torch.ones(4).pin_memory()
    with pytest.raises(ValueError, match="host memory"):
        ct.export(lambda x: x + pinned.cuda(non_blocking=True), path, x=x)
    with pytest.raises(ValueError, match="work on the host"):
        ct.export(lambda x: x * x.sum().item(), path, x=x)
    ours = cc.Device().allocate(16, stream=stream)
    stream.sync()
    add = cc.Module("__global__ void k(float* x, float* y) { *x += *y; }").k
    def foreign(x):
        add[1, 1](x, ours)
    with pytest.raises(ValueError, match="outside the saved memory"):
        ct.export(foreign, path, x=x)
    assert open(path).read() == "old" and (x + 1).tolist() == [2] * 4
    """)


def test_code_that_was_loaded_unseen_is_refused(python, tmp_path):
    script = """
    import sys, pytest, torch
    x = torch.ones(4, device="cuda").sin()
    import cupola.torch
    with pytest.raises(ValueError, match="code was not seen.*import cupola.torch"):
        cupola.torch.export(lambda x: x.sin(), sys.argv[1], x=x)
    """
    python(script, tmp_path / "f")


@pytest.mark.skipif(not find_spec("transformers"), reason="transformers is not installed")
@pytest.mark.parametrize("flags", [[], ["--compile"]], ids=["eager", "compiled"])
def test_cxx_generates_a_llamas_tokens_from_its_file(tmp_path, flags):
    def output_of(*command):
        result = subprocess.run(command, capture_output=True, text=True, timeout=280)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    expected = output_of(sys.executable, EXAMPLE, tmp_path / "f", *flags)
    generate = CUPOLA.with_name("generate"), tmp_path / "f"
    prompt = ["1", "15", "27", "4", "99", "310", "42", "7"]
    assert output_of(*generate, *prompt) == expected and len(set(expected)) > 10
    assert output_of(*generate, *reversed(prompt)) != expected
