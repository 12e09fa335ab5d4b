def test_regions_park_apart_and_only_live_memory_is_copied(check):
    check("""
    MIB = 1 << 20
    model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 512))
    model[1].weight = model[0].weight
    model[0].cuda()
    weights, cache = ct.region("weights"), ct.region("cache", scratch=True)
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
    assert torch.equal(y.cpu(), expected) and ct.region("cache") is cache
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


def test_pytorch_keeps_its_allocator_and_scratch_spares_the_neighbours(check):
    check("""
    memory = cc.checkpoint.use_for_pytorch()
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
    """)
