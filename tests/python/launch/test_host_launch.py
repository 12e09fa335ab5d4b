import ctypes
import struct
import sys
import threading
import weakref

import numpy as np
import pytest
from cuda.bindings import driver

import cupola as cc
from helpers import ONE, download, eventually, pinned_int, resident_bytes, upload

HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@pytest.fixture
def unraisable(monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: errors.append(report.exc_value))
    return errors


def test_it_runs_once_between_earlier_and_later_work(stream, kernels, gate):
    buffer, value = pinned_int()

    def append_two():
        value.value = value.value * 10 + 2
        return "discarded"

    gate.close()
    cc.launch(stream, ONE, kernels["append"], buffer, 1)
    assert cc.host_launch(stream, append_two) is None
    cc.launch(stream, ONE, kernels["append"], buffer, 3)
    assert value.value == 0
    gate.open()
    stream.sync()
    assert value.value == 123


def test_a_function_pointer_gets_null_an_address_or_a_private_copy(stream, gate):
    seen, data = [], bytearray(b"abc\0")
    gate.close()
    for user_data in (None, b"", 2**64 - 1):
        cc.host_launch(stream, HostFunction(seen.append), user_data=user_data)
    cc.host_launch(stream, HostFunction(lambda p: seen.append(ctypes.string_at(p))), user_data=data)
    data[0] = 0
    gate.open()
    stream.sync()
    assert seen == [None, None, 2**64 - 1, b"abc"]


@pytest.mark.parametrize(
    ("function", "user_data", "error", "text"),
    [
        (print, 1, ValueError, "user_data is only supported"),
        (42, None, TypeError, "callable"),
        (None, None, TypeError, "callable"),
        (ctypes.CDLL(None).free, None, TypeError, "CUhostFn"),
        (ctypes.CFUNCTYPE(None)(print), None, TypeError, "CUhostFn"),
        (HostFunction(print), "text", TypeError, "user_data"),
        (HostFunction(print), -1, OverflowError, "user_data"),
        (HostFunction(), None, ValueError, "null"),
        *((cc.HOST_COPY_FN, data, ValueError, "HOST_COPY_FN") for data in (None, 0, b"", b"short")),
    ],
)
def test_bad_forms_are_refused(stream, function, user_data, error, text):
    with pytest.raises(error, match=text):
        cc.host_launch(stream, function, user_data=user_data)


def test_the_stream_is_checked(stream):
    for not_a_stream in (None, 0):
        with pytest.raises(TypeError, match="stream must be"):
            cc.host_launch(not_a_stream, print)
    ran = []
    foreign = type("Foreign", (), {"__cuda_stream__": lambda self: (0, stream.handle)})()
    cc.host_launch(foreign, lambda: ran.append(1))
    stream.sync()
    assert ran == [1]


def test_a_callback_becomes_a_node_of_another_librarys_capture(stream):
    calls = []
    driver.cuStreamBeginCapture(stream.handle, driver.CUstreamCaptureMode(0))
    cc.host_launch(stream, lambda: calls.append(1))
    graph = driver.cuStreamEndCapture(stream.handle)[1]
    executable = driver.cuGraphInstantiate(graph, 0)[1]
    driver.cuGraphDestroy(graph)
    for _ in range(2):
        driver.cuGraphLaunch(executable, stream.handle)
    stream.sync()
    driver.cuGraphExecDestroy(executable)
    assert calls == [1, 1]


def test_an_exception_is_reported_once_and_later_work_runs(stream, kernels, unraisable):
    value = upload(stream, [0])
    cc.host_launch(stream, lambda: {}["missing"])
    cc.launch(stream, ONE, kernels["add"], value, 1)
    assert download(stream, value) == [1]
    assert list(map(repr, unraisable)) == ["KeyError('missing')"]


def test_cuda_is_refused_inside_and_objects_dropped_there_go_later(stream, unraisable):
    class Owner:
        pass

    owner, threads = Owner(), []
    weakref.finalize(owner, lambda: threads.append(threading.current_thread()))
    held = [cc.Buffer.from_handle(0, 0, owner=owner), upload(stream, [0]), stream.record()]
    del owner
    cc.host_launch(stream, held.clear)
    cc.host_launch(stream, stream.sync)
    cc.host_launch(stream, HostFunction(lambda _: upload(stream, [0])))
    stream.sync()
    assert threads == [threading.main_thread()]
    assert ["inside a host callback" in str(error) for error in unraisable] == [True, True]


def test_callbacks_are_released_on_the_main_thread_with_no_further_call(stream, gate):
    threads = []
    gate.close()
    for _ in range(64):
        cc.host_launch(stream, callback := lambda: None)
        weakref.finalize(callback, lambda: threads.append(threading.current_thread()))
    del callback
    assert threads == []
    gate.open()
    assert eventually(lambda: threads == [threading.main_thread()] * 64)


def test_a_callback_behind_a_fault_is_skipped_and_released(device, python):
    python("""
        import weakref, pytest, cupola as cc
        from helpers import ONE, Gate, eventually, shared_kernel
        stream, fault = cc.Device().create_stream(), shared_kernel("fault")
        gate, ran = Gate(stream, shared_kernel("wait_for")), []
        gate.close()
        cc.launch(stream, ONE, fault)
        cc.host_launch(stream, callback := lambda: ran.append(1))
        watched = weakref.ref(callback)
        del callback
        gate.open()
        with pytest.raises(cc.CUDAError):
            stream.sync()
        assert eventually(lambda: watched() is None) and not ran
    """)


def test_two_devices_stay_apart(stream, gate):
    if len(cc.Device.get_all_devices()) < 2:
        pytest.skip("needs two devices")
    other, seen = cc.Device(1).create_stream(), []
    gate.close()
    cc.host_launch(stream, HostFunction(seen.append), user_data=10)
    cc.host_launch(other, HostFunction(seen.append), user_data=11)
    other.sync()
    gate.open()
    stream.sync()
    assert seen == [11, 10]


def test_the_native_copy(stream, kernels):
    (source, _), target = pinned_int(), np.zeros(2, np.int32)
    record = cc.pack_host_copy_args(target, source, 4)
    assert struct.unpack("@PPN", record) == (target.ctypes.data, source.handle, 4)
    kept = ctypes.create_string_buffer(cc.pack_host_copy_args(target[1:], source.handle, 4))
    for user_data in (record, ctypes.addressof(kept)):
        cc.launch(stream, ONE, kernels["add"], source, 3)
        cc.host_launch(stream, cc.HOST_COPY_FN, user_data=user_data)
    cc.host_launch(stream, cc.HOST_COPY_FN, user_data=cc.pack_host_copy_args(0, 0, 0))
    stream.sync()
    assert target.tolist() == [3, 6]


@pytest.mark.parametrize(
    ("dst", "src", "nbytes", "error", "text"),
    [
        (bytearray(2), b"abc", 3, ValueError, "exceeds the size of dst"),
        (bytearray(3), b"ab", 3, ValueError, "exceeds the size of src"),
        (0, 8, 1, ValueError, "null"),
        (8, 11, 4, ValueError, "overlap"),
        ("text", 8, 1, TypeError, "dst must be"),
        (None, 8, 1, TypeError, "dst must be"),
        *((x, 8, 1, TypeError, r"int\(addr\)") for x in (True, np.uint64(64), ctypes.c_void_p(64))),
        (b"ro", 8, 1, BufferError, "writable"),
        (-1, 8, 1, OverflowError, "dst"),
        (8, 2**64, 1, OverflowError, "src"),
        (8, 16, -1, OverflowError, "nbytes"),
    ],
)
def test_the_packer_refuses(dst, src, nbytes, error, text):
    with pytest.raises(error, match=text):
        cc.pack_host_copy_args(dst, src, nbytes)


def test_the_packer_checks_buffers_without_calling_cuda(stream):
    on_device, packed = upload(stream, [0]), []
    trusted = cc.Buffer.from_handle(64, 4)
    cc.host_launch(stream, lambda: packed.append(cc.pack_host_copy_args(trusted, 68, 4)))
    stream.sync()
    assert packed == [struct.pack("@PPN", 64, 68, 4)]
    with pytest.raises(ValueError, match="not host-accessible"):
        cc.pack_host_copy_args(on_device, 64, 4)
    on_device.close()
    with pytest.raises(RuntimeError, match="has been closed"):
        cc.pack_host_copy_args(on_device, 64, 4)


def test_many_callbacks_leave_memory_flat(stream):
    def flood():
        for _ in range(10_000):
            cc.host_launch(stream, lambda ballast=bytes(1000) + b"x": None)
        stream.sync()
        return resident_bytes()

    before = max(flood(), flood())
    assert max(flood() for _ in range(4)) - before < 20 * 2**20


@pytest.mark.parametrize("pause", [0.001, 60])
def test_exit_with_callbacks_pending(device, python, pause):
    script = f"""
        import time, cupola as cc
        stream = cc.Device().create_stream()
        for _ in range(500):
            cc.host_launch(stream, lambda: time.sleep({pause}))
            stream.notify(lambda error: time.sleep({pause}))
    """
    python(script, timeout=30)


def test_no_deadlock_under_seeded_stress(device, python):
    script = """
        import gc, random, threading, cupola as cc
        from helpers import ONE, download, eventually, pinned_int, shared_kernel, upload
        sys.setswitchinterval(1e-5)
        sys.unraisablehook = lambda report: errors.append(report.exc_value)
        device, add = cc.Device(), shared_kernel("add")
        shared = device.create_stream()
        total, launched, queued, ran, errors = upload(shared, [0]), [], [], [], []
        shared.sync()
        gc.freeze()

        def work(seed):
            choose, own = random.Random(seed).choice, device.create_stream()
            for _ in range(400):
                stream = choose([own, own, shared])
                garbage = [upload(stream, [0]), stream.record()]
                garbage.append(garbage)
                step = choose(range(8))
                if step < 2:
                    launched.append(cc.launch(stream, ONE, add, total, 1))
                elif step < 4:
                    callback = lambda g=garbage: (g.clear(), gc.collect(), ran.append(1))
                    queued.append(cc.host_launch(stream, callback))
                elif step == 4:
                    notified = lambda _, s=stream: ran.append(upload(s, [0]).size)
                    queued.append(stream.notify(notified))
                else:
                    choose([stream.sync, device.sync, gc.collect, pinned_int])()
            own.sync()

        threads = [threading.Thread(target=work, args=[seed]) for seed in range(6)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert download(shared, total) == [len(launched)] and len(launched) > 400
        assert eventually(lambda: len(ran) == len(queued)) and not errors, errors
    """
    python(script, timeout=100)
