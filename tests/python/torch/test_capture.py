def test_a_capture_owns_its_temporaries_and_its_weights(check):
    check("""
    model = nn.Sequential(nn.Linear(256, 4096), nn.GELU(), nn.Linear(4096, 7)).cuda().half()
    x = torch.randn(512, 256, device="cuda").half()
    graph = ct.capture(lambda x: model(x), x=torch.zeros_like(x))
    expected = model(x)
    model.cpu()
    torch.cuda.empty_cache()
    others = [torch.full((1 << 20,), 7.0, device="cuda") for _ in range(16)]
    assert torch.equal(run(graph, x=x)["output"], expected)
    assert all((each == 7).all() for each in others)
    labels = [each.label for each in graph.profile(stream, x=x, output=expected).nodes]
    assert any("Gelu" in each for each in labels), labels
    with pytest.raises(ValueError, match="fixed shape"):
        run(graph, x=x.view(256, 512))
    """)


def test_inputs_that_change_odd_addresses_and_several_results(check):
    check("""
    def function(x, total):
        total += x.sum()
        return {"twice": 2 * x, "odd": x % 2 == 1, "turned": x.view(7, 11).T}
    x = torch.arange(78, dtype=torch.int16, device="cuda")[1:]
    total = torch.zeros((), device="cuda")
    got = run(ct.capture(function, x=x, total=total), x=x, total=total)
    assert total == 3003
    assert all(torch.equal(got[name], each) for name, each in function(x, total).items())
    """)


def test_random_numbers_advance_on_each_replay(check):
    check("""
    def sample(p):
        return torch.rand(1000, device="cuda"), torch.multinomial(p, 64, replacement=True)
    p = torch.ones(1000, device="cuda")
    graph = ct.capture(sample, p=p)
    a, b = run(graph, p=p), run(graph, p=p)
    for name in ("output_0", "output_1"):
        assert (a[name] != b[name]).float().mean() > 0.9
    assert 0.4 < b["output_0"].mean() < 0.6
    assert not torch.equal(torch.rand(4, device="cuda"), torch.rand(4, device="cuda"))
    """)


def test_a_pytorch_graph_runs_in_a_while_loop(check):
    check("""
    x, theirs = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(theirs):
        x.copy_(x * 3)
    below = cc.Module('''__global__ void k(cudaGraphConditionalHandle loop, const float* x) {
      cudaGraphSetConditional(loop, *x < 100); }''').get_kernel("k")
    graph = cc.graph.GraphDefinition()
    condition = graph.create_condition(1)
    body = graph.while_loop(condition).body
    body.embed(ct.adopt(theirs)).launch(cc.LaunchConfig(grid=1, block=1), below, condition, x)
    del theirs
    run(graph)
    assert x.item() == 243

    noisy = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(noisy):
        x.normal_()
    with pytest.raises(ValueError, match="random numbers"):
        ct.adopt(noisy)
    """)


def test_work_on_the_host_is_refused_and_pytorch_goes_on(check):
    check("""
    x = torch.ones(4, device="cuda")
    for function in (
        lambda x: x * x.sum().item(),
        lambda x: x.cpu().cuda(),
        lambda x: x[x > 0],
        lambda x: x + torch.tensor([1.0], device="cuda"),
    ):
        with pytest.raises(ValueError, match="on the host"):
            ct.capture(function, x=x)
    assert torch.rand(4, device="cuda").sum() > 0
    assert run(ct.capture(lambda x: x + 1, x=x), x=x)["output"].tolist() == [2] * 4
    """)


def test_a_plain_builder_keeps_pytorchs_temporaries_until_its_graph_goes(check):
    check("""
    x, out = torch.ones(8 << 20, device="cuda"), torch.zeros(8 << 20, device="cuda")
    before = torch.cuda.memory_reserved()
    builder = cc.Device().create_graph_builder().begin_building()
    with torch.cuda.stream(torch.cuda.ExternalStream(int(builder.stream.handle))):
        torch.add(x * 2, 1, out=out)
    graph = builder.end_building().complete()
    del builder
    torch.cuda.empty_cache()
    bystander = torch.full_like(x, 7)
    torch.cuda.synchronize()
    graph.launch(stream)
    stream.sync()
    assert bystander.min() == bystander.max() == 7 and out.min() == 3
    del graph, bystander
    def is_freed():  # The driver lets go of an executable's objects on a thread of its own.
        cc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved() <= before + (2 << 20)
    assert eventually(is_freed), torch.cuda.memory_snapshot()
    """)


def test_a_kernel_is_an_operator_under_compile_and_autograd(check):
    check("""
    torch.set_grad_enabled(True)
    ops = cc.Module('''template <class T> __global__ void cube(const T* x, T by, T* y, size_t n) {
      size_t i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = by * x[i] * x[i] * x[i]; }''')
    def like(x, by: float):
        return torch.empty_like(x)
    cube = ct.custom_op(
        "test::cube", ops.cube, outputs=like, arguments=lambda x, by, y: (x, by, y, y.numel()),
        backward=lambda gradient, x, by: (3 * by * x * x * gradient, None))
    x = torch.randn(30, 20, device="cuda", dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: cube(x, 2.0), x[:3])
    torch.library.opcheck(cube, (x, 2.0))
    torch.compile(lambda x: cube(x.T + 1, 2.0).sum(), fullgraph=True)(x).backward()
    torch.testing.assert_close(x.grad, 6 * (x + 1) ** 2)
    """)
