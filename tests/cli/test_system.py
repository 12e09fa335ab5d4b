import contextlib
import csv
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import CUPOLA, cupola

pytestmark = pytest.mark.usefixtures("device")

MIB = 1 << 20
NASTY = b'a "b", c\n\x1b[31m\\ \xff\xc2\x9b \xc3\xa9'
NASTY_AS_TEXT = 'a "b", c\\x0a\\x1b[31m\\ \\xff\\xc2\\x9b \xe9'
JOB = """
import sys, cupola as cc
device = cc.Device(0)
buffer = device.allocate(64 << 20, stream=device.create_stream())
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def job(name=sys.executable):
    environment = {**os.environ, "PYTHONHOME": sys.base_prefix, "PYTHONPATH": ":".join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [name, "-c", JOB], executable=sys.executable, env=environment, **pipes
    ) as process:
        assert process.stdout.readline() == b"\n"
        yield process


def query(fields, *args, of="gpu", form="csv,noheader", status=0):
    return cupola(
        "query", f"--query-{of}={fields}", f"--format={form}", *args, status=status
    ).stdout


def cells(text):
    return list(csv.reader(text.splitlines(), skipinitialspace=True))


def devices(status=0):
    return json.loads(cupola("devices", "--json", status=status).stdout)["devices"]


def check_metrics(text):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, from Debian's prometheus package")
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert checked.returncode == 0, checked.stderr


def test_query_writes_what_nvidia_smi_would(scenario):
    scenario({"power_mw": 123456, "utilization": [97, 40], "clock_event_reasons": 4})
    fields = "gpu_name,memory.total,utilization.gpu,power.draw,clocks.sm,fan.speed,pstate,pci.bus"
    assert query(fields, "-i", "0", form="csv").splitlines() == [
        "name, memory.total [MiB], utilization.gpu [%], power.draw [W], clocks.current.sm [MHz], "
        "fan.speed [%], pstate, pci.bus",
        "Cupola Simulated GPU, 16384 MiB, 97 %, 123.46 W, 345 MHz, [N/A], P0, 0x01",
    ]
    fields = "power.draw,power_usage_mw,clocks_throttle_reasons.sw_power_cap"
    assert (
        query(fields, form="csv,noheader,nounits")
        == "123.46, 123456, Active\n70.00, 70000, Not Active\n"
    )


def test_memory_is_rounded_up_as_by_nvidia_smi(scenario):
    scenario({"memory_reserved": 644939776})
    assert query("memory.reserved", "-i", 0) == "616 MiB\n"


def test_query_selects_and_loops(scenario):
    scenario({}, {"temperature": {"sequence": [40, 41, 42]}})
    for chosen in ("1", "0000:02:00.0", "C0907A00510040008000000000000001"):
        looped = query("temperature.gpu", "-i", chosen, "-l", 0.001, "--count", 3, form="csv")
        assert looped == "temperature.gpu\n40\n41\n42\n"
    assert "there is no GPU 2" in cupola("devices", "-i", 2, status=1).stderr
    assert "'nope' is not a field" in cupola("query", "--query-gpu=name,nope", status=2).stderr


def field_names(table):
    listing = cupola("query", "--fields").stdout.split(f"--query-{table}:\n")[1].split("\n\n")[0]
    return [name for line in listing.splitlines() for name in line.split("  ")[1].split(" or ")]


@pytest.mark.hardware("nvidia-smi is the judge")
@pytest.mark.parametrize("form", ["csv", "csv,noheader,nounits"])
@pytest.mark.parametrize("of", ["gpu", "compute-apps", "remapped-rows", "retired-pages"])
def test_query_agrees_with_nvidia_smi(form, of):
    listing = subprocess.check_output(["nvidia-smi", f"--help-query-{of}"], text=True)
    headings = re.findall(r'^"[\w.]+"(?: or "[\w.]+")*$', listing, re.MULTILINE)
    names = re.findall(r'"([\w.]+)"', " ".join(headings))
    assert set(names) <= set(field_names(of))
    command = ["nvidia-smi", f"--query-{of}={','.join(names)}", f"--format={form}", "-i", "0"]
    differences = None
    with job():
        for _ in range(10):  # A moving reading need agree only once.
            ours = cells(query(",".join(names), "-i", "0", of=of, form=form))
            theirs = cells(subprocess.check_output(command, text=True))
            assert len(ours) == len(theirs) > 0
            found = {}
            for our_row, their_row in zip(ours, theirs, strict=True):
                for name, *pair in zip(names, our_row, their_row, strict=True):
                    if name == "timestamp" or "power.draw" in name:
                        pair = [re.sub(r"\d", "0", re.sub(r"^\d+", "0", cell)) for cell in pair]
                    if pair[0] != pair[1]:
                        found[name] = pair
            differences = {
                k: v for k, v in found.items() if differences is None or k in differences
            }
            if not differences:
                break
    assert differences == {}


def test_every_field_is_written_as_nvidia_smi_wrote_it_for_an_h100(scenario):
    """Each row is a name, its heading and its value, if that is the same on every idle H100."""
    scenario({"persistence_mode": True, "display_connected": True})
    recorded = cells(Path(__file__).with_name("nvidia_smi_580.csv").read_text())
    names = [name for name, *_ in recorded]
    assert sorted(names) == sorted(field_names("gpu"))
    headings, values = cells(query(",".join(names), "-i", 0, form="csv"))
    assert len(set(headings)) == 214
    for row, ours in zip(recorded, zip(names, headings, values, strict=True), strict=True):
        assert list(ours[: len(row)]) == row


def test_each_field_shows_its_own_reading(scenario):
    scenario(
        {
            "ecc_errors": [11, 12],
            "sram_errors": [1, 4],
            "lifetime_ecc_errors": [100, 200],
            "lifetime_sram_errors": [30, 50],
            "remapped_rows": [1, 2, 0, 1],
            "inactive_remapped_rows": [3, 4],
            "spare_rows": [9, 8, 7, 6, 5],
            "retired_pages": [2, 1, 1],
            "slowdown_ns": [1000, 2000, 3000, 4000, 5_000_000_000],
            "application_clocks": [1500, 0, 1200],
            "recovery_action": 4,
            "encoder_stats": [1, 60, 900],
            "operation_mode": [0, 2],
            "fabric": [3, 0, 7, 0b01_0001_10_01_10_01, 3],
            "platform": [5, 6, 1, 1],
            "hostname": "node7",
            "fields": [{"id": 186, "scope": 1, "value": 900500}, {"id": 275, "value": 300}],
        }
    )
    expected = {
        "ecc.errors.corrected.volatile.dram": "10",
        "ecc.errors.uncorrected.volatile.device_memory": "8",
        "ecc.errors.corrected.aggregate.sram": "30",
        "ecc.errors.uncorrected.aggregate.dram": "150",
        "ecc.errors.uncorrected.volatile.sram.parity": "4",
        "ecc.errors.uncorrected.aggregate.sram.sm": "50",
        "remapped_rows.sbe": "1",
        "remapped_rows.dbe": "2",
        "remapped_rows.pending": "No",
        "remapped_rows.failure": "Yes",
        "remapped_rows.uncorrectable_inactive": "4",
        "remapped_rows.histogram.low": "6",
        "retired_pages.sbe": "2",
        "retired_pages.pending": "Yes",
        "clocks_event_reasons_counters.sync_boost": "2 us",
        "clocks_event_reasons_counters.sw_thermal_slowdown": "3 us",
        "clocks_event_reasons_counters.hw_power_brake_slowdown": "5000000 us",
        "clocks.applications.mem": "1200 MHz",
        "clocks.default_applications.gr": "1980 MHz",
        "gpu_recovery_action": "Drain and Reset",
        "encoder.stats.averageFps": "60",
        "gom.pending": "Low Double Precision",
        "fabric.state": "Completed",
        "fabric.status": "Success",
        "fabric.cliqueId": "7",
        "fabric.health.summary": "Limited Capacity",
        "fabric.health.bandwidth": "Degraded",
        "fabric.health.route_recovery_in_progress": "False",
        "fabric.health.route_unhealthy": "True",
        "fabric.health.incorrect_configuration": "None",
        "fabric.health.partition_assigned": "True",
        "platform.tray_index": "6",
        "platform.peer_type": "Switch Connected",
        "hostname": "node7",
        "module.power.draw.instant": "900.50 W",
        "power_smoothing.primary_power_floor": "300.00 W",
    }
    (values,) = cells(query(",".join(expected), "-i", 0))
    assert dict(zip(expected, values, strict=True)) == expected
    remapped = query("gpu_bus_id,remapped_rows.dbe", "-i", 0, of="remapped-rows", form="csv")
    assert remapped == "gpu_bus_id, remapped_rows.uncorrectable\n00000000:01:00.0, 2\n"
    assert cells(query("retired_pages.address,retired_pages.cause", of="retired-pages")) == [
        ["0x0000000000010000", "Single Bit ECC"],
        ["0x0000000000010001", "Single Bit ECC"],
        ["0x0000000000020000", "Double Bit ECC"],
        ["[N/A]", "Single Bit ECC"],
        ["[N/A]", "Double Bit ECC"],
    ]


@pytest.mark.parametrize(
    "loop", [["-l"], ["-l", "1"], ["-lms", "5"], ["--loop-ms=5"]], ids=" ".join
)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_loop_ends_well_on_a_signal(scenario, loop, ending):
    command = [CUPOLA, "query", *loop, "--query-gpu=index", "--format=csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as looping:
        assert [looping.stdout.readline() for _ in range(3)] == [b"index\n", b"0\n", b"1\n"]
        looping.send_signal(ending)
    assert looping.returncode == 0


def test_query_logs_to_a_file_that_a_mistake_leaves_alone(scenario, tmp_path):
    log = tmp_path / "log.csv"
    assert query("index", "-f", log, "-i", 1, "-lms", 1, "--count", 2, form="csv") == ""
    query("nope", "-f", log, status=2)
    query("index", "-f", log, "-i", 9, status=6)
    assert log.read_text() == "index\n1\n1\n"


@pytest.mark.parametrize(
    ("words", "script", "status"),
    [
        (["--format=xml"], {}, 2),
        (["-l", "0"], {}, 2),
        (["--query-compute-apps=pid"], {}, 2),
        (["-i", "0000000000002"], {}, 0),
        (["-i", "9"], {}, 6),
        (["-i", "GPU-1234"], {}, 6),
        (["-f", "/nonexistent/log"], {}, 255),
        (["--bogus"], {}, 255),
        (["-i", "0"], {"devices": [{"lost": {"error": "no_permission"}}]}, 4),
        ([], {"devices": [{"lost": {"error": "insufficient_power"}}]}, 8),
        ([], {"fail": {"nvmlInit_v2": "driver_not_loaded"}}, 9),
        ([], {"fail": {"nvmlInit_v2": "lib_rm_version_mismatch"}}, 18),
    ],
)
def test_query_exits_as_nvidia_smi_does(scenario, words, script, status):
    scenario(**script)
    result = cupola("query", "--query-gpu=name", *words, status=status)
    assert (result.stderr == "") == (status == 0)


def test_a_gpu_that_may_not_be_opened_hides_no_other(scenario):
    scenario({"lost": {"error": "no_permission"}})
    assert query("index,memory.free") == "1, 16384 MiB\n"
    assert [gpu["error"] is None for gpu in devices()] == [False, True]
    assert re.findall(r"_up{.*} (\d)", cupola("metrics").stdout) == ["0", "1"]


def test_graphics_and_mps_processes_are_listed(scenario):
    kinds = [(1, "compute"), (1, "graphics"), (2, "graphics"), (3, "mps")]
    scenario({"processes": [{"pid": 2**30 + pid, "type": kind} for pid, kind in kinds]})
    listed = {each["pid"] - 2**30: each["type"] for each in devices()[0]["processes"]}
    assert listed == {1: "C+G", 2: "G", 3: "M+C"}
    assert query("pid", of="compute-apps").split() == [str(2**30 + 1), str(2**30 + 3)]


def test_another_processs_job_shows_until_it_is_killed(scenario, tmp_path):
    with job() as process:
        assert query("pid,used_memory", of="compute-apps") == f"{process.pid}, 64 MiB\n"
        assert [gpu["memory_used"] for gpu in devices()] == [64 * MIB, 0]
        assert re.search(rf"0 +{process.pid} +C +64 MiB  \S*python", cupola("devices").stdout)
        process.kill()
    assert "No processes" in cupola("devices").stdout
    assert list((tmp_path / "state").iterdir()) == []


def test_an_exited_or_foreign_pid_keeps_its_row_but_gets_no_name(scenario):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        scenario({"processes": [{"pid": bystander.pid, "memory": MIB}, {"pid": 2**30}]})
        rows = cells(query("pid,name,used_memory", of="compute-apps"))
    assert rows == [[str(bystander.pid), "[N/A]", "1 MiB"], [str(2**30), "[N/A]", "[N/A]"]]


def test_hostile_names_stay_text(scenario):
    scenario({"name": 'x,"y"\n\x1b]0;z\x07'})
    with job(NASTY):
        assert cells(query("name,gpu_name", of="compute-apps")) == [
            [NASTY_AS_TEXT, 'x,"y"\\x0a\\x1b]0;z\\x07']
        ]
        assert devices()[0]["processes"][0]["name"] == NASTY.decode(errors="replace")
        table, metrics = cupola("devices").stdout, cupola("metrics").stdout
    assert NASTY_AS_TEXT in table and "\x1b" not in table
    assert f"process={json.dumps(NASTY_AS_TEXT, ensure_ascii=False)}" in metrics
    check_metrics(metrics)


def test_a_lost_gpu_and_unsupported_fields_spoil_nothing_else(scenario):
    scenario({"lost": True}, {"power_mw": None, "serial": {"error": "no_permission"}})
    assert cells(query("index,power.draw,serial,temperature.gpu", status=15)) == [
        ["0", *["[GPU is lost]"] * 3],
        ["1", "[N/A]", "[Insufficient Permissions]", "30"],
    ]
    lost, healthy = devices(status=15)
    assert "GPU_IS_LOST" in lost["error"] and lost["memory_used"] is None
    assert (healthy["error"], healthy["power_usage_mw"], healthy["pstate"]) == (None, None, 0)
    table = cupola("devices", status=15).stdout
    assert re.search(r"0  ERROR: .*GPU_IS_LOST.*\n +1  Cupola .* \[N/A\] / 700 W", table)
    metrics = cupola("metrics", status=15).stdout
    assert re.findall(r'.*gpu="0".*', metrics) == [
        'cupola_gpu_up{gpu="0",uuid=""} 0',
        'cupola_gpu_health{gpu="0",uuid=""} 3',
        'cupola_gpu_health_finding{gpu="0",uuid="",check="lost",verdict="critical"} 1',
    ]
    assert "power_usage" not in metrics
    check_metrics(metrics)


def test_metrics_are_in_base_units_and_replace_the_file_whole(scenario, tmp_path):
    twice = [{"pid": 2**30, "memory": 5}] * 2
    scenario({"utilization": [25, 0], "energy_mj": 1500, "processes": twice})
    path = tmp_path / "gpu.prom"
    path.write_text("old")
    with path.open() as reader:
        cupola("metrics", "-i", 0, "-o", path)
        assert reader.read() == "old"
    values = dict(re.findall(r"^cupola_gpu_(\w+){.*} (.*)$", path.read_text(), re.MULTILINE))
    expected = {
        "utilization_ratio": "0.25",
        "energy_joules_total": "1.5",
        "sm_clock_hertz": "345000000",
        "power_usage_watts": "70",
        "process_memory_bytes": "10",
    }
    assert expected.items() <= values.items()


def test_promtool_accepts_this_machines_metrics():
    check_metrics(cupola("metrics").stdout)


def test_watch_redraws_a_terminal_with_history(scenario):
    scenario({"utilization": {"sequence": [[0, 0], [50, 0], None, [100, 0]]}})
    screen, terminal = pty.openpty()
    command = [CUPOLA, "devices", "-i", "0", "--watch", "--interval", "0", "--count", "4"]
    drawn = b""
    with subprocess.Popen(command, stdout=terminal), contextlib.suppress(OSError):
        os.close(terminal)
        while chunk := os.read(screen, 4096):
            drawn += chunk
    os.close(screen)
    frames = drawn.decode().split("\x1b[H")[1:]
    assert len(frames) == 4 and "▁▅ █" in frames[-1]


def test_watching_an_hours_samples_leaves_memory_flat(scenario):
    scenario({"processes": [{"pid": 2**30, "memory": MIB}]})
    command = [CUPOLA, "devices", "--watch", "--interval", "0"]
    environment = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}
    pages = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as watcher:
        frames = (line for line in watcher.stdout if line.startswith(b"Driver"))
        for samples in (600, 3600):
            assert len(list(zip(range(samples), frames, strict=False))) == samples
            pages.append(int(Path(f"/proc/{watcher.pid}/statm").read_text().split()[1]))
        watcher.kill()
    assert pages[1] - pages[0] < 32


def test_events_print_as_they_come_despite_a_lost_gpu(scenario):
    xid = {"type": "xid_critical_error", "device": 1, "data": 79, "after_ms": 30}
    scenario(
        events=[{"type": "double_bit_ecc_error", "error": "gpu_is_lost"}, xid, {"type": "unbind"}]
    )
    lines = cupola("events", "--json", "--count", 3, status=15).stdout.splitlines()
    records = {
        (r["type"], r["gpu"], r["xid"], r["pci_bus_id"][9:11]) for r in map(json.loads, lines)
    }
    assert records == {
        ("error", 0, None, "01"),
        (xid["type"], 1, 79, "02"),
        ("unbind", None, None, "01"),
    }
    with subprocess.Popen(
        [CUPOLA, "events", "--type", xid["type"]], stdout=subprocess.PIPE
    ) as live:
        line = live.stdout.readline()
        live.kill()
    assert b"  GPU 1  00000000:02:00.0  xid_critical_error  Xid 79: the GPU can no longer" in line


def test_events_are_the_errors_unless_others_are_asked_for(scenario):
    routine = [{"type": "clock"}, {"type": "pstate"}]
    scenario(events=[*routine, {"type": "xid_critical_error", "data": 48, "after_ms": 20}])
    (error,) = map(json.loads, cupola("events", "--json", "--count", 1).stdout.splitlines())
    assert error["xid"] == 48 and "ECC" in error["meaning"] and "reset" in error["action"]
    everything = cupola("events", "--json", "--type", "all", "--count", 3).stdout.splitlines()
    assert [json.loads(line)["type"] for line in everything][:2] == ["clock", "pstate"]


def test_events_of_a_quiet_machine_end_on_time():
    assert cupola("events", "--type", "xid_critical_error,bind", "--duration", 0.1).stdout == ""


def test_a_machine_whose_nvml_does_not_start_says_why(scenario):
    scenario(fail={"nvmlInit_v2": "lib_rm_version_mismatch"})
    assert "different releases" in cupola("devices", status=1).stderr
    assert "different releases" in cupola("doctor", status=1).stdout
