import ctypes
import os
import shutil
import signal
import subprocess
import threading

import pytest

import cupola as cc
from checkpoint_jobs import GIB, MIB, free_bytes, gpu_uuids
from cupola.checkpoint import JobError, Process, resume, status, suspend

on_the_simulator = pytest.mark.simulator(reason="it could lose a job or hang a GPU")


def pids(*children):
    return [child.pid for child in children]


def states(targets):
    return [target.state for target in targets]


def failure(verb, *args, **options):
    with pytest.raises(JobError) as raised:
        verb(*args, **options)
    return raised.value


def fail_call(function, nth, code=999):
    ctypes.CDLL("libcuda.so.1").cupolaSimFailCall(function.encode(), nth, code)


def test_a_job_frees_its_memory_and_comes_back_intact(start):
    job, steps = [start(256 * MIB), start(256 * MIB)], []
    assert [child.ask("step") for child in job] == ["1", "1"]
    before = free_bytes()

    targets = suspend(pids(*job), progress=lambda target, step: steps.append(step))
    assert states(targets) == ["checkpointed"] * 2
    assert all(target.footprint[gpu_uuids()[0]] >= 256 * MIB for target in targets)
    assert free_bytes() - before >= 512 * MIB
    assert suspend(pids(*job)) == status(pids(*job)) == targets

    targets = resume(pids(*job), progress=lambda target, step: steps.append(step))
    assert [(target.state, target.remark) for target in targets] == [("running", "")] * 2
    assert states(resume(pids(*job))) == ["running"] * 2
    assert steps == [step for step in ("lock", "checkpoint", "restore", "unlock") for _ in job]
    assert [child.ask("step") for child in job] == ["2", "2"]


def test_a_tree_passes_over_processes_without_cuda(start):
    child = start(shell='sleep 60 & "$@"; true')
    root = child.process.pid
    assert states(failure(suspend, root).targets) == ["no-cuda"]
    assert [(t.pid, t.state) for t in suspend(root, tree=True)] == [(child.pid, "checkpointed")]
    assert states(resume([root, child.pid], tree=True)) == ["running"]
    assert child.ask("step") == "1"


@on_the_simulator
def test_a_bad_target_stops_everything_before_any_step(start):
    good, dead, steps = start(), start(), []
    dead.end()
    thread = Process(good.pid).restore_thread_id
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as plain:
        for pid, state, text in (
            (dead.pid, "exited", "there is no process"),
            (thread, "unreachable", f"is a thread of process {good.pid}"),
            (plain.pid, "no-cuda", "does not use CUDA"),
        ):
            error = failure(suspend, [good.pid, pid], progress=lambda *step: steps.append(step))
            assert text in str(error)
            assert states(error.targets) == states(status([good.pid, pid])) == ["running", state]
        assert "none of the processes" in str(failure(suspend, plain.pid, tree=True))
    assert steps == []


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"pids": []}, "no process"),
        ({"pids": os.getpid()}, "suspend_self"),
        ({"pids": 2**31 - 1, "timeout": 0}, "must be positive"),
        ({"pids": 2**31 - 1, "timeout": float("nan")}, "number of seconds"),
    ],
)
def test_bad_arguments_are_refused(arguments, text):
    with pytest.raises(ValueError, match=text):
        suspend(**arguments)


@on_the_simulator
@pytest.mark.parametrize("step", ["Lock", "Checkpoint"])
@pytest.mark.parametrize("nth", [1, 2])
def test_a_failed_step_brings_every_process_back(start, step, nth):
    job = [start(), start()]
    fail_call(f"cuCheckpointProcess{step}", nth)
    error = failure(suspend, pids(*job))
    assert error.__cause__.call == f"cuCheckpointProcess{step}"
    assert states(error.targets) == ["running"] * 2
    assert [child.ask("step") for child in job] == ["1", "1"]


@on_the_simulator
def test_a_busy_process_times_out_and_the_others_are_unlocked(start):
    idle, busy = start(), start()
    busy.ask("spin")
    error = failure(suspend, pids(idle, busy), timeout=1)
    assert "did not end in time" in str(error)
    assert (states(error.targets), idle.ask("step")) == (["running"] * 2, "1")


@on_the_simulator
@pytest.mark.parametrize(
    ("sent", "state"), [(signal.SIGKILL, "exited"), (signal.SIGSTOP, "unreachable")]
)
def test_a_process_that_dies_or_hangs_midway_is_reported_as_it_is(start, sent, state):
    first, second = start(), start()

    def strike(target, step):
        if (target.pid, step) == (second.pid, "checkpoint"):
            os.kill(second.pid, sent)
            os.waitid(os.P_PID, second.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)

    error = failure(suspend, pids(first, second), timeout=1, transfer_timeout=1, progress=strike)
    assert (states(error.targets), first.ask("step")) == (["running", state], "1")
    assert isinstance(error.__cause__, TimeoutError) == (sent == signal.SIGSTOP)


@on_the_simulator
def test_ctrl_c_in_the_middle_of_a_step_brings_the_job_back(start):
    child = start(CUPOLA_SIM_CHECKPOINT_MS="1000")

    def press_soon(target, step):
        if step == "checkpoint":
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt) as raised:
        suspend(child.pid, progress=press_soon)
    assert (states(raised.value.targets), child.ask("step")) == (["running"], "1")


@on_the_simulator
def test_without_room_a_resume_refuses_or_waits(start):
    job = [start(5 * GIB), start(5 * GIB)]
    suspend(pids(*job))
    intruder = start(8 * GIB)
    error = failure(resume, pids(*job), wait=0.2)
    assert isinstance(error.__cause__, cc.CUDAOutOfMemoryError)
    assert states(error.targets) == ["checkpointed"] * 2

    resume(pids(*job), wait=60, progress=lambda _, step: step == "wait" and intruder.end())
    assert [child.ask("step") for child in job] == ["1", "1"]


@on_the_simulator
def test_a_forced_restore_without_room_is_lost_and_the_rest_run(start):
    large, small = start(10 * GIB), start()
    suspend(pids(large, small))
    intruder = start(10 * GIB)
    error = failure(resume, pids(large, small), force=True)
    assert (states(error.targets), small.ask("step")) == (["checkpointed", "running"], "1")
    intruder.end()
    assert "CUDA_ERROR_OPERATING_SYSTEM" in str(failure(resume, large.pid))


@on_the_simulator
def test_undoing_a_suspension_never_restores_without_room(start):
    first, second, intruders = start(10 * GIB), start(), []

    def intrude(target, step):
        if (target.pid, step) == (second.pid, "checkpoint"):
            intruders.append(start(10 * GIB))
            raise LookupError("stop")

    error = failure(suspend, pids(first, second), progress=intrude)
    assert isinstance(error.__cause__, LookupError)
    assert states(error.targets) == ["checkpointed", "running"]
    assert "no room" in error.targets[0].remark
    intruders[0].end()
    assert (states(resume(first.pid)), first.ask("step")) == (["running"], "1")


@on_the_simulator
@pytest.mark.parametrize("taken", range(4))
@pytest.mark.parametrize(("verb", "goal"), [(suspend, "checkpointed"), (resume, "running")])
def test_either_verb_finishes_from_any_step(start, taken, verb, goal):
    ahead, behind = start(), start()
    for step in ("lock", "checkpoint", "restore")[:taken]:
        getattr(Process(ahead.pid), step)()
    is_unrecorded = (verb, taken) == (resume, 2)
    if is_unrecorded:
        assert f"no record of the memory that process {ahead.pid}" in str(
            failure(resume, ahead.pid)
        )
    assert states(verb(pids(ahead, behind), force=is_unrecorded)) == [goal] * 2


@on_the_simulator
def test_a_record_outlasts_a_cleaning_of_its_folder(start):
    child = start()
    (target,) = suspend(child.pid)
    shutil.rmtree(os.environ["CUPOLA_STATE_DIR"])
    assert resume(child.pid)[0].footprint == target.footprint != {}


@pytest.mark.parametrize("kind", ["pool", "virtual"])
def test_a_process_that_shares_memory_is_refused_before_anything_changes(start, kind):
    innocent, sharer, steps = start(), start(), []
    assert sharer.ask(f"share {kind}") == "True"
    error = failure(suspend, pids(innocent, sharer), progress=lambda *step: steps.append(step))
    assert f"process {sharer.pid} shares GPU memory" in str(error)
    assert (steps, states(error.targets)) == ([], ["running"] * 2)
    sharer.ask("unshare")
    suspend(sharer.pid)
    resume(sharer.pid)
    assert sharer.ask("step") == "1"


@on_the_simulator
def test_a_refusal_of_one_process_names_it_and_not_the_driver(start):
    child = start()
    ctypes.CDLL("libcuda.so.1").cupolaSimFailCall(b"cuCheckpointProcessCheckpoint", 1, 801)
    assert f"process {child.pid} uses something" in str(failure(suspend, child.pid))
    assert child.ask("step") == "1"


@on_the_simulator
def test_two_callers_cannot_act_on_one_process(start):
    child, refusals = start(), []
    suspend(child.pid, progress=lambda *_: refusals.append(str(failure(resume, child.pid))))
    assert ["another caller" in text for text in refusals] == [True, True]


@on_the_simulator
def test_a_job_moves_to_the_gpu_that_has_room(start):
    child, (first, second) = start(10 * GIB), gpu_uuids()
    suspend(child.pid)
    start(10 * GIB)
    assert "no GPU" in str(failure(resume, child.pid, gpu_mapping={first: "0" * 32}))
    (target,) = resume(child.pid, gpu_mapping={first: second, second: first})
    assert list(target.footprint) == [second] == [child.ask("uuid")]
    assert child.ask("step") == "1"


@on_the_simulator
def test_a_rejected_mapping_leaves_the_job_running_where_it_was(start):
    child, (first, second) = start(CUDA_VISIBLE_DEVICES="0"), gpu_uuids()
    suspend(child.pid)
    error = failure(resume, child.pid, gpu_mapping={first: second, second: first})
    assert (states(error.targets), child.ask("uuid")) == (["running"], first)


@on_the_simulator
def test_a_record_is_kept_only_where_no_one_else_can_write(start, tmp_path):
    child = start()
    (tmp_path / "records").mkdir()
    (tmp_path / "records").chmod(0o777)
    assert "only you can write" in str(failure(suspend, child.pid))
    assert child.ask("step") == "1"
