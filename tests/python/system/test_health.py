import os
import re
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from cupola import system

CRITICAL = [
    ("uncorrected_ecc_errors", {"ecc_errors": [0, 1]}),
    ("row_remapping_pending", {"remapped_rows": [0, 1, 1, 0]}),
    ("row_remapping_failed", {"remapped_rows": [0, 8, 0, 1]}),
    ("page_retirement_pending", {"retired_pages": [0, 1, 1]}),
    ("repair_pending", {"repairs_pending": [0, 1]}),
    ("sram_errors", {"sram_threshold_exceeded": True}),
    ("recovery_action", {"recovery_action": 2}),
    ("recovery_action", {"recovery_action": 99}),
    ("reset_required", {"temperature": {"error": "reset_required"}}),
    ("readings_failed", {"temperature": {"error": "unknown"}}),
    ("nvlink_down", {"nvlinks": [1] * 35 + [0]}),
    ("nvlink_down", {"nvlinks": [0, 0], "fabric": [3, 0, 0, 0, 1]}),
    ("fabric", {"fabric": [2, 0, 0, 0, 0]}),
    ("fabric", {"fabric": [3, 10, 0, 0, 0]}),
    ("fabric", {"fabric": [3, 0, 0, 0, 2]}),
    ("pcie_fatal_errors", {"pcie_errors": [0, 0, 1]}),
]
WARNINGS = [
    ("few_spares", {"spare_rows": [2559, 0, 0, 0, 1]}),
    ("few_spares", {"retired_pages": [50, 10, 0]}),
    ("inforom_corrupt", {"ecc_errors": {"error": "corrupted_inforom"}}),
    ("nvlink_errors", {"nvlinks": [1], "nvlink_errors": [0, 0, 3]}),
    ("fabric", {"fabric": [3, 0, 0, 0, 3]}),
    ("pcie_errors", {"pcie_replays": 5000}),
    ("pcie_errors", {"pcie_errors": [0, 1, 0]}),
    ("pcie_width", {"pcie_width": [8, 16]}),
    ("pcie_generation", {"pcie_generation": [1, 5, 5], "utilization": [90, 0]}),
    ("thermal_slowdown", {"clock_event_reasons": 0x48}),
    ("thermal_slowdown", {"clock_event_reasons": 0x20}),
    ("power_slowdown", {"clock_event_reasons": 0x88}),
    ("power_limit", {"clock_event_reasons": 4, "power_limit_mw": 300000}),
]
HEALTHY = {
    "at its default power limit": {"clock_event_reasons": 4},
    "with no NVLink bridge": {"nvlinks": [0] * 12},
    "with a sleeping link": {"nvlinks": [1, 2]},
    "idle, with a slow link": {"pstate": 8, "pcie_generation": [1, 4, 4], "pcie_width": [8, 16]},
    "repaired": {"remapped_rows": [3, 1, 0, 0], "lifetime_ecc_errors": [9, 1]},
    "with corrected errors": {"ecc_errors": [5, 0], "pcie_errors": [5, 0, 0], "pcie_replays": 2},
    "of few features": dict.fromkeys(
        ["ecc_errors", "remapped_rows", "nvlinks", "fabric", "pcie_width", "recovery_action"]
    ),
}


def series(text, name):
    """Each sample of a family, as its labels and its value."""
    found = re.findall(rf"^{name}{{(.*)}} (.*)$", text, re.MULTILINE)
    return [(dict(re.findall(r'(\w+)="(.*?)"', labels)), float(value)) for labels, value in found]


def values(text, name):
    return [value for _, value in series(text, name)]


def xid(number, **rest):
    return {"type": "xid_critical_error", "data": number, **rest}


@pytest.mark.parametrize(
    ("verdict", "check", "readings"),
    [*(("critical", *each) for each in CRITICAL), *(("warning", *each) for each in WARNINGS)],
)
def test_each_fault_is_found_and_exported(script, verdict, check, readings):
    health = script(readings).health()
    (finding,) = health.findings
    assert (health.verdict, finding.verdict, finding.check) == (verdict, verdict, check)
    assert finding.reason and finding.action
    with system.Monitor() as monitor:
        ((labels, _),) = series(monitor.metrics(), "cupola_gpu_health_finding")
    assert labels == {"gpu": "0", "uuid": health.uuid, "check": check, "verdict": verdict}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_sound_gpu_raises_no_alarm(script, case):
    health = script(HEALTHY[case]).health()
    assert (health.verdict, health.findings) == ("healthy", [])


def test_the_worst_finding_comes_first_and_a_mig_device_has_its_gpus(script):
    gpu = script({"mig_slices": [3], "pcie_width": [4, 16], "fabric": [3, 0, 0, 0, 2]})
    health = gpu.mig.get_device_by_index(0).health()
    assert [each.check for each in health.findings] == ["fabric", "pcie_width"]
    script({"lost": True})
    assert [each.check for each in gpu.health().findings] == ["lost"]


def test_a_monitor_counts_xids_and_blames_the_gpu_only_for_its_own(script):
    script(events=[xid(13), xid(13), xid(48, device=1), xid(7777, device=1)])
    with system.Monitor() as monitor:
        innocent, sick = monitor.health()
        counts = series(monitor.metrics(), "cupola_gpu_xid_errors_total")
    assert innocent.verdict == "healthy"
    assert [each.verdict for each in sick.findings] == ["critical", "warning"]
    assert sick.findings[0].reason == f"Xid 48: {system.describe_xid(48).meaning}"
    counts = {(labels["gpu"], labels["xid"]): count for labels, count in counts}
    assert counts["0", "48"] == 0
    assert {key: n for key, n in counts.items() if n} == {
        ("0", "13"): 2,
        ("1", "48"): 1,
        ("1", "7777"): 1,
    }


def test_a_lost_gpu_keeps_its_uuid_and_its_last_xid(script):
    uuid = script(events=[xid(79)]).uuid
    with system.Monitor(indices=[0], dcgm_names=True) as monitor:
        script({"lost": True})
        text = monitor.metrics()
    assert series(text, "cupola_gpu_up") == [({"gpu": "0", "uuid": uuid}, 0)]
    assert values(text, "DCGM_FI_DEV_XID_ERRORS") == [79]
    assert all(uuid in line for line in text.splitlines() if line[0] != "#")


def test_links_mig_devices_and_activity_are_exported(script):
    gpm = [0, 90, 80, 30, 0, 50, 0, 0, 0, 0, 25]
    links = {"nvlinks": [1, 0], "nvlink_kib": [2**33, 3], "pcie_throughput": [5, 7], "gpm": gpm}
    process = {"pid": 2**30, "memory": 1 << 20, "mig": 2}
    script(links, {"mig_slices": [3, 0, 1], "processes": [process], "gpm": gpm})
    assert "sm_active" not in system.Monitor().metrics()
    text = system.Monitor(gpm=True).metrics()
    assert values(text, "cupola_gpu_nvlink_up") == [1, 0]
    assert values(text, "cupola_gpu_nvlink_tx_bytes_total") == [2**43]
    assert values(text, "cupola_gpu_nvlink_rx_bytes_total") == [3072]
    assert values(text, "cupola_gpu_pcie_rx_throughput_bytes_per_second") == [7000, 0]
    for name, value in {"sm": 0.8, "tensor": 0.5, "dram": 0.25}.items():
        assert values(text, f"cupola_gpu_{name}_active_ratio") == [value] * 3
    used = series(text, "cupola_gpu_mig_memory_used_bytes")
    assert [(each["profile"], each["gpu_instance_id"], n) for each, n in used] == [
        ("3g.6gb", "0", 0),
        ("1g.2gb", "2", 1 << 20),
    ]
    assert all('uuid="GPU-' in line for line in text.splitlines() if line[0] != "#")


def test_dcgm_names_have_dcgms_units_and_labels(script, monkeypatch):
    monkeypatch.setenv("NODE_NAME", "node7")
    busy = {"utilization": [97, 40], "power_mw": 123456, "energy_mj": 1500, "vgpu_licences": [1]}
    busy |= {"remapped_rows": [1, 2, 0, 1], "gpm": [0, 90, 0, 0, 0, 50, *[0] * 14, 2, 3]}
    busy |= {"nvlinks": [1], "nvlink_kib": {"sequence": [[0, 0], [2**40, 0]]}}
    gpu = script(busy, {"mig_slices": [3, 1]})
    monitor = system.Monitor(dcgm_names=True, max_age=0)
    text = monitor.metrics()
    first = dict(re.findall(r'^DCGM_FI_(\w+){gpu="0".*} (.*)', text, re.MULTILINE))
    # Other tests' processes take and free memory meanwhile.
    assert int(first.pop("DEV_FB_USED")) + int(first.pop("DEV_FB_FREE")) in (16383, 16384)
    assert {name: float(value) for name, value in first.items()} == {
        "DEV_SM_CLOCK": 345,
        "DEV_MEM_CLOCK": 2619,
        "DEV_MEMORY_TEMP": 38,
        "DEV_GPU_TEMP": 30,
        "DEV_POWER_USAGE": 123.456,
        "DEV_TOTAL_ENERGY_CONSUMPTION": 1500,
        "DEV_PCIE_REPLAY_COUNTER": 0,
        "DEV_GPU_UTIL": 97,
        "DEV_MEM_COPY_UTIL": 40,
        "DEV_ENC_UTIL": 0,
        "DEV_DEC_UTIL": 0,
        "DEV_XID_ERRORS": 0,
        "DEV_FB_RESERVED": 0,
        "DEV_NVLINK_BANDWIDTH_TOTAL": 0,
        "DEV_VGPU_LICENSE_STATUS": 1,
        "DEV_UNCORRECTABLE_REMAPPED_ROWS": 2,
        "DEV_CORRECTABLE_REMAPPED_ROWS": 1,
        "DEV_ROW_REMAP_FAILURE": 1,
        "PROF_GR_ENGINE_ACTIVE": 0.9,
        "PROF_PIPE_TENSOR_ACTIVE": 0.5,
        "PROF_DRAM_ACTIVE": 0,
        "PROF_PCIE_TX_BYTES": 2 << 20,
        "PROF_PCIE_RX_BYTES": 3 << 20,
    }
    (whole, _), *slices = series(text, "DCGM_FI_DEV_FB_FREE")
    assert whole == {
        "gpu": "0",
        "UUID": gpu.uuid,
        "pci_bus_id": gpu.pci_bus_id,
        "device": "nvidia0",
        "modelName": gpu.name,
        "Hostname": "node7",
        "hostname": "node7",
        "DCGM_FI_DRIVER_VERSION": gpu.driver_version,
    }
    assert [(each["GPU_I_PROFILE"], each["GPU_I_ID"], free) for each, free in slices] == [
        ("3g.6gb", "0", 6144),
        ("1g.2gb", "1", 2048),
    ]
    assert values(monitor.metrics(), "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL")[0] > 0


def test_many_scrapers_share_one_reading(script):
    script({"temperature": {"sequence": [40, 41]}})
    with system.MetricsServer(system.Monitor(indices=[0], max_age=600), "0") as server:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def scrape(_):
            with opener.open(server.url) as response:
                return values(response.read().decode(), "cupola_gpu_temperature_celsius")

        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(scrape, range(64))) == [[40]] * 64


def test_closing_frees_the_port_and_the_event_sets(script, simulated_nvml):
    before = simulated_nvml.cupolaSimLiveEventSets()
    with system.Monitor() as monitor, system.MetricsServer(monitor, "localhost:0") as server:
        host, port = re.fullmatch(r"http://\[?(.*?)]?:(\d+)/metrics", server.url).groups()
        with pytest.raises(RuntimeError, match=f"cannot listen on port {port}"):
            system.MetricsServer(monitor, f"localhost:{port}")
    assert simulated_nvml.cupolaSimLiveEventSets() == before
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))
    with pytest.raises(RuntimeError, match="closed"):
        monitor.metrics()


def test_mistakes_are_refused(script):
    for address in ("70000", "127.0.0.1:http", "127.0.0.1:", "::1", "http://localhost:0"):
        with pytest.raises(ValueError, match="not an address"):
            system.MetricsServer(system.Monitor(), address)
    for options in ({"timeout": 0}, {"max_age": -1}, {"timeout": float("nan")}):
        with pytest.raises(ValueError):
            system.Monitor(**options)
    with pytest.raises(system.InvalidArgumentError, match="no GPU 9"):
        system.Monitor(indices=[9])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_the_parents_server_alone(script):
    monitor = system.Monitor()
    with system.MetricsServer(monitor, "0") as server:
        if (child := os.fork()) == 0:
            try:
                server.close()
                monitor.metrics()
            except RuntimeError:
                monitor.close()
                os._exit(0)
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.url) as page:
            assert b"cupola_gpu_up" in page.read()
