import pickle
import threading
import time
import weakref

import pytest
from cuda.bindings import driver

import cupola as cc
from helpers import ONE, download, live, upload


def test_a_device_is_one_object(device):
    assert cc.Device() is device is cc.Device(0) is cc.Device.get_all_devices()[0]
    assert pickle.loads(pickle.dumps(device)) is device
    assert (int(device), device.device_id) == (0, 0)
    assert device.arch == "{}{}".format(*device.compute_capability)
    assert len(device.uuid) == 36
    assert device.name in repr(device)


@pytest.mark.parametrize(("bad", "error"), [(-1, ValueError), (64, ValueError), ("0", TypeError)])
def test_a_bad_ordinal_is_refused(device, bad, error):
    with pytest.raises(error, match="device_id"):
        cc.Device(bad)


@pytest.mark.cuda(13, "older drivers lack some")
def test_every_property_is_the_drivers_attribute_of_that_name(device):
    names = [name for name in dir(device.properties) if not name.startswith("_")]
    assert len(names) == 143
    for name in names:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name.upper()}")
        assert getattr(device.properties, name) == driver.cuDeviceGetAttribute(attribute, 0)[1], (
            name
        )
    assert device.properties.unified_addressing is True


def test_the_primary_context_is_shared_with_other_libraries(device):
    assert device.context.handle == int(driver.cuCtxGetCurrent()[1])
    assert device.set_current(device.context) == device.context
    assert device.context.create_stream().device is device


@pytest.mark.cuda(12.5, "cuda.bindings makes contexts by a later call")
def test_a_stream_of_a_foreign_context_works_in_that_context(device, kernels):
    _, context = driver.cuCtxCreate(None, 0, 0)
    _, handle = driver.cuStreamCreate(0)
    driver.cuCtxPopCurrent()
    stream = cc.Stream.from_handle(handle)
    assert stream.context.handle == int(context)
    with upload(stream, [1]) as value:
        cc.launch(stream, ONE, kernels["add"], value, 2)
        assert download(stream, value) == [3]
    assert int(driver.cuCtxGetCurrent()[1]) == device.context.handle
    stream.sync()
    driver.cuCtxDestroy(context)


@pytest.mark.parametrize(
    "cls", [cc.Stream, cc.Event, cc.Buffer, cc.Kernel, cc.ObjectCode, cc.Context]
)
def test_classes_with_no_constructor_say_how_to_get_one(cls):
    with pytest.raises(RuntimeError, match=f"{cls.__name__} objects cannot be instantiated.*Use"):
        cls()


def test_options_are_dataclasses_or_dicts(device):
    stream = device.create_stream(options=cc.StreamOptions(nonblocking=False, priority=-1))
    assert (stream.is_nonblocking, stream.priority) == (False, -1)
    event = device.create_event({"timing_enabled": True})
    assert (event.is_timing_enabled, event.is_blocking_sync, event.is_done) == (True, False, True)
    with pytest.raises(TypeError, match="no field timing"):
        device.create_event({"timing": True})
    with pytest.raises(TypeError, match="must be EventOptions"):
        device.create_event(cc.StreamOptions())


def test_a_foreign_stream_is_wrapped_and_kept_alive(device, stream, kernels):
    class Foreign:
        def __cuda_stream__(self):
            return (0, stream.handle)

    foreign = Foreign()
    cc.launch(foreign, ONE, kernels["nothing"])
    wrapped, watched = device.create_stream(foreign), weakref.ref(foreign)
    del foreign
    assert wrapped == stream
    assert hash(wrapped) == hash(stream)
    assert wrapped.__cuda_stream__() == (0, stream.handle)
    assert watched()
    wrapped.close()
    assert not watched()


def test_default_streams(device, monkeypatch):
    assert device.default_stream == cc.LEGACY_DEFAULT_STREAM != cc.PER_THREAD_DEFAULT_STREAM
    monkeypatch.setenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    assert device.default_stream == cc.PER_THREAD_DEFAULT_STREAM
    assert download(device.default_stream, upload(device.default_stream, [4])) == [4]


def test_events_subtract_to_milliseconds(stream, gate):
    timed = cc.EventOptions(timing_enabled=True)
    start = stream.record(options=timed)
    start.sync()
    gate.close()
    end = stream.device.create_event(timed)
    assert stream.record(end) is end
    time.sleep(0.02)
    gate.open()
    end.sync()
    assert end - start >= 19


def test_closed_objects_are_safe_to_look_at_and_refused_in_use(device, stream):
    uses = {
        device.create_stream(): [stream.wait, lambda it: it.sync(), lambda it: upload(it, [1])],
        stream.record(): [stream.wait, stream.record, lambda it: it.is_done],
        upload(stream, [1]): [lambda it: it.fill(0, stream=stream), lambda it: it.device_id],
        device.context: [lambda it: it.create_stream()],
        cc.Program("", "c++"): [lambda it: it.compile("ptx")],
        cc.DeviceMemoryResource(0): [lambda it: it.allocate(1, stream=stream)],
    }
    for thing, calls in uses.items():
        assert not thing.is_closed
        thing.close()
        thing.close()
        assert (thing.is_closed, thing.handle, bool(thing)) == (True, 0, True)
        assert type(thing).__name__ in repr(thing)
        for call in calls:
            with pytest.raises(RuntimeError, match="has been closed"):
                call(thing)


@pytest.mark.simulator("it counts the driver's objects")
def test_dropping_the_last_reference_on_any_thread_frees(device, stream):
    kinds = ("stream", "event", "allocation")
    before = [live(kind) for kind in kinds]
    things = [device.create_stream(), stream.record(), upload(stream, [1])]
    assert [live(kind) for kind in kinds] == [count + 1 for count in before]
    thread = threading.Thread(target=things.clear)
    thread.start()
    thread.join()
    stream.sync()
    assert [live(kind) for kind in kinds] == before
