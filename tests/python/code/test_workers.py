"""Batches in worker processes, and precompiled headers."""

import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import cupola as cc
from helpers import cupola, eventually

# Keeps NVRTC's front end busy for minutes.
ENDLESS = """template <int n, long m> struct T {
  static const long v = T<n - 1, 2 * m>::v + T<n - 1, 2 * m + 1>::v;
};
template <long m> struct T<0, m> { static const long v = 1; };
__global__ void k(long* o) { *o = T<22, 1>::v; }"""
HEAVY = "#include <type_traits>\n"


def program(source, **options):
    return cc.Program(source, "c++", {"arch": "sm_90", **options})


def plain(number):
    return program(f"__global__ void k(int* o) {{ *o = {number}; }}")


def workers_of(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [int(child) for child in children.split() if is_worker(child)]


def is_worker(pid):
    try:
        return b"cupola-compile-worker" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


def is_busy(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13]) > 30


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUPOLA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CUPOLA_NO_PRECOMPILED_HEADERS")
    return tmp_path / "cache"


def headers_in(folder):
    return sorted(folder.glob("*.cupola-header"))


def precompile(*programs):
    """A batch that is long enough waits for its header."""
    return cc.compile_all(programs * 4, "ptx", max_workers=1)


def without_headers(monkeypatch, source):
    with monkeypatch.context() as patch:
        patch.setenv("CUPOLA_NO_PRECOMPILED_HEADERS", "1")
        return source.compile("ptx")


def test_a_batch_gives_what_single_compiles_do_and_its_workers_go():
    programs = [plain(n) for n in range(5)]
    assert [code.code for code in cc.compile_all(programs)] == [
        each.compile("cubin").code for each in programs
    ]
    workers = workers_of(os.getpid())
    assert 0 < len(workers) <= len(os.sched_getaffinity(0))
    assert not any("libcuda.so" in Path(f"/proc/{pid}/maps").read_text() for pid in workers)
    assert eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in workers), 30)


def test_a_bad_program_costs_no_other_its_result():
    programs = [plain(1), program("oops", name="bad.cu"), plain(2), program("", compiler="gcc")]
    with pytest.raises(cc.NVRTCError, match=r"bad\.cu") as raised:
        cc.compile_all(programs)
    kinds = [cc.ObjectCode, cc.NVRTCError, cc.ObjectCode, ValueError]
    assert [type(each) for each in raised.value.results] == kinds
    assert [type(each) for each in cc.compile_all(programs, return_exceptions=True)] == kinds


def test_a_worker_that_crashes_fails_one_program_by_name():
    assert eventually(lambda: not workers_of(os.getpid()), 30)

    def crash():
        eventually(lambda: any(map(is_busy, workers_of(os.getpid()))), 60)
        os.kill(workers_of(os.getpid())[0], signal.SIGSEGV)

    killer = threading.Thread(target=crash)
    killer.start()
    programs = [program(ENDLESS, name="unlucky.cu"), plain(1)]
    failure, code = cc.compile_all(programs, max_workers=1, return_exceptions=True)
    killer.join()
    assert "unlucky.cu did not compile: the compiler's process ended (Segmentation" in str(failure)
    assert code.code == plain(1).compile("cubin").code


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parents_batch(how):
    script = (
        f"import cupola as cc; cc.compile_all([cc.Program({ENDLESS!r}, 'c++', dict(arch='90'))])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=subprocess.PIPE, text=True
    ) as parent:
        try:
            assert eventually(lambda: any(map(is_busy, workers_of(parent.pid))), 60)
            (worker,) = workers_of(parent.pid)
        finally:
            parent.send_signal(how)
        assert ("KeyboardInterrupt" in parent.communicate(timeout=20)[1]) == (how == signal.SIGINT)
    assert eventually(lambda: not is_worker(worker))


def test_workers_follow_the_working_folder(tmp_path, monkeypatch):
    for value in ("1111", "2222"):
        (tmp_path / value).mkdir()
        (tmp_path / value / "v.h").write_text(f"#define V {value}")
        monkeypatch.chdir(tmp_path / value)
        (code,) = cc.compile_all(
            [program('#include "v.h"\n__global__ void k(int* o) { *o = V; }')], "ptx"
        )
        assert value.encode() in code.code


def test_a_batch_runs_on_any_executor(tmp_path):
    template = program(
        "template <int n> __global__ void k(int* o) { *o = n * M; }", define_macro={"M": 1000}
    )
    assert pickle.loads(pickle.dumps(template)).cache_key("ptx") == template.cache_key("ptx")
    cache = cc.utils.FileStreamProgramCache(tmp_path)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        jobs = [(template, ["k<7>"]), program("oops")]
        code, failure = cc.compile_all(
            jobs, "ptx", executor=pool, cache=cache, return_exceptions=True
        )
    assert b"7000" in code.code
    assert isinstance(failure, cc.NVRTCError)
    assert len(cache) == 1


@pytest.mark.filterwarnings("ignore")
def test_a_batch_runs_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        codes = cc.compile_all(
            [plain(n) for n in (1111, 2222)], "ptx", executor=client.get_executor(pure=False)
        )
    assert [(b"1111" in code.code, b"2222" in code.code) for code in codes] == [
        (True, False),
        (False, True),
    ]


def test_a_single_compile_leaves_a_header_for_later_processes(folder, python):
    script = f"""
        import cupola as cc
        source = {HEAVY!r} + "__device__ int a = %s;" % sys.argv[1]
        print(cc.Program(source, "c++", dict(arch="90")).compile("ptx").code)
    """
    python(script, 1)
    assert eventually(lambda: headers_in(folder), 120)
    (header,) = headers_in(folder)
    os.utime(header, (0, 0))
    assert "4321" in python(script, 4321)
    assert header.stat().st_mtime > 0, "it was used, and not found wanting"


def test_variants_share_a_header_unless_it_could_notice_their_macros(folder):
    body = "__global__ void k(int* o) { *o = MY_TILE * MY_STEP; }"
    for tile, step in ((11, 101), (13, 103)):
        source = f"// {tile}\n#define MY_STEP {step}\n{HEAVY}{body}"
        assert (
            str(tile * step).encode()
            in precompile(program(source, define_macro={"MY_TILE": tile}))[-1].code
        )
    assert len(headers_in(folder)) == 1
    precompile(program(HEAVY, define_macro="NDEBUG"))
    assert len(headers_in(folder)) == 2


def test_a_header_is_never_stale(folder, tmp_path, monkeypatch):
    """Edits that keep a file's size and date, as only its contents may count."""
    rng = random.Random(19)
    state = {
        "outer": 1,
        "inner": 2,
        "read": 3,
        "unread": 4,
        "in_memory": 5,
        "lines": 0,
        "fast": False,
    }
    for changed in [None, *rng.sample(sorted(state), len(state))]:
        if changed:
            state[changed] = (
                not state[changed] if changed == "fast" else state[changed] + rng.randint(1, 4)
            )
        for name, text in (
            (
                "outer.h",
                f'#pragma once\n{HEAVY}#include "inner.h"\n#include <memory.h>\n'
                f"constexpr int outer = {state['outer']} * READ;",
            ),
            (
                "inner.h",
                f"inline __device__ float inner(float x) {{ return {state['inner']} / x; }}",
            ),
        ):
            (tmp_path / name).write_text(text)
            os.utime(tmp_path / name, (0, 0))
        source = program(
            "\n" * state["lines"] + '#include "outer.h"\n#define LATE 2\n#include "outer.h"\n'
            "__global__ void k(float* o) { int unused; o[0] = inner(o[1]); o[1] = outer;"
            "o[2] = UNREAD; o[3] = given; o[4] = __LINE__ * LATE; }",
            name=str(tmp_path / f"{changed}.cu"),
            headers={"memory.h": f"constexpr int given = {state['in_memory']};"},
            define_macro={"READ": state["read"], "UNREAD": state["unread"]},
            use_fast_math=state["fast"],
        )
        got, expected = precompile(source)[-1], without_headers(monkeypatch, source)
        assert (got.code, got.log) == (expected.code, expected.log), changed
    assert [header.stat().st_size > 0 for header in headers_in(folder)] == [True] * 6


def test_a_damaged_header_is_replaced(folder, monkeypatch):
    source = program(HEAVY + "__global__ void k() {}")
    precompile(source)
    (header,) = headers_in(folder)
    os.truncate(header, header.stat().st_size // 2)
    assert source.compile("ptx").code == without_headers(monkeypatch, source).code
    assert not header.exists()


def test_headers_that_warn_still_do(folder):
    codes = precompile(
        program('#include "loud.h"\n', headers={"loud.h": HEAVY + '#warning "loud"'})
    )
    assert all("loud" in code.log for code in codes)


def test_headers_count_towards_the_limit_and_are_cleared(tmp_path, folder):
    for limit, is_kept in ((2**20, False), (2**30, True)):
        cache = cc.utils.FileStreamProgramCache(tmp_path / str(limit), max_size_bytes=limit)
        cc.compile_all([program(f"{HEAVY}// {n}") for n in range(4)], cache=cache, max_workers=1)
        (header,) = headers_in(tmp_path / str(limit))
        assert (len(cache), header.stat().st_size > 0) == (4, is_kept)
        cache.clear()
        assert not header.exists()


def test_the_doctor_says_whether_headers_are_reused(folder, monkeypatch):
    assert "precompiled headers work" in cupola("doctor", status=None).stdout
    monkeypatch.setenv("CUPOLA_CACHE_DIR", "/proc/none")
    assert "/proc/none cannot be written" in cupola("doctor", status=None).stdout
    assert program(HEAVY).compile("ptx").code
