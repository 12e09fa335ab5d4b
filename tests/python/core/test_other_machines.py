"""Older drivers, and devices of other kinds. `make test-cuda-12` adds CUDA 12's compilers."""

import json
import os

import pytest

from helpers import cupola

pytestmark = pytest.mark.simulator("its settings stand for other machines")

PRELUDE = """
        import numpy as np, pytest, cupola as cc
        from helpers import download, upload
        gpu = cc.Device()
        stream = gpu.create_stream()
        def refused(text):
            return pytest.raises(cc.CUDAUnavailableError, match=text)
"""


def machine(**settings):
    """Work runs as late as it may, so that a missing wait shows."""
    settings.setdefault("LAZY", "1")
    return os.environ | {f"CUPOLA_SIM_{name}": value for name, value in settings.items()}


@pytest.mark.parametrize(
    "settings",
    [{"CUDA": "12.4"}, {"CUDA": "12.6"}, {"CUDA": "12.8"}, {"POOLS": "0"}],
    ids=str,
)
def test_memory_of_every_kind_works(python, settings):
    script = """
        resources = [
            cc.DeviceMemoryResource(gpu), cc.DeviceMemoryResource(gpu, {}),
            cc.PinnedMemoryResource(), cc.PinnedMemoryResource({}),
            cc.ManagedMemoryResource(), cc.ManagedMemoryResource({"preferred_location": 1}),
            cc.VirtualMemoryResource(gpu, {"location_type": "host", "handle_type": None}),
        ]
        start = stream.record(options={"timing_enabled": True})
        sources = [upload(stream, [i]) for i in range(len(resources))]
        copies = [each.allocate(4, stream=stream).slice(0, 4) for each in resources]
        cc.utils.copy_batch(stream, sources, copies)
        del sources
        assert [download(stream, each) for each in copies] == [[i] for i in range(len(copies))]
        managed = [resources[5].allocate(4, stream=stream) for _ in range(2)]
        cc.utils.prefetch_batch(stream, managed, [gpu, cc.Host()])
        end = stream.record(options={"timing_enabled": True})
        end.sync()
        assert end - start >= 0
        assert [each.last_prefetch_location for each in managed] == [gpu, cc.Host()]
    """
    python(PRELUDE + script, env=machine(**settings))


def test_an_older_driver_is_named_for_what_it_lacks(python):
    script = r"""
        managed = cc.ManagedMemoryResource().allocate(4, stream=stream)
        graph = cc.graph.GraphDefinition()
        with refused(r"discard needs a driver for CUDA 13.0 \(release 580\) .* is for CUDA 12.4"):
            managed.discard(stream=stream)
        with refused("CUDA 13.0"):
            graph.allocate(4, memory_type="managed")
        with refused("CUDA 13.0"):
            cc.checkpoint.Process(1).restore(gpu_mapping={gpu.uuid: gpu.uuid})
        with refused("if-else node needs .* CUDA 12.8"):
            graph.if_else(graph.create_condition())
        with refused("CUDA 12.8"):
            cc.checkpoint.Process(1).lock()
        assert not gpu.properties.host_memory_pools_supported

        board = cc.system.Device(index=0)
        assert board.temperature.get_sensor() == 30
        with pytest.raises(cc.system.FunctionNotFoundError, match="driver 580"):
            board.temperature.margin
    """
    python(PRELUDE + script, env=machine(CUDA="12.4"))


@pytest.mark.parametrize("command", ["devices", "health", "metrics"])
def test_monitoring_does_without_the_newer_calls(command):
    assert cupola(command, env=machine(CUDA="12.4")).stderr == ""


def test_watching_events_goes_on_without_the_drivers_own():
    said = cupola("events", "--duration", "0.01", env=machine(CUDA="12.4")).stderr
    assert "no events from the driver itself" in said and "driver 580" in said


def test_a_compiler_that_the_driver_cannot_use_is_passed_over():
    report = cupola("doctor", "--json", status=None, env=machine(CUDA="12.8")).stdout
    (nvrtc,) = (part for part in json.loads(report)["components"] if part["name"] == "NVRTC")
    assert "libnvrtc.so.12" in (nvrtc["path"] or nvrtc["problem"])
    assert nvrtc["path"] or ">=12.4,<13" in nvrtc["problem"]


def test_a_device_with_no_pools_refuses_what_only_pools_do(python):
    script = """
        assert not gpu.properties.memory_pools_supported
        free = gpu.memory_usage.free
        buffer = gpu.allocate(64 << 20, stream=stream)
        buffer.fill(1, stream=stream)
        assert gpu.memory_usage.free == free - buffer.size
        buffer.close()
        assert gpu.memory_usage.free == free
        with pytest.raises(MemoryError, match="MiB free"):
            gpu.allocate(1 << 42, stream=stream)
        for option in ({"ipc_enabled": True}, {"max_size": 1 << 20}):
            with refused("needs memory pools"):
                cc.DeviceMemoryResource(gpu, option)
        with refused("needs memory pools"):
            cc.graph.GraphDefinition().allocate(4)
    """
    python(PRELUDE + script, env=machine(POOLS="0"))


@pytest.mark.parametrize("release", ["12.4", "12.8", "13.0"])
def test_a_pageable_source_may_change_once_the_copy_has_returned(python, release):
    script = """
        assert gpu.properties.pageable_memory_access
        for on in (stream, gpu.default_stream):
            source = np.arange(4, dtype=np.int32)
            buffer = upload(on, source)
            source[:] = -1
            assert download(on, buffer) == [0, 1, 2, 3]
    """
    python(PRELUDE + script, env=machine(PAGEABLE="1", CUDA=release))
