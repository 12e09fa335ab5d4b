"""Values that CUDA's documentation fixes, on the simulator and on a GPU alike."""


def test_events_order_streams(program):
    assert program("""
        start()
        append, word, event = functions().append, device_word(), cu.cuEventCreate(0)
        first, second = new_stream(), new_stream()
        with Gate(first):
            launch(append, first, word, 1)
            cu.cuEventRecord(event, first)
            cu.cuStreamWaitEvent(second, event, 0)
            launch(append, second, word, 2)
        print(read_word(word))
    """) == ["12"]


def test_a_kernel_ends_a_while_loop(program):
    assert program("""
        start()
        append, count_down = functions().append, functions(CONDITIONS_PTX).count_down
        word, counter, graph = device_word(), device_word(3), new_graph()
        (body,) = add_conditional(graph, condition := new_condition(graph, 1), "WHILE")[1]
        add_kernel(body, count_down, counter, condition, after=[add_kernel(body, append, word, 7)])
        print(run(graph, word))
    """) == ["777"]


def test_a_captured_graph_runs_later_and_can_be_changed(program):
    assert program("""
        start()
        append, word, stream = functions().append, device_word(), new_stream()
        cu.cuStreamBeginCapture(stream, K.STREAM_CAPTURE_MODE_GLOBAL)
        for digit in 1, 2, 3:
            launch(append, stream, word, digit)
        executable = cu.cuGraphInstantiate(graph := cu.cuStreamEndCapture(stream), 0)
        print(read_word(word), result_of(executable, word))
        first, second, _ = nodes_of(graph)
        cu.cuGraphNodeSetEnabled(executable, first, 0)
        cu.cuGraphExecKernelNodeSetParams(executable, second, kernel_params(append, word, 9))
        print(result_of(executable, word))
    """) == ["0 123", "93"]


def test_a_released_primary_context_still_names_its_device(program):
    assert program("""
        cu.cuInit(0)
        cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0))
        cu.cuDevicePrimaryCtxRelease(0)
        print(int(cu.cuCtxGetDevice()))
    """) == ["0"]
