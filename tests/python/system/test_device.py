import os
import sys
import threading

import pytest

from cupola import system
from cupola.system import typing as kinds


def test_every_spelling_of_a_uuid_finds_the_device(device):
    gpu, bare = device.to_system_device(), device.uuid
    assert gpu.uuid_without_prefix == bare
    for text in (bare, bare.upper(), f"GPU-{bare}", f"mig-{bare}", bare.replace("-", "").encode()):
        assert system.Device(uuid=text) == gpu
    assert system.Device(pci_bus_id=device.pci_bus_id) == gpu
    assert gpu.to_cuda_device() is device


def test_a_uuid_prefix_must_be_unique(script):
    script({"uuid": "abc" + "0" * 29}, {"uuid": "GPU-abd" + "0" * 29})
    assert system.Device(uuid="GPU-ABC").uuid_without_prefix.startswith("abc00000-")
    assert system.Device(uuid="abd").index == 1
    with pytest.raises(system.InvalidArgumentError, match="2 devices"):
        system.Device(uuid="ab")
    for text in ("", "abe", "no uuid"):
        with pytest.raises(system.NotFoundError):
            system.Device(uuid=text)


def test_bad_look_ups_are_refused():
    for keywords in ({}, {"index": 0, "uuid": "a"}):
        with pytest.raises(ValueError, match="exactly one"):
            system.Device(**keywords)
    for index in (-1, system.get_num_devices()):
        with pytest.raises(system.InvalidArgumentError, match="there is no GPU"):
            system.Device(index=index)


def test_cuda_devices_are_matched_by_uuid_not_by_index(simulated_nvml, python):
    source = """
        import cupola as cc, pytest
        assert cc.system.get_num_devices() == 2
        assert cc.Device(0).to_system_device().index == 1
        assert cc.system.Device(index=1).to_cuda_device().device_id == 0
        pytest.raises(RuntimeError, cc.system.Device(index=0).to_cuda_device)
    """
    python(source, env={**os.environ, "CUDA_VISIBLE_DEVICES": "1"})


def test_nvml_is_loaded_on_first_use_and_cuda_never_starts(python):
    python("""
        import ctypes, os
        from cupola import system
        assert "libnvidia-ml" not in open("/proc/self/maps").read()
        name = system.snapshot()[0].name
        assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 3
        if (child := os.fork()) == 0:
            os._exit(system.Device(index=0).name != name)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize(
    ("status", "is_for_good"), [("driver_not_loaded", True), ("memory", False)]
)
def test_a_failed_start_raises_from_the_query(simulated_nvml, python, status, is_for_good):
    source = """
        import ctypes, sys, pytest
        from cupola import system
        script = ctypes.CDLL("libnvidia-ml.so.1").cupolaSimSetScenario
        script(b'{"fail": {"nvmlInit_v2": "%s"}}' % sys.argv[1].encode())
        pytest.raises(system.NvmlError, system.get_num_devices).match(sys.argv[1].upper())
        script(b"{}")
        try:
            print(system.get_num_devices())
        except system.DriverNotLoadedError:
            print("disabled")
    """
    assert python(source, status) == ("disabled\n" if is_for_good else "2\n")


@pytest.mark.parametrize("kind", system.NvmlError.__subclasses__())
def test_each_status_has_its_exception(script, kind):
    name = "".join(f"_{c.lower()}" if c.isupper() else c for c in kind.__name__[:-5])[1:]
    with pytest.raises(kind) as caught:
        _ = script({"power_mw": {"error": name}}).power_usage_mw
    assert caught.value.code == kind.code
    assert not isinstance(caught.value, TimeoutError | MemoryError)


def test_errors_that_hide_built_ins_have_other_names():
    assert system.NvmlTimeoutError is system.TimeoutError
    assert system.NvmlMemoryError is system.MemoryError


def test_values_from_newer_drivers_are_no_errors(script):
    gpu = script(
        {
            "architecture": 77,
            "brand": 31,
            "pstate": 32,
            "cooler": [3, 6],
            "p2p_status": 7,
            "clock_event_reasons": {"sequence": [0x44, 1 << 40 | 1]},
        }
    )
    assert (gpu.arch, gpu.brand) == (kinds.DeviceArch.UNKNOWN, "Unknown")
    assert gpu.performance_state is gpu.addressing_mode is gpu.cooler.signal_type is None
    assert gpu.cooler.target == ["gpu", "memory"]
    assert (
        system.get_p2p_status(gpu, system.Device(index=1), "nvlink") is kinds.GpuP2PStatus.UNKNOWN
    )
    assert gpu.current_clock_event_reasons == ["sw_power_cap", "hw_thermal_slowdown"]
    assert gpu.current_clock_event_reasons == ["gpu_idle"]
    gpu = script({"architecture": 13, "nvlink_version": 8, "nvlinks": [1] * 36})
    assert gpu.arch == kinds.DeviceArch.RUBIN
    assert [(link.state, link.version) for link in gpu.get_nvlinks()] == [(True, (6, 0))] * 36


@pytest.mark.parametrize(
    ("driver", "slowdown", "smoothing"),
    [
        ("570.172.08", 269, 251),
        ("575.51.03", 251, 256),
        ("580.65.06", 251, 256),
        ("580.82.07", 269, 251),
    ],
)
def test_field_ids_follow_the_installed_nvml(script, driver, slowdown, smoothing):
    fields = [{"id": slowdown, "value": 7}, {"id": smoothing, "value": 1}]
    gpu = script({"fields": fields}, driver_version=driver)
    named = [
        kinds.FieldId.DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
        kinds.FieldId.PWR_SMOOTHING_ENABLED,
    ]
    assert gpu.get_field_values([*named, slowdown]).get_all_values() == [7, 1, 7]
    assert gpu.sw_thermal_slowdown_ns == 7


@pytest.mark.parametrize("denial", ["no_permission", "operating_system"])
def test_a_gpu_that_may_not_be_opened_is_left_out(script, denial):
    script({"lost": {"error": denial}})
    assert [gpu.index for gpu in system.Device.get_all_devices()] == [1]


def test_a_mig_mode_that_does_not_take_effect_raises(script):
    gpu = script({"processes": [{"pid": 4242}]})
    with pytest.raises(system.InUseError, match="did not take effect"):
        gpu.mig.mode = True
    assert (gpu.mig.mode, gpu.mig.pending_mode) == (False, True)


def test_graphics_and_mps_processes(script):
    gpu = script({"processes": [{"pid": 7, "type": "graphics"}, {"pid": 8, "type": "mps"}]})
    assert [process.pid for process in gpu.graphics_running_processes] == [7]
    assert [process.pid for process in gpu.mps_running_processes] == [8]


def test_query_gives_nvidia_smis_text(script):
    script({"power_mw": 123456, "retired_pages": [0, 1, 0]})
    assert system.query("gpu_bus_id, power.draw", indices=[0]) == [
        {"gpu_bus_id": "00000000:01:00.0", "power.draw": "123.46 W"}
    ]
    assert system.query("power.draw", units=False)[1] == {"power.draw": "70.00"}
    assert len(system.query("retired_pages.cause", table="retired-pages")) == 4
    (page,) = system.Device(index=0).retired_pages
    assert page.had_uncorrected_error and page.address == 0x20000
    for mistake in ({"fields": "nope"}, {"fields": ""}, {"fields": "name", "table": "gpus"}):
        with pytest.raises(ValueError):
            system.query(**mistake)


def test_accessors_stay_live_and_check_their_arguments(script):
    gpu = script(
        {
            "clocks": {"sequence": [[1, 2], [3, 4]]},
            "pcie_generation": [3, 4, 5],
            "pcie_throughput": [7, 9],
        }
    )
    clock, pci = gpu.get_clock(kinds.ClockType.SM), gpu.pci_info
    assert [clock.get_current_mhz(), clock.get_current_mhz()] == [2, 4]
    assert (pci.current_link_generation, pci.link_generation, pci.max_link_generation) == (3, 4, 5)
    assert (pci.tx_throughput, pci.rx_throughput, pci.vendor_id) == (7, 9, 0x10DE)
    with pytest.raises(ValueError, match="'graphics', 'sm'"):
        gpu.get_clock(1)
    with pytest.raises(ValueError, match="0 to 15"):
        clock.get_offsets(16)
    with pytest.raises(IndexError):
        gpu.temperature.get_thermal_settings("all")[-1]
    with pytest.warns(DeprecationWarning, match="Ada"):
        assert gpu.temperature.get_threshold("slowdown") == 89


def test_fields_have_their_own_types_and_statuses(script):
    values = {
        "double": 1.5,
        "unsigned_int": 2**32 - 1,
        "unsigned_long": 2**40,
        "int": -3,
        "unsigned_long_long": 2**63 + 1,
        "long_long": -(2**40),
        "unsigned_short": 7,
    }
    fields = [
        {"id": 3, "scope": i, "type": t, "value": v} for i, (t, v) in enumerate(values.items())
    ]
    gpu = script({"fields": [*fields, {"id": 4, "error": "no_permission"}]})
    assert gpu.get_field_values([(3, i) for i in range(7)]).get_all_values() == [*values.values()]
    mixed = gpu.get_field_values([kinds.FieldId.DEV_MEMORY_TEMP, 4, 5])
    assert mixed[0].value == 38
    with pytest.raises(system.NoPermissionError):
        mixed.validate()
    with pytest.raises(system.NotSupportedError):
        _ = mixed[-1].value
    assert len(gpu.get_field_values([])) == 0
    gpu.clear_field_values([])
    gpu.clear_field_values([(3, 1)])
    assert gpu.get_field_values([(3, 1)])[0].value == 0


def test_neighbours_lie_within_the_distance_asked_for(script):
    gpu, other = script({"topology": 30}, {"topology": 30}), system.Device(index=1)
    assert system.get_topology_common_ancestor(gpu, other) == "hostbridge"
    assert gpu.get_topology_nearest_gpus("node") == [other]
    assert gpu.get_topology_nearest_gpus("single") == []


def test_nvlinks(script):
    gpu = script({"nvlinks": [1, 0], "nvlink_version": {"sequence": [5, 0]}}, {"nvlinks": None})
    assert [link.state for link in gpu.get_nvlinks()] == [True, False]
    assert gpu.get_nvlink(0).version == (3, 1)
    with pytest.raises(RuntimeError):
        _ = gpu.get_nvlink(0).version
    with pytest.raises(ValueError):
        gpu.get_nvlink(2)
    with pytest.raises(system.NotSupportedError):
        system.Device(index=1).get_nvlinks()
    with pytest.warns(DeprecationWarning, match="max_links"):
        assert system.NvlinkInfo.max_links == 18


def test_mig_devices(script):
    gpu = script({"mig_slices": [3, 0, 1], "processes": [{"pid": 9, "memory": 5, "mig": 2}]})
    large, small = gpu.mig.get_all_devices()
    assert (gpu.mig.mode, gpu.mig.device_count, large.mig.parent) == (True, 7, gpu)
    assert large.attributes.gpu_instance_slice_count == 3
    assert system.Device(uuid=small.uuid_without_prefix) == gpu.mig.get_device_by_index(2) == small
    assert [p.gpu_instance_id for p in small.compute_running_processes] == [2]
    with pytest.raises(system.NotSupportedError):
        _ = gpu.compute_running_processes[-1].gpu_instance_id
    with pytest.raises(RuntimeError):
        _ = small.pci_info


def test_setters_change_the_simulated_board(script):
    gpu = script({"fan_speeds": [40, 45]})
    gpu.is_persistence_mode_enabled = gpu.mig.mode = True
    assert gpu.is_persistence_mode_enabled is gpu.mig.pending_mode is True
    fan = gpu.get_fan(1)
    fan.speed = 80
    assert (fan.speed, fan.control_policy, gpu.get_fan().speed) == (80, "manual", 40)
    fan.set_default_speed()
    assert fan.control_policy == "temperature_controlled"
    with pytest.raises(ValueError):
        gpu.get_fan(2)
    with pytest.raises(system.NoPermissionError):
        script(fail={"nvmlDeviceSetMigMode": "no_permission"}).mig.mode = True


def test_affinity_binds_the_calling_thread(script):
    cpu = max(os.sched_getaffinity(0))
    gpu, seen = script({"cpu_affinity": [cpu]}, {"cpu_affinity": []}), []

    def bind():
        for change in (gpu.set_cpu_affinity, gpu.clear_cpu_affinity):
            change()
            seen.append(os.sched_getaffinity(0))

    thread = threading.Thread(target=bind)
    thread.start()
    thread.join()
    assert seen[0] == {cpu} and seen[1] >= os.sched_getaffinity(0)
    assert system.Device.get_all_devices_with_cpu_affinity(cpu) == [gpu]


def test_memory_follows_this_process(simulated_nvml, python, tmp_path):
    source = """
        import ctypes, os, cupola as cc
        cc.Device(1).set_current()
        gpu, cuda = cc.system.Device(index=1), ctypes.CDLL("libcuda.so.1")
        address = ctypes.c_uint64()
        cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(1 << 30))
        (process,) = gpu.compute_running_processes
        assert (process.pid, process.used_gpu_memory) == (os.getpid(), 1 << 30)
        assert gpu.memory_info.free == 15 << 30
        cuda.cuMemFree_v2(address)
        assert gpu.memory_used == 0
        print(cc.system.get_process_name(process.pid))
    """
    environment = {**os.environ, "CUPOLA_SIM_STATE": str(tmp_path / "state")}
    assert python(source, env=environment) == sys.executable + "\n"


def test_a_snapshot_survives_sick_gpus(script):
    many = [{"pid": 2**30 + i} for i in range(200)]
    script({"lost": True}, {"power_mw": None, "serial": {"error": "unknown"}, "processes": many})
    lost, gpu = system.snapshot()
    assert (lost.index, lost.name, type(lost.error)) == (0, None, system.GpuIsLostError)
    assert (gpu.error, gpu.power_usage_mw, gpu.gpu_temperature) == (None, None, 30)
    assert gpu.failures == {"serial": system.UnknownError}
    assert [(p.pid, p.name) for p in gpu.processes[-200:]] == [(p["pid"], None) for p in many]
    (chosen,) = system.snapshot(["pstate"], indices=[1], processes=False)
    assert (chosen.pstate, chosen.name, chosen.processes) == (0, None, None)
    assert "pstate=0" in repr(chosen)


def test_the_energy_meter_stops_with_its_block(script):
    gpu = script({"energy_mj": {"sequence": [1000, 1500, 4000, 9000, 0]}})
    with system.EnergyMeter(gpu) as meter:
        assert meter.joules == 0.5
    assert [meter.joules, meter.joules] == [3, 3]
    assert meter.average_watts == 3 / meter.seconds
    with pytest.raises(RuntimeError, match="reset"), meter:
        pass


@pytest.mark.parametrize(
    ("devices", "problem"),
    [
        ([{"temprature": 1}], "/devices/0/temprature: expected no such key"),
        ([{}, {"clocks": [1, "2"]}], "/devices/1/clocks/1: expected a whole number"),
        ([{"name": {"error": "sad"}}], "/devices/0/name/error: expected an error"),
        ([{}, {}, {}], "/devices: expected at most 2"),
    ],
)
def test_a_bad_scenario_names_the_place(script, devices, problem):
    with pytest.raises(ValueError, match=problem):
        script(*devices)
