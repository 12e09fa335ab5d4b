import ctypes

from ..client import (
    CONDITIONS_PTX,
    MIB,
    Gate,
    K,
    ask,
    attempt,
    cu,
    device_word,
    functions,
    new_stream,
    raw,
    read_word,
    see,
    start,
    struct,
)
from ..graphs import (
    add_alloc,
    add_child,
    add_conditional,
    add_copy,
    add_empty,
    add_fill,
    add_free,
    add_host,
    add_kernel,
    copy_params,
    fill_params,
    host_params,
    instantiation,
    kernel_params,
    new_condition,
    new_graph,
    nodes_of,
    result_of,
    run,
    update,
)
from ..runner import alone, case, note


@case
def flags():
    start()
    graph, stream = new_graph(), new_stream()
    note("empty", instantiation(graph))
    note("empty, for the device", instantiation(graph, 4))
    add_kernel(graph, functions().nothing)
    for value in (1, 2, 4, 5, 8, 64):
        note(f"with params {value}", instantiation(graph, value, stream))
        executable = see(f"with flags {value}").cuGraphInstantiate(graph, value)
        if executable is not None:
            note(f"read back {value}", cu.cuGraphExecGetFlags(executable))
    see("upload").cuGraphUpload(cu.cuGraphInstantiate(graph, 0), stream)
    add_host(graph)
    note("host node, for the device", instantiation(graph, 4))
    see("launch null").cuGraphLaunch(0, stream)
    see("destroy null").cuGraphExecDestroy(0)


@case
def launches():
    start()
    append, word, graph = functions().append, device_word(), new_graph()
    node = add_kernel(graph, append, word, 1)
    executable, first, second = cu.cuGraphInstantiate(graph, 0), new_stream(), new_stream()
    cu.cuGraphUpload(executable, first)
    with Gate(first, seconds=3) as gate:
        cu.cuGraphLaunch(executable, first)
        cu.cuGraphExecKernelNodeSetParams(executable, node, kernel_params(append, word, 2))
        cu.cuGraphLaunch(executable, second)
        cu.cuGraphDestroy(graph)
        cu.cuGraphExecDestroy(executable)
        note("any call waited", gate.passed)
    note("in order, each with its own arguments", read_word(word))


@case
def node_updates():
    context = start()
    code, word, other, graph = functions(), device_word(), int(cu.cuMemAlloc(512)), new_graph()
    event, child, calls = cu.cuEventCreate(0), new_graph(), []
    add_kernel(child, code.append, word, 3)
    fill = add_fill(graph, other, 1)
    copy = add_copy(graph, word, other, after=[fill])
    kernel = add_kernel(graph, code.append, word, 2, after=[copy])
    nested = add_child(graph, child, [kernel])
    host, empty = add_host(graph, after=[nested]), add_empty(graph)
    record, rows = (
        cu.cuGraphAddEventRecordNode(graph, [], 0, event),
        add_fill(graph, other + 64, height=2, pitch=16),
    )
    executable = cu.cuGraphInstantiate(graph, 0)

    def change(label, kind, node, *values):
        result = getattr(attempt, f"cuGraphExec{kind}NodeSetParams")(executable, node, *values)
        note(label, [result, result_of(executable, word)])

    change("kernel", "Kernel", kernel, kernel_params(code.append, word, 4))
    change("fill", "Memset", fill, fill_params(other, 5), context)
    change("wider fill", "Memset", fill, fill_params(other, 5, width=8), context)
    change("fill of other elements", "Memset", fill, fill_params(other, 5, elementSize=1), context)
    change("fill with rows", "Memset", fill, fill_params(other, 5, height=2, pitch=8), context)
    change("rows moved", "Memset", rows, fill_params(other + 128, height=2, pitch=16), context)
    change("more rows", "Memset", rows, fill_params(other + 64, height=3, pitch=16), context)
    change("shorter copy", "Memcpy", copy, copy_params(word, other, 2), context)
    change("empty copy", "Memcpy", copy, copy_params(word, other, 0), context)
    two = {"Height": 2, "srcPitch": 2, "dstPitch": 2}
    change("copy with rows", "Memcpy", copy, copy_params(word, other, 2, **two), context)
    pinned = cu.cuMemAllocHost(4)
    ctypes.c_int.from_address(pinned).value = 5
    from_host = copy_params(word, 0, srcMemoryType=K.MEMORYTYPE_HOST, srcHost=pinned)
    change("copy from the host", "Memcpy", copy, from_host, context)
    change("copy from pinned as device", "Memcpy", copy, copy_params(word, pinned), context)
    change("another function", "Kernel", kernel, kernel_params(code.store, word, 6))
    change("bad block", "Kernel", kernel, kernel_params(code.store, word, 7, block=2048))
    change("another kind", "Kernel", fill, kernel_params(code.nothing))
    change("a later node", "Kernel", add_kernel(graph, code.nothing), kernel_params(code.nothing))
    inner = nodes_of(cu.cuGraphChildGraphNodeGetGraph(nested))[0]
    change("inside the child", "Kernel", inner, kernel_params(code.append, word, 7))
    change(
        "in the child's source", "Kernel", nodes_of(child)[0], kernel_params(code.append, word, 9)
    )
    add_kernel(replacement := new_graph(), code.append, word, 8)
    change("child", "ChildGraph", nested, replacement)
    change("inside the replaced child", "Kernel", inner, kernel_params(code.append, word, 7))
    add_empty(replacement)
    change("larger child", "ChildGraph", nested, replacement)
    params = host_params(lambda: calls.append(1))
    note("host", raw("cuGraphExecHostNodeSetParams", executable, host, params))
    see("event").cuGraphExecEventRecordNodeSetEvent(executable, record, cu.cuEventCreate(0))
    see("empty").cuGraphExecNodeSetParams(
        executable, empty, struct("CUgraphNodeParams", type=K.GRAPH_NODE_TYPE_EMPTY)
    )
    for name, node in {
        "kernel": kernel,
        "fill": fill,
        "copy": copy,
        "host": host,
        "child": nested,
        "empty": empty,
    }.items():
        note(
            f"disable {name}",
            [
                attempt.cuGraphNodeSetEnabled(executable, node, 0),
                ask.cuGraphNodeGetEnabled(executable, node),
            ],
        )
    note("while disabled", [result_of(executable, word), calls])
    change("changed while disabled", "Kernel", kernel, kernel_params(code.store, word, 1))
    cu.cuGraphNodeSetEnabled(executable, kernel, 1)
    note("enabled", result_of(executable, word))
    note("the definition is untouched", run(graph, word))


@case
def whole_updates():
    start()
    code, word, other = functions(), device_word(), int(cu.cuMemAlloc(512))

    def chain(*digits, function=code.append):
        graph, last = new_graph(), []
        for digit in digits:
            last = [add_kernel(graph, function, word, digit, after=last)]
        return graph

    def attempt_update(label, graph):
        note(label, [*update(executable, graph), result_of(executable, word)])

    executable = cu.cuGraphInstantiate(original := chain(1, 2, 3), 0)
    attempt_update("new arguments", source := chain(4, 5, 6))
    attempt_update("new function", chain(4, 5, 6, function=code.store))
    attempt_update("fewer nodes", chain(1, 2))
    attempt_update("more nodes", chain(1, 2, 3, 4))
    a, b, c = nodes_of(graph := chain(1, 2, 3))
    cu.cuGraphAddDependencies(graph, [a], [c], None, 1)
    attempt_update("one more edge", graph)
    cu.cuGraphRemoveDependencies(graph, [b], [c], None, 1)
    attempt_update("one more exit", graph)
    add_empty(graph := chain(1, 2), nodes_of(graph)[1:])
    attempt_update("another kind", graph)
    graph = new_graph()
    c, b, a = (add_kernel(graph, code.append, word, digit) for digit in (9, 8, 7))
    cu.cuGraphAddDependencies(graph, [a, b], [b, c], None, 2)
    attempt_update("built backwards", graph)
    graph = chain(1, 2, 3)
    raw("cuGraphKernelNodeSetAttribute", nodes_of(graph)[1], 2, (ctypes.c_int * 16)(1))
    attempt_update("cooperative", graph)
    cu.cuGraphExecUpdate(executable, source)
    params = kernel_params(code.append, word, 1)
    see("node of the first graph").cuGraphExecKernelNodeSetParams(
        executable, nodes_of(original)[0], params
    )
    see("node of the last graph").cuGraphExecKernelNodeSetParams(
        executable, nodes_of(source)[1], params
    )
    cu.cuGraphNodeSetEnabled(executable, nodes_of(original)[2], 0)
    attempt_update("with a node disabled", source)

    pinned = {"srcMemoryType": K.MEMORYTYPE_HOST, "srcHost": cu.cuMemAllocHost(4)}
    for label, (before, after) in {
        "wider fill": (lambda g: add_fill(g, other), lambda g: add_fill(g, other, width=4)),
        "fill with rows": (
            lambda g: add_fill(g, other),
            lambda g: add_fill(g, other, height=2, pitch=8),
        ),
        "longer copy": (
            lambda g: add_copy(g, other, other + 64),
            lambda g: add_copy(g, other, other + 64, 8),
        ),
        "copy from the host": (
            lambda g: add_copy(g, word, other),
            lambda g: add_copy(g, word, 0, **pinned),
        ),
        "same child": (lambda g: add_child(g, chain(1)), lambda g: add_child(g, chain(2))),
        "larger child": (lambda g: add_child(g, chain(1)), lambda g: add_child(g, chain(1, 2))),
        "allocation": (add_alloc, add_alloc),
        "condition": (lambda g: add_conditional(g, new_condition(g)),) * 2,
        "kind of condition": (
            lambda g: add_conditional(g, new_condition(g)),
            lambda g: add_conditional(g, new_condition(g), "WHILE"),
        ),
        "number of bodies": (
            lambda g: add_conditional(g, new_condition(g)),
            lambda g: add_conditional(g, new_condition(g), size=2),
        ),
    }.items():
        before(first := new_graph())
        after(second := new_graph())
        note(label, update(cu.cuGraphInstantiate(first, 0), second))


@case
def conditionals():
    start()
    append, count_down = functions().append, functions(CONDITIONS_PTX).count_down
    word, counter = device_word(), device_word()

    def branches(kind, size, value):
        graph = new_graph()
        for digit, body in enumerate(
            add_conditional(graph, new_condition(graph, value), kind, size)[1], 1
        ):
            add_kernel(body, append, word, digit)
        return graph

    for kind, size in (("IF", 1), ("IF", 2), ("SWITCH", 3)):
        note(f"{kind} of {size}", [run(branches(kind, size, value), word) for value in range(4)])
    note("loop that never runs", run(branches("WHILE", 1, 0), word))
    executable = cu.cuGraphInstantiate(branches("SWITCH", 3, 0), 0)
    note(
        "updated default",
        [*update(executable, branches("SWITCH", 3, 2)), result_of(executable, word)],
    )

    def loop(digit):
        graph = new_graph()
        condition = new_condition(graph, 1)
        (body,) = add_conditional(graph, condition, "WHILE", after=[add_fill(graph, counter, 3)])[1]
        step = add_kernel(body, append, word, digit)
        add_kernel(body, count_down, counter, condition, after=[step])
        return graph, step

    graph, step = loop(7)
    executable = cu.cuGraphInstantiate(graph, 0)
    note("loop, twice", [result_of(executable, word), result_of(executable, word)])
    see("change the body").cuGraphExecKernelNodeSetParams(
        executable, step, kernel_params(append, word, 5)
    )
    note("changed", result_of(executable, word))
    note("second executable", instantiation(graph))
    note("updated from itself", [*update(executable, graph), result_of(executable, word)])
    note("updated from another", [*update(executable, loop(4)[0]), result_of(executable, word)])
    cu.cuGraphExecDestroy(executable)
    note("after destroying the first", instantiation(graph))
    see("clone").cuGraphClone(graph)
    add_child(new_graph(), graph, by=see("as a child"))


@case
def conditional_rules():
    context = start()
    graph = new_graph()
    for kind, size in (("IF", 0), ("IF", 3), ("WHILE", 2), ("SWITCH", 0)):
        add_conditional(graph, new_condition(graph), kind, size, by=see(f"{kind} of {size}"))
    note("unused condition", instantiation(graph))
    see("condition with bad flags").cuGraphConditionalHandleCreate(graph, context, 0, 8)
    see("condition with no context").cuGraphConditionalHandleCreate(graph, 0, 0, 0)
    add_conditional(graph, 0, by=see("null condition"))
    add_conditional(graph, new_condition(new_graph()), by=see("foreign condition"))
    new_condition(graph := new_graph())
    see("clone with only a condition").cuGraphClone(graph)
    condition = new_condition(graph := new_graph())
    node, (body,) = add_conditional(graph, condition)
    note("empty body", instantiation(graph))
    add_conditional(graph, condition, by=see("condition used twice"))
    note("used twice", instantiation(graph))
    node, (body,) = add_conditional(graph := new_graph(), new_condition(graph))
    add_conditional(body, new_condition(graph), by=see("outer condition in a body"))
    add_conditional(body, new_condition(body), by=see("own condition in a body"))
    note("nested", instantiation(graph))
    note("instantiate a body", instantiation(body))
    add_conditional(graph, new_condition(body), by=see("inner condition outside"))
    condition = new_condition(graph := new_graph())
    node, (body,) = add_conditional(graph, condition)
    see("clone a body").cuGraphClone(body)
    see("destroy the node").cuGraphDestroyNode(node)
    note("after destroying the node", instantiation(graph))
    add_conditional(graph, condition, by=see("use its condition again"))
    embedded = cu.cuGraphChildGraphNodeGetGraph(add_child(graph := new_graph(), new_graph()))
    condition = see("condition in a child").cuGraphConditionalHandleCreate(embedded, context, 0, 0)
    add_conditional(embedded, condition or new_condition(graph), by=see("conditional in a child"))
    note("with that child", instantiation(graph))
    add_alloc(embedded, by=see("allocation in a child"))


@case
@alone
def conditional_bodies():
    start()
    event, word, host = cu.cuEventCreate(0), device_word(), ctypes.c_int()
    add_host(with_host := new_graph())
    add_fill(with_fill := new_graph(), word)
    pageable = {"srcMemoryType": K.MEMORYTYPE_HOST, "srcHost": ctypes.addressof(host)}
    for name, add in {
        "empty": lambda body: add_empty(body, by=ask),
        "child": lambda body: add_child(body, with_fill, by=ask),
        "host": add_host,
        "child with a host node": lambda body: add_child(body, with_host, by=ask),
        "record": lambda body: ask.cuGraphAddEventRecordNode(body, [], 0, event),
        "wait": lambda body: ask.cuGraphAddEventWaitNode(body, [], 0, event),
        "allocation": lambda body: add_alloc(body, by=ask)[0],
        "pageable copy": lambda body: add_copy(body, word, 0, by=ask, **pageable),
    }.items():
        graph = new_graph()
        node = add(add_conditional(graph, new_condition(graph, 1))[1][0])
        note(name, node if isinstance(node, str) else instantiation(graph))
    see("destroy a body").cuGraphDestroy(add_conditional(graph, new_condition(graph))[1][0])


@case
def allocation_rules():
    start()
    graph, other = new_graph(), new_graph()
    add_alloc(graph, 0, by=see("no bytes"))
    add_alloc(graph, poolProps__location__id=99, by=see("no such device"))
    add_alloc(
        graph, poolProps__handleTypes=K.MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, by=see("shareable")
    )
    add_alloc(
        new_graph(), poolProps__location__type=K.MEM_LOCATION_TYPE_HOST, by=see("on the host")
    )
    add_alloc(new_graph(), 1 << 50, by=see("too many bytes"))
    add_free(graph, 0, by=see("free null"))
    add_free(graph, device_word(), by=see("free plain memory"))
    add_free(graph, cu.cuMemAllocAsync(4, 0), by=see("free pool memory"))
    node, address = add_alloc(graph, 100)
    params = cu.cuGraphMemAllocNodeGetParams(node)
    note("read back", [params.bytesize, int(params.dptr) == address])
    note("memory type", ask.cuPointerGetAttribute(K.POINTER_ATTRIBUTE_MEMORY_TYPE, address))
    add_free(graph, address + 4, [node], by=see("free the middle"))
    free = add_free(graph, address, [node])
    add_free(graph, address, [node], by=see("free twice"))
    add_free(other, address, by=see("free in a second graph"))
    see("clone").cuGraphClone(graph)
    see("destroy the node").cuGraphDestroyNode(free)
    see("destroy another node").cuGraphDestroyNode(add_empty(graph))
    see("remove an edge").cuGraphRemoveDependencies(graph, [node], [free], None, 1)
    see("add an edge").cuGraphAddDependencies(graph, [free], [add_empty(graph)], None, 1)
    executable = cu.cuGraphInstantiate(graph, 0)
    note("second executable", instantiation(graph))
    note("update from itself", update(executable, graph))
    cu.cuGraphLaunch(executable, 0)
    see("free what the graph frees").cuMemFreeAsync(address, 0)
    cu.cuGraphExecDestroy(executable)
    note("after destroying the first", instantiation(graph))
    node, address = add_alloc(graph := new_graph())
    add_free(other, address, by=see("free in another graph"))
    add_free(new_graph(), address, by=see("free in a third graph"))
    add_free(graph, address, [node], by=see("then in its own"))
    add_free(graph := new_graph(), add_alloc(graph)[1], by=see("free not after the allocation"))
    note("unordered", instantiation(graph))


@case
@alone
def allocation_lifetime():
    start()

    def figures():
        cu.cuCtxSynchronize()
        kinds = type(K.GRAPH_MEM_ATTR_USED_MEM_HIGH)
        return [int(cu.cuDeviceGetGraphMemAttribute(0, kind)) / MIB for kind in kinds]

    def allocating():
        node, address = add_alloc(graph := new_graph(), 1000)
        add_fill(graph, address, 8, after=[node])
        return graph, address

    graph, address = allocating()
    executable = cu.cuGraphInstantiate(graph, 0)
    note("before a launch", figures())
    see("free before a launch").cuMemFreeAsync(address, 0)
    cu.cuGraphLaunch(executable, 0)
    note("it outlives the launch", [read_word(address), figures()])
    see("launch while allocated").cuGraphLaunch(executable, 0)
    see("free in a stream").cuMemFreeAsync(address, 0)
    note("freed", figures())
    see("launch").cuGraphLaunch(executable, 0)
    add_free(freeing := new_graph(), address)
    freer = cu.cuGraphInstantiate(freeing, 0)
    see("free by a graph").cuGraphLaunch(freer, 0)
    see("free by a graph").cuGraphLaunch(freer, 0)
    see("launch").cuGraphLaunch(executable, 0)
    cu.cuGraphExecDestroy(executable)
    cu.cuGraphDestroy(graph)
    note("it outlives the graph", read_word(address))
    see("free").cuMemFree(address)
    see("free").cuMemFree(address)
    cu.cuDeviceGraphMemTrim(0)
    note("trimmed", figures())
    for attribute, value in ((1, 1), (0, 0), (1, 0), (3, 0)):
        result = raw(
            "cuDeviceSetGraphMemAttribute", 0, attribute, ctypes.byref(ctypes.c_uint64(value))
        )
        note(f"set attribute {attribute} to {value}", result)
    note("reset", figures())
    graph, address = allocating()
    executable = cu.cuGraphInstantiate(graph, K.GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
    note("auto free", [attempt.cuGraphLaunch(executable, 0) for _ in range(3)])
    node, address = add_alloc(graph := new_graph(), 40 * MIB)
    add_free(graph, address, [node])
    cu.cuGraphLaunch(cu.cuGraphInstantiate(graph, 0), 0)
    note("freed within its graph", figures())


@case
@alone
def updates_of_special_kernels():
    start()
    nothing = functions().nothing

    def graph_with(attribute=0, *words, grid=4):
        node = add_kernel(graph := new_graph(), nothing, grid=grid)
        if attribute:
            raw("cuGraphKernelNodeSetAttribute", node, attribute, (ctypes.c_int * 16)(*words))
        return graph

    cluster, priority = K.LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, K.LAUNCH_ATTRIBUTE_PRIORITY
    executable = cu.cuGraphInstantiate(graph := graph_with(cluster, 2, 1, 1), 0)
    for grid in (6, 3):
        params = kernel_params(nothing, grid=grid)
        see(f"grid of {grid}").cuGraphExecKernelNodeSetParams(executable, *nodes_of(graph), params)
    note("another cluster", update(executable, graph_with(cluster, 4, 1, 1)))
    note("no cluster", update(executable, graph_with()))
    for flags in (0, K.GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY):
        executable = cu.cuGraphInstantiate(graph_with(), flags)
        note(f"priority under flags {int(flags)}", update(executable, graph_with(priority, -1)))
    executable = cu.cuGraphInstantiate(graph := graph_with(), 0)
    node, params = nodes_of(graph)[0], kernel_params(nothing)
    cu.cuCtxCreate(None, 0, 0)
    nothing = functions().nothing
    note("another context", update(executable, graph_with()))
    see("launch in another context").cuGraphLaunch(executable, new_stream())
    cu.cuCtxSetCurrent(0)
    see("node, back in the first").cuGraphExecKernelNodeSetParams(executable, node, params)
    see("destroy, back in the first").cuGraphExecDestroy(executable)


@case
def declared_types_of_a_copy():
    start()
    context, stream = cu.cuCtxGetCurrent(), new_stream()
    places = {"plain": device_word(), "pooled": int(cu.cuMemAllocAsync(4, stream))}
    cu.cuCtxSynchronize()
    source = device_word()
    forms = [(place, kind) for place in places for kind in ("DEVICE", "UNIFIED")]
    for place, kind in forms:
        graph = new_graph()
        declared = getattr(K, f"MEMORYTYPE_{kind}")
        node = add_copy(graph, places[place], source, dstMemoryType=declared)
        for new_place, new_kind in forms:
            declared = getattr(K, f"MEMORYTYPE_{new_kind}")
            params = copy_params(places[new_place], source, dstMemoryType=declared)
            see(f"{place} {kind} to {new_place} {new_kind}").cuGraphExecMemcpyNodeSetParams(
                cu.cuGraphInstantiate(graph, 0), node, params, context
            )
