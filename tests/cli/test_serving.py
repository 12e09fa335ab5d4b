"""`cupola health`, and `cupola metrics --listen` on the loopback."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from helpers import CUPOLA, cupola

pytestmark = pytest.mark.usefixtures("device")

FOR_EVER = 10**9
RULES = Path(__file__).parents[2] / "examples/gpu_alerts.yml"


@contextlib.contextmanager
def serving(*options):
    command = [CUPOLA, "metrics", "--listen", "0", *map(str, options)]
    environment = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            line = server.stdout.readline()
            server.port = int(re.fullmatch(r"Serving http://127.0.0.1:(\d+)/metrics\n", line)[1])
            yield server
        finally:
            server.terminate()
    assert server.returncode == 0


def fetch(port, path="/metrics", method="GET"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        client.request(method, path)
        response = client.getresponse()
        return response.status, response.read().decode()


def eventually(answer):
    deadline = time.monotonic() + 120
    while not (found := answer()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def is_dropped(client):
    try:
        return client.recv(1) == b""
    except ConnectionError:
        return True


def test_health_gives_reasons_and_an_exit_status(scenario):
    assert re.fullmatch(r"(GPU \d  healthy  GPU-\S+\n){2}", cupola("health", "--strict").stdout)
    assert "2 of the expected 8" in cupola("health", "--expect", 8, status=1).stderr
    scenario({"clock_event_reasons": 0x40})
    assert "warning: heat is holding the clocks down\n    Check" in cupola("health").stdout
    cupola("health", "--strict", status=1)
    scenario({}, {"remapped_rows": [0, 8, 0, 1]})
    cupola("health", "-i", 0)
    sound, sick = json.loads(cupola("health", "--json", status=1).stdout)["devices"]
    assert (sound["verdict"], sick["verdict"]) == ("healthy", "critical")
    assert [set(each) for each in sick["findings"]] == [{"check", "verdict", "reason", "action"}]


def test_health_fails_for_a_gpu_that_is_lost_or_hangs_but_not_for_anothers(scenario):
    scenario({"lost": True})
    assert "Power-cycle" in cupola("health", status=1).stdout
    scenario({"delay_ms": FOR_EVER})
    assert re.search(r"(?s)0  critical.*hangs.*1  healthy", cupola("health", status=1).stdout)
    scenario({"lost": {"error": "no_permission"}})
    assert "GPU 0  unknown" in cupola("health").stdout
    cupola("health", "-i", 0, status=1)
    scenario(fail={"nvmlInit_v2": "driver_not_loaded"})
    cupola("health", status=1)


def test_this_machine_is_judged_and_served():
    report = json.loads(cupola("health", "--json", status=None).stdout)
    with serving("--dcgm-names") as server:
        status, text = fetch(server.port)
    assert status == 200
    for gpu in report["devices"]:
        assert f'cupola_gpu_up{{gpu="{gpu["index"]}",uuid="{gpu["uuid"]}"}} 1\n' in text
        assert f'DCGM_FI_DEV_GPU_TEMP{{gpu="{gpu["index"]}",UUID="{gpu["uuid"]}"' in text


def test_a_hung_gpu_is_down_and_comes_back(scenario):
    """The fourth call hangs for longer than a scrape waits."""
    scenario({"delay_ms": {"sequence": [0, 0, 0, 6000, 0]}})
    with serving("--max-age", 0, "--timeout", 2) as server:

        def ups():
            return re.findall(r'gpu_up{gpu="\d",uuid="GPU-\S+ (\d)', fetch(server.port)[1])

        assert ups() == ["0", "1"]
        eventually(lambda: ups() == ["1", "1"])


def test_only_the_metrics_are_served(scenario):
    with serving() as server:
        assert fetch(server.port, "/metrics?x=1")[0] == 200
        assert fetch(server.port, method="HEAD") == (200, "")
        assert fetch(server.port, "/")[0] == 404
        assert fetch(server.port, method="POST")[0] == 405
        assert "cannot listen" in cupola("metrics", "--listen", server.port, status=1).stderr


def test_slow_and_oversized_requests_are_dropped(scenario):
    start = b"GET /metrics HTTP/1.1\r\n"
    with serving() as server, contextlib.ExitStack() as stack:

        def send(request):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            client.sendall(request)
            return client

        assert is_dropped(send(start + b"Long: " + b"x" * 9000 + b"\r\n\r\n"))
        assert is_dropped(send(start + b"Content-Length: 5\r\n\r\nhello"))
        idle = [send(start) for _ in range(300)]  # More than the server keeps at once.
        assert fetch(server.port)[0] == 200
        trickle = send(start + b"Slow: ")
        with pytest.raises(ConnectionError):
            for _ in range(600):
                trickle.sendall(b"x")
                time.sleep(0.1)
        assert all(map(is_dropped, idle))


def test_serving_leaves_memory_flat(scenario):
    scenario({"nvlinks": [1] * 18})
    pages = []
    with serving("--max-age", 0.02) as server:
        for scrapes in (1000, 4000):
            assert all(fetch(server.port)[0] == 200 for _ in range(scrapes))
            pages.append(int(Path(f"/proc/{server.pid}/statm").read_text().split()[1]))
    assert pages[1] - pages[0] < 256


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Debian's prometheus package")
def test_prometheus_fires_the_example_alerts_as_gpus_fail(scenario, tmp_path):
    """Each scrape is one reading. After ten, the first GPU falls sick and the second is lost."""

    def later(healthy, sick, readings=10):
        return {"sequence": [healthy] * readings + [sick]}

    xid = {"type": "xid_critical_error", "data": 48, "after_ms": 1000}
    scenario(
        {"remapped_rows": later([0, 0, 0, 0], [0, 8, 0, 1])},
        {"power_mw": later(70000, {"error": "gpu_is_lost"})},
        events=[xid, {**xid, "data": 13}],
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with serving("--max-age", 0, "--dcgm-names") as server:
        target = {"targets": [f"127.0.0.1:{server.port}"]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "200ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "gpus", "static_configs": [target]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        command = [
            "prometheus",
            f"--config.file={tmp_path / 'prometheus.yml'}",
            f"--storage.tsdb.path={tmp_path / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
            "--log.level=error",
        ]

        def ask(expression):
            with contextlib.suppress(ConnectionError):
                status, text = fetch(port, f"/api/v1/query?query={expression}")
                if status == 200:
                    return json.loads(text)["data"]["result"]
            return []

        def firing():
            alerts = [each["metric"] for each in ask('ALERTS{alertstate="firing"}')]
            return {(a["alertname"], a["gpu"], a.get("check", a.get("xid"))) for a in alerts}

        with subprocess.Popen(command) as prometheus:
            try:
                expected = {
                    ("GpuCritical", "0", "row_remapping_failed"),
                    ("GpuCritical", "0", "xid"),
                    ("GpuXid", "0", "48"),
                    ("GpuCritical", "1", "lost"),
                    ("GpuDown", "1", None),
                }
                eventually(lambda: firing() >= expected)
                assert firing() == expected
                (history,) = ask('cupola_gpu_health{gpu="1"}[5m]')
                assert [value for _, value in history["values"]][:1] == ["0"]
                assert ask("avg(DCGM_FI_DEV_GPU_TEMP)")[0]["value"][1] == "30"
            finally:
                prometheus.kill()
