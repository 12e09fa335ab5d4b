def test_regions_park_apart_and_only_live_memory_is_copied(check):
    check("""
    weights, cache = ct.region("weights"), ct.region("cache", scratch=True)
    model = weights.move(nn.Linear(4096, 4096).cuda())
    with weights:
        freed = torch.empty(1 << 28, device="cuda")
        with cache:
            kv = torch.ones(1 << 26, device="cuda")
        small = torch.full((5,), 3.0, device="cuda")
    del freed
    x = torch.randn(4096, device="cuda")
    expected = model(x)
    weights.park()
    assert weights.resource.host_bytes < 200 << 20
    assert kv.min() == 1 and not cache.is_parked
    cache.park()
    assert cache.resource.host_bytes == 0
    with pytest.raises(RuntimeError, match="is parked"), weights:
        pass
    weights.unpark()
    assert torch.equal(model(x), expected) and small.tolist() == [3] * 5
    cache.unpark()
    assert kv.fill_(2).max() == 2
    """)


def test_a_region_holds_a_graphs_private_pool(check):
    check("""
    region, graph = ct.region("graph", scratch=True), torch.cuda.CUDAGraph()
    x = torch.ones(1 << 24, device="cuda")
    with torch.cuda.graph(graph, pool=region.pool):
        y = x * 2 + 1
    assert region.resource.device_bytes >= 2 * x.nbytes
    region.park()
    region.unpark()
    graph.replay()
    assert y.min() == y.max() == 3
    """)


def test_pytorch_keeps_its_caching_allocator(check):
    check("""
    memory = cc.checkpoint.use_for_pytorch()
    side, x = torch.cuda.Stream(), torch.ones(1 << 20, device="cuda")
    y = torch.zeros_like(x)
    assert torch.cuda.memory_allocated() == 2 * x.nbytes <= memory.allocated_bytes
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(40_000_000)
        y.copy_(x)
    x.record_stream(side)
    del x
    scratch = torch.full_like(y, 7)
    memory.mark_scratch(scratch)
    memory.park()
    memory.unpark()
    assert y.min() == y.max() == 1
    with pytest.raises(ValueError, match="part of its memory"):
        memory.mark_scratch(y[:5])
    """)
