"""Every read-only query agrees with pynvml, or fails alike. For hardware and the simulator both."""

import ctypes
import os
import re
from operator import attrgetter
from pathlib import Path

import pytest

from cupola import system
from cupola.system import typing as kinds

nv = pytest.importorskip("pynvml")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

WORDS = (os.sysconf("SC_NPROCESSORS_CONF") + 63) // 64
CLOCKS = list(enumerate(kinds.ClockType))
LEVELS = list(kinds.GpuTopologyLevel)
REASONS = list(kinds.ClocksEventReasons)[1:]
EVENTS = [*list(kinds.EventType)[1:6], None, None, *list(kinds.EventType)[6:]]


def ask(name, *args, then=lambda answer: answer):
    return lambda h: then(getattr(nv, f"nvmlDeviceGet{name}")(h, *args))


def raw(name, request):
    """For the functions whose wrappers in pynvml return a status, or change between releases."""

    def call(handle):
        filled = request()
        function = nv._nvmlGetFunctionPointer(f"nvmlDeviceGet{name}")
        nv._nvmlCheckReturn(function(handle, ctypes.byref(filled)))
        return list(filled)[1:]

    return call


def words(count):
    """A version 1 struct of this many 32-bit members."""
    return lambda: (ctypes.c_int * count)(4 * count | 1 << 24)


def field(number):
    def read(handle):
        (found,) = nv.nvmlDeviceGetFieldValues(handle, [number])
        nv._nvmlCheckReturn(found.nvmlReturn)
        return found.value.uiVal

    return read


def bits(mask):
    return [i for i in range(mask.bit_length()) if mask >> i & 1]


def members(array):
    return bits(sum(word << 64 * i for i, word in enumerate(array)))


def item(index):
    return lambda answer: answer[index]


def pci(name):
    return ask("PciInfo", then=attrgetter(name))


def memory(name):
    return ask("MemoryInfo", nv.nvmlMemory_v2, then=attrgetter(name))


def offsets(handle, clock):
    request = (ctypes.c_int * 6)(24 | 1 << 24, clock, 0)
    return tuple(raw("ClockOffsets", lambda: request)(handle)[2:])


def dynamic_pstates(handle):
    info = nv.c_nvmlGpuDynamicPstatesInfo_t()
    nv.nvmlDeviceGetDynamicPstatesInfo(handle, ctypes.byref(info))
    return [(bool(u.bIsPresent), u.incThreshold, u.decThreshold) for u in info.utilization]


def count_neighbours(handle):
    """pynvml's own wrapper fails where there are none."""
    count = ctypes.c_uint()
    function = nv._nvmlGetFunctionPointer("nvmlDeviceGetTopologyNearestGpus")
    nv._nvmlCheckReturn(function(handle, nv.NVML_TOPOLOGY_SYSTEM, ctypes.byref(count), None))
    return count.value


def bbx_flush(handle):
    time, duration = ctypes.c_ulonglong(), ctypes.c_ulong()
    function = nv._nvmlGetFunctionPointer("nvmlDeviceGetLastBBXFlushTime")
    nv._nvmlCheckReturn(function(handle, ctypes.byref(time), ctypes.byref(duration)))
    return time.value, duration.value


# A Python expression in the device `d`, and the same through pynvml.
STEADY = {
    "d.index": ask("Index"),
    "d.is_channel_repair_pending": lambda h: bool(raw("RepairStatus", words(3))(h)[0]),
    "d.is_tpc_repair_pending": lambda h: bool(raw("RepairStatus", words(3))(h)[1]),
    "d.pcie_correctable_errors": field(173),
    "d.pcie_non_fatal_errors": field(179),
    "d.pcie_fatal_errors": field(180),
    "d.uuid": ask("UUID"),
    "d.name": ask("Name"),
    "d.brand == 'NVIDIA'": ask("Brand", then=lambda brand: brand == nv.NVML_BRAND_NVIDIA),
    "d.serial": ask("Serial"),
    "d.arch": ask("Architecture"),
    "d.board_part_number": ask("BoardPartNumber"),
    "d.vbios_version": ask("VbiosVersion"),
    "d.inforom_image_version": ask("InforomImageVersion"),
    "d.inforom_checksum": ask("InforomConfigurationChecksum"),
    "d.inforom.bbx_flush_time": bbx_flush,
    "d.inforom.validate()": nv.nvmlDeviceValidateInforom,
    "d.module_id": ask("ModuleId"),
    "d.minor_number": ask("MinorNumber"),
    "d.numa_node_id": ask("NumaNodeId"),
    "d.cuda_compute_capability": ask("CudaComputeCapability"),
    "d.compute_capability": ask("CudaComputeCapability", then=lambda v: f"{v[0]}.{v[1]}"),
    "d.compute_mode == 'Default'": ask("ComputeMode", then=lambda mode: mode == 0),
    "[[None, 'hmm', 'ats'].index(d.addressing_mode)]": raw("AddressingMode", words(2)),
    "d.is_persistence_mode_enabled": ask("PersistenceMode"),
    "d.is_c2c_enabled": ask("C2cModeInfoV1", then=attrgetter("isC2cEnabled")),
    "d.is_display_connected": ask("DisplayMode"),
    "d.is_display_active": ask("DisplayActive"),
    "[d.is_mig_enabled, d.is_mig_pending]": ask("MigMode"),
    "d.mig.device_count": ask("MaxMigDeviceCount"),
    "d.mig.is_mig_device": lambda h: bool(nv.nvmlDeviceIsMigDeviceHandle(h)),
    "d.attributes.multiprocessor_count": ask("Attributes", then=attrgetter("multiprocessorCount")),
    "[d.is_ecc_enabled, d.is_ecc_pending]": ask("EccMode"),
    "d.corrected_ecc_errors": ask("TotalEccErrors", 0, 0),
    "d.uncorrected_ecc_errors": ask("TotalEccErrors", 1, 0),
    "d.lifetime_corrected_ecc_errors": ask("TotalEccErrors", 0, 1),
    "d.lifetime_uncorrected_ecc_errors": ask("TotalEccErrors", 1, 1),
    "[d.repair_status.channel_repair_pending, d.repair_status.tpc_repair_pending]": raw(
        "RepairStatus", words(3)
    ),
    "d.memory_total": memory("total"),
    "d.memory_reserved": memory("reserved"),
    "d.bar1_memory_info.total": ask("BAR1MemoryInfo", then=attrgetter("bar1Total")),
    "d.max_graphics_clock_mhz": ask("MaxClockInfo", 0),
    "d.max_sm_clock_mhz": ask("MaxClockInfo", 1),
    "d.max_memory_clock_mhz": ask("MaxClockInfo", 2),
    "d.is_auto_boosted_clocks_enabled": ask("AutoBoostedClocksEnabled", then=tuple),
    "d.supported_pstates": ask("SupportedPerformanceStates"),
    "d.supported_clock_event_reasons": ask(
        "SupportedClocksEventReasons", then=lambda mask: [REASONS[i] for i in bits(mask)]
    ),
    "d.get_supported_event_types()": ask(
        "SupportedEventTypes", then=lambda mask: [EVENTS[i] for i in bits(mask)]
    ),
    "list(map(THRESHOLDS, d.dynamic_pstates_info))": dynamic_pstates,
    "d.num_fans": ask("NumFans"),
    "[d.get_fan(i).min_max_speed[1] > 0 for i in range(d.num_fans)]": ask(
        "NumFans", then=lambda n: [True] * n
    ),
    "len(d.cooler.target)": lambda h: len(bits(raw("CoolerInfo", words(4))(h)[2])),
    "d.temperature.get_thermal_settings(0)[0].default_max_temp": ask(
        "ThermalSettings", 0, then=lambda sensors: sensors[0].defaultMaxTemp
    ),
    "d.power_limit_mw": ask("PowerManagementLimit"),
    "d.enforced_power_limit_mw": ask("EnforcedPowerLimit"),
    "d.default_power_limit_mw": ask("PowerManagementDefaultLimit"),
    "[d.min_power_limit_mw, d.max_power_limit_mw]": ask("PowerManagementLimitConstraints"),
    "d.pci_bus_id": pci("busId"),
    "d.pci_domain": pci("domain"),
    "d.pci_bus": pci("bus"),
    "d.pci_device": pci("device"),
    "d.pci_id": pci("pciDeviceId"),
    "d.pci_info.device_id << 16 | d.pci_info.vendor_id": pci("pciDeviceId"),
    "d.pci_subsystem_id": pci("pciSubSystemId"),
    "[d.pci_info.base_class, d.pci_info.sub_class]": lambda h: raw("PciInfoExt", words(16))(h)[5:7],
    "d.max_pcie_generation": ask("MaxPcieLinkGeneration"),
    "d.gpu_max_pcie_generation": ask("GpuMaxPcieLinkGeneration"),
    "d.max_pcie_width": ask("MaxPcieLinkWidth"),
    "d.nvlink_count": field(nv.NVML_FI_DEV_NVLINK_LINK_COUNT),
    "[link.state for link in d.get_nvlinks()]": lambda h: [
        nv.nvmlDeviceGetNvLinkState(h, i) for i in range(field(nv.NVML_FI_DEV_NVLINK_LINK_COUNT)(h))
    ],
    "[link.version for link in d.get_nvlinks()]": lambda h: [
        [None, (1, 0), (2, 0), (2, 2), (3, 0), (3, 1), (4, 0), (5, 0)][
            nv.nvmlDeviceGetNvLinkVersion(h, i)
        ]
        for i in range(field(nv.NVML_FI_DEV_NVLINK_LINK_COUNT)(h))
    ],
    "d.get_cpu_affinity('socket')": ask("CpuAffinityWithinScope", WORDS, 1, then=members),
    "d.get_memory_affinity()": ask("MemoryAffinity", WORDS, 0, then=members),
    "len(d.get_topology_nearest_gpus('system'))": count_neighbours,
    "len(d.get_all_devices_with_cpu_affinity(0))": lambda h: len(nv.nvmlSystemGetTopologyGpuSet(0)),
    "10 * LEVELS.index(system.get_topology_common_ancestor(d, d))": lambda h: (
        nv.nvmlDeviceGetTopologyCommonAncestor(h, h)
    ),
    "list(kinds.GpuP2PStatus).index(system.get_p2p_status(d, d, 'read'))": lambda h: (
        nv.nvmlDeviceGetP2PStatus(h, h, 0)
    ),
    "system.get_num_devices()": lambda h: nv.nvmlDeviceGetCount(),
    "system.get_kernel_mode_driver_version()": lambda h: tuple(
        map(int, nv.nvmlSystemGetDriverVersion().split("."))
    ),
    "system.get_nvml_version()": lambda h: tuple(
        map(int, nv.nvmlSystemGetNVMLVersion().split("."))
    ),
    "system.get_user_mode_driver_version()": lambda h: divmod(
        nv.nvmlSystemGetCudaDriverVersion() // 10, 100
    ),
    "system.get_driver_branch()": lambda h: nv.nvmlSystemGetDriverBranch().branch,
    "system.get_process_name(os.getpid())": lambda h: nv.nvmlSystemGetProcessName(os.getpid()),
}
for number, part in enumerate(kinds.InforomObject):
    STEADY[f"d.inforom.get_version('{part}')"] = ask("InforomVersion", number)
for number, threshold in enumerate(kinds.TemperatureThresholds):
    STEADY[f"d.temperature.get_threshold('{threshold}')"] = ask("TemperatureThreshold", number)
for number, clock in CLOCKS:
    ours = f"d.get_clock('{clock}')"
    STEADY[f"{ours}.get_max_mhz()"] = ask("MaxClockInfo", number)
    STEADY[f"{ours}.get_max_customer_boost_mhz()"] = ask("MaxCustomerBoostClock", number)
    STEADY[f"{ours}.get_min_max_clock_of_pstate_mhz(0)"] = ask("MinMaxClockOfPState", number, 0)
    STEADY[f"OFFSETS({ours}.get_offsets(0))"] = lambda h, number=number: offsets(h, number)

# These move, so ours must lie between two of pynvml's, within the slack given.
MOVING = {
    "d.memory_used": (memory("used"), 0),
    "d.memory_free": (memory("free"), 0),
    "d.bar1_memory_info.used": (ask("BAR1MemoryInfo", then=attrgetter("bar1Used")), 0),
    "len(d.compute_running_processes)": (ask("ComputeRunningProcesses", then=len), 0),
    "sum(p.used_gpu_memory or 0 for p in d.compute_running_processes)": (
        ask("ComputeRunningProcesses", then=lambda all: sum(p.usedGpuMemory or 0 for p in all)),
        0,
    ),
    "d.gpu_utilization": (ask("UtilizationRates", then=attrgetter("gpu")), 0),
    "d.memory_utilization": (ask("UtilizationRates", then=attrgetter("memory")), 0),
    "d.encoder_utilization": (ask("EncoderUtilization", then=item(0)), 0),
    "d.decoder_utilization": (ask("DecoderUtilization", then=item(0)), 0),
    "d.pstate": (ask("PerformanceState"), 0),
    "d.graphics_clock_mhz": (ask("ClockInfo", 0), 0),
    "d.sm_clock_mhz": (ask("ClockInfo", 1), 0),
    "d.memory_clock_mhz": (ask("ClockInfo", 2), 0),
    "d.video_clock_mhz": (ask("ClockInfo", 3), 0),
    **{f"d.get_clock('{c}').get_current_mhz()": (ask("Clock", n, 0), 0) for n, c in CLOCKS},
    "d.clock_event_mask": (ask("CurrentClocksEventReasons"), 0),
    "d.gpu_temperature": (ask("TemperatureV", 0), 1),
    "d.memory_temperature": (field(nv.NVML_FI_DEV_MEMORY_TEMP), 1),
    "d.temperature_margin": (ask("MarginTemperature"), 1),
    "d.fan_speed": (ask("FanSpeed"), 1),
    "d.power_usage_mw": (ask("PowerUsage"), 1000),
    "d.energy_mj": (ask("TotalEnergyConsumption"), 0),
    "d.pcie_generation": (ask("CurrPcieLinkGeneration"), 0),
    "d.pcie_width": (ask("CurrPcieLinkWidth"), 0),
    "d.pcie_replays": (ask("PcieReplayCounter"), 0),
    "d.pcie_tx_throughput": (ask("PcieThroughput", 0), 2000),
    "d.pcie_rx_throughput": (ask("PcieThroughput", 1), 2000),
}
THRESHOLDS = attrgetter("is_present", "inc_threshold", "dec_threshold")
OFFSETS = attrgetter("clock_offset_mhz", "min_offset_mhz", "max_offset_mhz")


@pytest.fixture
def handle():
    nv.nvmlInit()
    yield nv.nvmlDeviceGetHandleByIndex(0)
    nv.nvmlShutdown()


def our_answer(expression):
    try:
        return eval(expression, {**globals(), "d": system.Device(index=0)})
    except system.NvmlError as error:
        return f"status {error.code}"


def their_answer(query, handle):
    try:
        answer = query(handle)
    except nv.NVMLError as error:
        return f"status {error.value}"
    return answer.decode() if isinstance(answer, bytes) else answer


@pytest.mark.parametrize("expression", STEADY)
def test_a_steady_reading_is_the_same(expression, handle, record_property):
    ours = our_answer(expression)
    record_property("answer", repr(ours))
    assert ours == their_answer(STEADY[expression], handle)


@pytest.mark.parametrize("expression", MOVING)
def test_a_moving_reading_lies_between_two_of_pynvmls(expression, handle, record_property):
    query, slack = MOVING[expression]
    for _ in range(20):
        before, ours, after = (
            their_answer(query, handle),
            our_answer(expression),
            their_answer(query, handle),
        )
        if isinstance(ours, str) or isinstance(before, str):
            agrees = ours == before
        else:
            agrees = min(before, after) - slack <= ours <= max(before, after) + slack
        if agrees:
            break
    record_property("answer", repr(ours))
    assert agrees, (before, ours, after)


def test_every_scalar_query_is_compared():
    compared = " ".join([*STEADY, *MOVING, ""]).replace(",", " ").replace("]", " ")
    scalars = {name for name in vars(system.DeviceSnapshot) if name[0] != "_"}
    missing = {name for name in scalars if f"d.{name} " not in compared}
    # nvidia-smi judges the rows that are its fields, in tests/cli/test_system.py.
    table = (Path(__file__).parents[3] / "include/cupola/system/queries.def").read_text()
    missing -= set(re.findall(r'^X\((\w+), [^"]*"[^"]', table, re.MULTILINE))
    assert missing == {"processes", "error", "failures", "is_vgpu_licensed"}


def test_numbers_follow_nvml():
    for kind in system.NvmlError.__subclasses__():
        if theirs := getattr(nv, "NVMLError_" + kind.__name__.removesuffix("Error"), None):
            assert theirs().value == kind.code
    assert kinds.FieldId.DEV_NVLINK_LINK_COUNT == nv.NVML_FI_DEV_NVLINK_LINK_COUNT
