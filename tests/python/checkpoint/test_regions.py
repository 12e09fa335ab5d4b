"""Parking PyTorch's memory by name, with its caching allocator in place."""

from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.hardware(reason="PyTorch runs on no simulator"),
    pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed"),
]


def test_regions_park_separately_and_copy_only_live_memory(python):
    script = """
        import pytest, torch
        import cupola as cc
        from cupola.torch import region

        MIB = 1 << 20
        model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 512))
        model[1].weight = model[0].weight
        model[0].cuda()
        weights, cache = region("weights"), region("cache", scratch=True)
        weights.move(model)
        with weights:
            with cache:
                kv = torch.zeros(64 * MIB, dtype=torch.uint8, device="cuda")
            x = torch.ones(512, device="cuda")
            torch.empty(32 * MIB, dtype=torch.uint8, device="cuda")
            with pytest.raises(torch.OutOfMemoryError):
                torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
        assert model[1].weight is model[0].weight
        graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            expected = model(x).cpu()
            with torch.cuda.graph(graph, pool=cache.pool):
                y = model(x)

        cache.park()
        assert cache.resource.host_bytes == 0 and cache.resource.device_bytes >= 64 * MIB
        assert torch.equal(model(x).cpu(), expected)
        weights.park()
        assert MIB < weights.resource.host_bytes < 2 * MIB
        with pytest.raises(RuntimeError, match="is parked"), weights:
            pass
        weights.unpark(), cache.unpark()
        graph.replay()
        assert torch.equal(y.cpu(), expected) and region("cache") is cache
        print("done")
    """
    assert python(script) == "done\n"


def test_pytorch_keeps_its_allocator_and_scratch_spares_the_neighbours(python):
    script = """
        import pytest, torch
        from cupola import checkpoint

        memory = checkpoint.use_for_pytorch()
        side = torch.cuda.Stream()
        x, y = torch.ones(1 << 20, device="cuda"), torch.zeros(1 << 20, device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(40_000_000)
            y.copy_(x)
        x.record_stream(side)
        del x
        kv = torch.full((1 << 20,), 7.0, device="cuda")
        torch.cuda.synchronize()
        assert bool((y == 1).all()) and torch.cuda.memory_allocated() >= kv.nbytes

        memory.mark_scratch(kv.data_ptr())
        assert memory.scratch_bytes == kv.nbytes
        with pytest.raises(ValueError, match="only part"):
            memory.mark_scratch(y[:10])
        del kv
        heirs = [torch.full((1 << 20,), 3.0, device="cuda") for _ in range(3)]
        memory.park(), memory.unpark()
        assert memory.scratch_bytes == 0
        assert bool((y == 1).all()) and all(bool((each == 3).all()) for each in heirs)

        del y, heirs
        torch.cuda.empty_cache()
        assert memory.device_bytes == 0
        print("done")
    """
    assert python(script) == "done\n"
