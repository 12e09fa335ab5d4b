import json
import os
import pty
import signal
import subprocess

import pytest

from checkpoint_jobs import GIB, MIB, children, gpu_uuids
from helpers import CUPOLA, cupola

on_the_simulator = pytest.mark.simulator(reason="it could lose a job or hang a GPU")
NO_PROCESS = 2**31 - 1
ANY_MAP = "0" * 32 + "=" + "0" * 32


@pytest.fixture
def start(device, tmp_path, monkeypatch):
    yield from children(tmp_path, monkeypatch)


def state(child):
    return cupola("checkpoint", "--get-state", "--pid", child.pid).stdout


def report(*args, status=0):
    return json.loads(cupola(*args, "--json", status=status).stdout)


def test_the_flags_of_cuda_checkpoint_take_the_steps(start):
    child = start()
    thread = cupola("checkpoint", "--get-restore-tid", "-p", child.pid).stdout
    assert thread.strip() in os.listdir(f"/proc/{child.pid}/task")
    for flags, result in (
        (["--action", "lock", "-t", 5000], "locked"),
        (["--action", "checkpoint"], "checkpointed"),
        (["--action", "restore"], "locked"),
        (["--action", "unlock"], "running"),
        (["--toggle"], "checkpointed"),
        (["--toggle"], "running"),
    ):
        assert cupola("checkpoint", *flags, "-p", child.pid).stdout == ""
        assert state(child) == result + "\n"
    assert (
        "ILLEGAL_STATE" in cupola("checkpoint", "--action=unlock", "-p", child.pid, status=1).stderr
    )
    assert child.ask("step") == "1"


def test_a_toggle_leaves_the_record_that_resume_checks(start):
    child = start()
    cupola("checkpoint", "--toggle", "-p", child.pid)
    assert "MiB restored" in cupola("resume", child.pid).stdout
    assert "no process" in cupola("checkpoint", "--toggle", "-p", NO_PROCESS, status=1).stderr


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ([], 2, "give one of"),
        (["--get-state", "--toggle"], 2, "give one of"),
        (["--action", "freeze"], 2, "--action is"),
        (["--action", "unlock", "--timeout", "5"], 2, "--timeout is only"),
        (["--toggle", "-t", "5"], 2, "--timeout is only"),
        (["--action", "lock", "--device-map", ANY_MAP], 2, "--device-map is only"),
        (["--action", "lock", "--timeout=-1"], 1, ">= 0"),
        (["--action", "restore", "--device-map", ANY_MAP + ","], 1, "OLD=NEW"),
        (["--action", "restore", "--device-map", f"{ANY_MAP},{ANY_MAP}"], 1, "twice"),
    ],
)
def test_a_flag_that_is_bad_or_would_be_ignored_is_refused(flags, status, text):
    assert text in cupola("checkpoint", *flags, "-p", NO_PROCESS, status=status).stderr


@on_the_simulator
def test_a_device_map_moves_a_process(start):
    child, (first, second) = start(), gpu_uuids()
    toggle = "checkpoint", "--toggle", "-p", child.pid
    swap = "--device-map", f"GPU-{first}=GPU-{second},{second}={first}"
    assert "would ignore" in cupola(*toggle, *swap, status=1).stderr
    cupola(*toggle)
    cupola(*toggle, *swap)
    assert child.ask("uuid") == second
    cupola("suspend", child.pid)
    cupola("resume", child.pid, *swap)
    assert (child.ask("uuid"), child.ask("step")) == (first, "1")


def test_suspend_status_and_resume_report_the_memory(start):
    child = start(256 * MIB, shell='"$@"; true')
    job = child.process.pid, "--tree"
    done = cupola("suspend", *job)
    *_, row, total = done.stdout.splitlines()
    assert (row.split()[::2][:2], done.stderr) == ([str(child.pid), "checkpointed"], "")
    assert total.endswith("MiB freed")
    assert int(total.split()[0]) >= 256
    suspended = report("status", *job)
    assert suspended["targets"][0]["footprint"] == {gpu_uuids()[0]: suspended["bytes"]}
    assert [target["state"] for target in report("resume", *job)["targets"]] == ["running"]
    assert child.ask("step") == "1"


def test_a_failure_is_in_the_json_and_the_exit_status():
    assert report("status", NO_PROCESS, status=1)["targets"][0]["state"] == "exited"
    assert "there is no process" in report("suspend", NO_PROCESS, status=1)["error"]
    assert "is not a pid" in report("resume", "12x", status=1)["error"]


@on_the_simulator
def test_resume_refuses_without_room(start):
    child = start(10 * GIB)
    cupola("suspend", child.pid)
    start(10 * GIB)
    assert "there is no room" in cupola("resume", child.pid, "--wait", 0.2, status=1).stderr
    assert state(child) == "checkpointed\n"


@on_the_simulator
def test_a_process_that_nvml_does_not_list_is_measured_by_what_it_frees(
    start, tmp_path, monkeypatch
):
    scenario = {"fail": {"nvmlDeviceGetComputeRunningProcesses_v3": "not_supported"}}
    (tmp_path / "scenario.json").write_text(json.dumps(scenario))
    monkeypatch.setenv("CUPOLA_SIM_SCENARIO", str(tmp_path / "scenario.json"))
    child = start(GIB)
    assert report("status", child.pid)["bytes"] == 0
    assert report("suspend", child.pid)["bytes"] == report("status", child.pid)["bytes"] >= GIB


@on_the_simulator
def test_a_stopped_process_does_not_hang_the_command(start):
    child = start()
    os.kill(child.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
    (target,) = report("status", child.pid, "--timeout", 0.3, status=1)["targets"]
    assert (target["state"], "more than 0.3 s" in target["remark"]) == ("unreachable", True)


def signal_during(step, sent, *args):
    """Runs a command on a terminal, signals it once it shows `step`, and gives its exit status."""
    screen, terminal = pty.openpty()
    with subprocess.Popen([CUPOLA, *map(str, args)], stderr=terminal) as command:
        os.close(terminal)
        shown = b""
        while step.encode() not in shown:
            shown += os.read(screen, 1024)
        command.send_signal(sent)
    os.close(screen)
    return command.returncode


@on_the_simulator
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_suspension_is_undone(start, sent):
    first, second = start(), start(CUPOLA_SIM_CHECKPOINT_MS="700")
    assert (
        signal_during(f"checkpoint {second.pid}", sent, "suspend", first.pid, second.pid)
        == 128 + sent
    )
    assert (first.ask("step"), second.ask("step")) == ("1", "1")


@on_the_simulator
def test_the_work_of_a_killed_command_is_finished_by_the_next(start):
    job = [start(CUPOLA_SIM_CHECKPOINT_MS="400") for _ in range(2)]
    pids = [child.pid for child in job]
    for verb, step, goal in (
        ("suspend", "checkpoint", "checkpointed"),
        ("resume", "restore", "running"),
    ):
        assert signal_during(f"{step} {pids[0]}", signal.SIGKILL, verb, *pids) == -signal.SIGKILL
        targets = report(verb, *pids)["targets"]
        assert [(t["state"], t["remark"]) for t in targets] == [(goal, "")] * 2
    assert [child.ask("step") for child in job] == ["1", "1"]
