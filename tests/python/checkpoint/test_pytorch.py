from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.hardware(reason="PyTorch runs on no simulator"),
    pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed"),
]

MODEL = """
    import torch
    import cupola as cc
    from cupola import checkpoint

    def new_model():
        layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True, device="cuda")
        return torch.nn.TransformerEncoder(layer, 6).eval(), torch.randn(4, 64, 512, device="cuda")

    def compare(resource, model, x):
        gpu, weights = cc.Device(0), sum(p.nbytes for p in model.parameters())
        with torch.no_grad():
            expected = model(x).cpu()
            free = gpu.memory_usage.free
            resource.park()
            print(gpu.memory_usage.free - free >= weights)
            resource.unpark()
            print(torch.equal(model(x).cpu(), expected) and expected.std().item() > 0.1)
            checkpoint.suspend_self()
            checkpoint.resume_self()
            print(torch.equal(model(x).cpu(), expected))
"""


def test_a_model_gives_the_same_output_after_parking(python):
    script = """
    resource = checkpoint.use_for_pytorch()
    compare(resource, *new_model())
    try:
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        print(True)
    """
    assert python(MODEL + script, timeout=60).split() == ["True"] * 4


def test_a_pool_parks_only_what_was_made_in_it(python):
    script = """
    allocator = checkpoint.pytorch_allocator()
    with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool(allocator.allocator())):
        model, x = new_model()
    compare(checkpoint.pytorch_resource(), model, x)
    del model, x, pool
    """
    assert python(MODEL + script, timeout=60).split() == ["True"] * 3
