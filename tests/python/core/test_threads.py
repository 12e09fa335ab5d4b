"""What one thread, one signal or another library does must not crash the process."""

import contextlib
import os
import sys
import threading

import pytest

import cupola as cc
from helpers import ONE, upload

pytestmark = pytest.mark.threads


def closing_cases(device, stream, add):
    value, definition = upload(stream, [0]), cc.graph.GraphDefinition()
    first = definition.launch(ONE, add, value, 1)

    def use_graph(graph):
        graph[first].update(config=ONE, kernel=add, args=(value, 2))
        graph.launch(stream)

    child = cc.graph.GraphDefinition()
    child.empty()

    def use_builder(builder):
        return builder.is_building, builder.graph_definition.nodes(), builder.complete()

    return {
        "buffer": (lambda: upload(stream, [0]), lambda b: cc.launch(stream, ONE, add, b, 1)),
        "stream": (device.create_stream, lambda s: (s.record(), s.sync())),
        "event": (stream.record, lambda e: (stream.wait(e), e.sync())),
        "pool": (lambda: cc.DeviceMemoryResource(0, {}), lambda p: p.allocate(8, stream=stream)),
        "virtual": (lambda: cc.VirtualMemoryResource(0), lambda r: r.allocate(8)),
        "view": (
            lambda: upload(stream, [0]),
            lambda b: cc.utils.StridedMemoryView.from_any_interface(b, -1).shape,
        ),
        "program": (lambda: cc.Program("", "c++"), lambda p: p.compile("ptx")),
        "graph": (definition.instantiate, use_graph),
        "builder": (
            lambda: device.create_graph_builder().begin_building().end_building(),
            use_builder,
        ),
        "node": (
            lambda: definition.launch(ONE, add, value, 1),
            lambda n: (n.update(args=(value, 3)), n.kernel, n.succ),
        ),
        "child node": (
            lambda: definition.embed(child),
            lambda n: (n.update(child), n.child_graph.empty(), n.join(), n.handle),
        ),
    }


@pytest.mark.parametrize(
    "kind",
    [
        "buffer",
        "stream",
        "event",
        "pool",
        "virtual",
        "view",
        "program",
        "graph",
        "builder",
        "node",
        "child node",
    ],
)
def test_closing_what_another_thread_uses_lets_it_finish_or_raise(device, stream, kernels, kind):
    make, use = closing_cases(device, stream, kernels["add"])[kind]
    box, is_over, has_begun = [make()], threading.Event(), threading.Semaphore(0)

    def work():
        while not is_over.is_set():
            has_begun.release()
            with contextlib.suppress(RuntimeError):
                use(box[0])

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(10 if kind == "program" else 100):
        assert has_begun.acquire(timeout=30)
        old, box[0] = box[0], make()
        old.destroy() if kind.endswith("node") else old.close()
    is_over.set()
    for thread in threads:
        thread.join()
    use(box[0])


@pytest.mark.parametrize(
    "wait",
    ["stream.sync()", "stream.record().sync()", "stream.device.sync()", "download(stream, value)"],
)
def test_ctrl_c_ends_a_wait(device, python, wait):
    python(f"""
        import os, signal, threading, pytest, cupola as cc
        from helpers import Gate, download, shared_kernel, upload
        stream = cc.Device().create_stream()
        value, gate = upload(stream, [1]), Gate(stream, shared_kernel("wait_for"))
        gate.close()
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            {wait}
        assert not stream.is_done
        gate.open()
        assert download(stream, value) == [1]
    """)


def test_notifications_whose_work_has_ended_run_before_exit(device, python):
    printed = python("""
        import time, cupola as cc
        stream = cc.Device().create_stream()
        for i in range(3):
            cc.host_launch(stream, lambda: time.sleep(0.02))
            stream.notify(lambda error, i=i: (time.sleep(0.05), print(i)))
        stream.sync()
    """)
    assert printed.split() == ["0", "1", "2"]


def test_an_exit_handler_can_await_a_stream(device, python):
    printed = python("""
        import asyncio, atexit
        atexit.register(lambda: print(asyncio.run(stream.wait_async(timeout=20))))
        import cupola as cc
        stream = cc.Device().create_stream()
    """)
    assert printed == "None\n"


def test_a_subinterpreter_does_no_harm(device, python):
    module = "_xxsubinterpreters" if sys.version_info < (3, 13) else "_interpreters"
    pytest.importorskip(module, reason="this Python has no subinterpreters")
    python(f"""
        import cupola as cc, {module} as interpreters
        from helpers import download, upload
        interpreters.destroy(interpreters.create())
        stream = cc.Device().create_stream()
        stream.sync(timeout=10)
        assert download(stream, upload(stream, [4])) == [4]
    """)


@pytest.mark.simulator("a GPU is never reset")
@pytest.mark.parametrize("first", ["stream.sync()", "event.sync()", "graph.launch(stream)", "0"])
def test_after_a_reset_calls_work_or_say_so(python, first):
    python(f"""
        import ctypes, warnings, pytest, cupola as cc
        from helpers import ONE, download, shared_kernel, upload
        warnings.showwarning = lambda message, *_: sys.exit(str(message))
        gpu, add = cc.Device(0), shared_kernel("add")
        stream = gpu.create_stream()
        old, event, definition = upload(stream, [1]), stream.record(), cc.graph.GraphDefinition()
        definition.launch(ONE, add, old, 1)
        graph = definition.instantiate()
        stream.record(), stream.sync()
        assert ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxReset_v2(0) == 0

        with pytest.raises((RuntimeError, cc.CUDAError), match="has reset the device"):
            {first} or gpu.sync() or stream.sync()
        fresh = gpu.create_stream()
        value = upload(fresh, [1])
        cc.launch(fresh, ONE, add, value, 2)
        fresh.record().sync()
        assert download(fresh, value) == [3]
        del old, event, stream, graph, definition
        gpu.sync()
    """)


@pytest.mark.simulator("it injects the fault")
@pytest.mark.parametrize("fault", ["ILLEGAL_ADDRESS", "CONTAINED", "EXTERNAL_DEVICE"])
def test_a_fault_that_a_release_meets_first_is_reported(python, fault):
    script = """
        import pytest, cupola as cc
        with pytest.warns(cc.CUDAWarning, match=sys.argv[1]):
            cc.Device().create_stream()
    """
    python(
        script, fault, env=os.environ | {"CUPOLA_SIM_FAIL": f"cuStreamDestroy:1:CUDA_ERROR_{fault}"}
    )


def test_a_fault_is_not_repeated_by_each_release(device, python):
    python("""
        import warnings, pytest, cupola as cc
        from helpers import ONE, shared_kernel, upload
        stream = cc.Device().create_stream()
        things = [upload(stream, [1]), stream.record(), cc.Device().create_stream()]
        cc.launch(stream, ONE, shared_kernel("fault"))
        with pytest.raises(cc.CUDAError):
            stream.sync()
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            del things, stream
        assert not seen, seen[0]
    """)


def test_an_error_carries_only_its_own_log(device, stream):
    code = cc.Program("__global__ void k(int*) {}", "c++").compile("cubin").code
    cc.ObjectCode.from_cubin(bytes(code)).get_kernel("k")  # It asks for parameters until refused.
    with pytest.raises(MemoryError) as caught:
        device.allocate(1 << 42, stream=stream)
    assert caught.value.log == ""
