import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

import cupola as cc
from cupola.utils import (
    FileStreamProgramCache,
    InMemoryProgramCache,
    ProgramCacheResource,
    make_program_cache_key,
)
from helpers import cupola

USE = '\nextern "C" __global__ void k(int* x) { *x = VALUE; }'


class DictCache(ProgramCacheResource):
    def __init__(self):
        self.entries = {}

    def __getitem__(self, key):
        return self.entries[key]

    def __setitem__(self, key, value):
        self.entries[key] = value

    def __delitem__(self, key):
        del self.entries[key]

    def __len__(self):
        return len(self.entries)

    def clear(self):
        self.entries.clear()


@pytest.fixture(params=["memory", "file"])
def make_cache(request, tmp_path):
    if request.param == "memory":
        return InMemoryProgramCache
    return lambda **options: FileStreamProgramCache(tmp_path / "cache", **options)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return FileStreamProgramCache(tmp_path / "cache")


def value_compiled(source, cache, **options):
    program = cc.Program(source + USE, "c++", {"arch": "sm_90", **options})
    return int(re.search(rb"mov.u32\s+%r1, (\d+)", program.compile("ptx", cache=cache).code)[1])


def key_of(source, **options):
    return cc.Program(source + USE, "c++", {"arch": "sm_90", **options}).cache_key("ptx")


def write(path, text):
    """Keeps the date of what it replaces."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)
    os.utime(path, (1e9, 1e9))


def test_it_is_a_mapping(make_cache):
    with make_cache() as cache:
        cache.update({b"a": b"1", "b": bytearray(b"2"), b"c": cc.ObjectCode.from_cubin(b"code")})
        assert (cache["a"], cache[b"b"], cache["c"], len(cache)) == (b"1", b"2", b"code", 3)
        del cache["a"]
        assert cache.get("a", b"none") == b"none"
        with pytest.raises(KeyError):
            del cache["a"]
        cache.clear()
        assert len(cache) == 0


def test_the_entry_used_longest_ago_is_evicted(make_cache):
    cache = make_cache(max_size_bytes=3500)
    cache.update({name: bytes(1000) for name in "abc"})
    assert cache["a"]
    cache.update({"d": bytes(1000), "too large": bytes(4000)})
    assert [name for name in ["a", "b", "c", "d", "too large"] if cache.get(name)] == [
        "a",
        "c",
        "d",
    ]


@pytest.mark.parametrize("kind", [InMemoryProgramCache, FileStreamProgramCache, DictCache, dict])
def test_a_hit_keeps_templates_and_skips_the_compiler(kind):
    cache = kind()
    cache.clear()
    source = "template <class T> __global__ void k(T x) {}"
    program = cc.Program(source, "c++", {"arch": "90"})
    program.compile("cubin", ["k<int>"], cache=cache)
    compiled_with = program.handle
    hit = program.compile("cubin", ["k<int>"], cache=cache)
    assert program.handle == compiled_with
    assert hit.symbol_mapping == {"k<int>": b"_Z1kIiEvT_"}
    program.compile("cubin", ["k<char>"], cache=cache)
    assert program.handle != compiled_with
    assert len(cache) == 2


def test_the_public_key_is_the_one_that_compile_uses(cache):
    options = cc.ProgramOptions(arch="sm_90", define_macro="VALUE=1")
    code = cc.Program(USE, "c++", options).compile("cubin", cache=cache)
    request = {"code": USE, "code_type": "c++", "options": options, "target_type": "cubin"}
    assert cache[make_program_cache_key(**request)] == code.code
    changes = [
        {"code": USE + " "},
        {"target_type": "ptx"},
        {"extra_digest": b""},
        {"options": cc.ProgramOptions(arch="sm_80", define_macro="VALUE=1")},
        {"options": cc.ProgramOptions(arch="sm_90", define_macro="VALUE=2")},
    ]
    assert len({make_program_cache_key(**request | change) for change in [{}, *changes]}) == 6


INC = {"include_path": "inc"}
ROUTES = {
    "beside the source": ('#include "v.h"', {}, "v.h"),
    "beside a named source": ('#include "v.h"', {"name": "src/k.cu"}, "src/v.h"),
    "on the path": ("#include <v.h>", INC, "inc/v.h"),
    "nested": ("#include <outer.h>", INC, "inc/sub/v.h"),
    "pre-included": ("", {"pre_include": "v.h"}, "v.h"),
    "by a macro": ('#define H "v.h"\n#include H', {}, "v.h"),
    "by a macro flag": ("#include H", {"define_macro": "H=<v.h>", **INC}, "inc/v.h"),
    "after a comment": ('/* a */ # /* b\n */ include "v.h" // c', {}, "v.h"),
    "after a tricky string": ('__device__ char s[] = "/*";\n#include "v.h"\n// */', {}, "v.h"),
    "after a raw string": ('__device__ char s[] = R"(" /*)";\n#include "v.h"\n// */', {}, "v.h"),
    "spliced": ('#inc\\\nlude "v.h"', {}, "v.h"),
    "by a digraph": ('%:include "v.h"', {}, "v.h"),
    "by include_next": ("#include <next.h>", {"include_path": ["inc", "two"]}, "two/next.h"),
}


@pytest.mark.parametrize(("source", "options", "header"), ROUTES.values(), ids=ROUTES)
def test_a_header_changed_at_the_same_size_and_date_is_seen(cache, source, options, header):
    write("inc/outer.h", '#include "sub/v.h"')
    write("inc/next.h", "#include_next <next.h>")
    for value in (1, 2, 1):
        write(header, f"#define VALUE {value}\n")
        assert value_compiled(source, cache, **options) == value
    assert len(cache) == 2


def test_a_new_header_that_hides_another_is_seen(cache):
    write("late/v.h", "#define VALUE 1")
    assert value_compiled("#include <v.h>", cache, include_path=["early", "late"]) == 1
    write("early/v.h", "#define VALUE 2")
    assert value_compiled("#include <v.h>", cache, include_path=["early", "late"]) == 2


def test_a_header_that_is_only_asked_about_is_seen(cache):
    source = '#if __has_include("maybe.h")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif'
    assert value_compiled(source, cache) == 1
    write("maybe.h", "")
    assert value_compiled(source, cache) == 2


def test_a_header_that_hides_one_inside_the_toolkit_is_seen(cache):
    before = key_of("#include <cuda_fp16.h>", **INC)
    write("inc/unrelated.h", "")
    assert key_of("#include <cuda_fp16.h>", **INC) == before is not None
    write("inc/nv/target", "")
    assert key_of("#include <cuda_fp16.h>", **INC) != before


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("#define Q(x) #x\n#include Q(v.h)", {}),
        ('#define A "v.h"\n#define B A\n#include B', {}),
        ('??=include "v.h"', {"std": "c++14"}),
        ('#include "v.h"\n__device__ char built[] = __TIME__;', {}),
        ('#include "v.h"', {"time": "times.csv"}),
    ],
)
def test_what_cannot_be_established_is_not_cached(cache, source, options):
    write("v.h", "#define VALUE 4")
    assert value_compiled(source, cache, **options) == 4
    assert len(cache) == 0
    with pytest.raises(ValueError, match="extra_digest"):
        make_program_cache_key(
            code=source, code_type="c++", options={"arch": "90", **options}, target_type="ptx"
        )


def test_moving_the_headers_the_toolkit_or_the_cache_keeps_the_hits(cache, tmp_path):
    write("old/inc/v.h", "#include <cuda_fp16.h>\n#define VALUE 1")
    write("k.cu", "#include <v.h>" + USE)
    nvrtc = next(
        line for line in cupola("doctor", status=None).stdout.splitlines() if "NVRTC" in line
    )
    os.symlink(os.path.dirname(os.path.dirname(nvrtc.split()[1])), "old/toolkit")

    def compile_in(root):
        env = {
            **os.environ,
            "CUPOLA_CACHE_DIR": f"{root}/cache",
            "CUPOLA_TOOLKIT": f"{root}/toolkit",
        }
        cupola("compile", "k.cu", "-o", "k.cupola", "--arch", "90", "-I", f"{root}/inc", env=env)
        return {path.name: path.stat().st_ino for path in (tmp_path / root).glob("cache/*-entry")}

    stored = compile_in("old")
    shutil.move("old", "new")
    assert compile_in("new") == stored != {}


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry.unlink(),
        lambda entry: entry.write_bytes(b""),
        lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
        lambda entry: entry.write_bytes(entry.read_bytes().replace(b"%r1, 1", b"%r1, 2")),
        lambda entry: (entry.unlink(), entry.mkdir()),
        lambda entry: (entry.unlink(), os.mkfifo(entry)),
        lambda entry: shutil.rmtree(entry.parent),
        lambda entry: (shutil.rmtree(entry.parent), entry.parent.touch()),
    ],
)
def test_a_damaged_cache_still_gives_the_right_code(cache, damage):
    value_compiled("#define VALUE 1", cache)
    damage(next(cache.path.glob("*-entry")))
    assert value_compiled("#define VALUE 1", cache) == 1


def test_a_cache_that_cannot_be_written_or_raises_fails_no_compile(tmp_path, python):
    script = """
        import resource, cupola as cc
        class Broken(dict):
            def get(self, key): raise OSError
            def __setitem__(self, key, value): raise ValueError
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))  # As on a full disk.
        full, read_only = map(cc.utils.FileStreamProgramCache, [sys.argv[1], "/proc/cupola"])
        for cache in (full, read_only, Broken()):
            options = {"arch": "90", "no_cache": True}
            assert cc.Program("", "c++", options).compile("ptx", cache=cache).code
            assert len(cache) == 0
    """
    python(script, tmp_path / "cache")


def test_writers_share_a_folder_and_may_be_killed(tmp_path):
    writer = """if True:
        import random, sys, cupola as cc
        cache = cc.utils.FileStreamProgramCache(sys.argv[1], max_size_bytes=2_000_000)
        random.seed(sys.argv[2])
        for step in range(100_000):
            n = random.randrange(200)
            assert cache.get(str(n)) in (None, bytes([n]) * 50_000)
            cache[str(n)] = bytes([n]) * 50_000
            if step == 100:
                print(flush=True)"""
    command = [sys.executable, "-c", writer, tmp_path]
    for seeds in ("abc", "def"):
        writers = [subprocess.Popen([*command, seed], stdout=subprocess.PIPE) for seed in seeds]
        for process in writers:
            with process:
                process.stdout.readline()
                time.sleep(0.003)
                process.kill()
            assert process.returncode == -signal.SIGKILL
    cache = FileStreamProgramCache(tmp_path)
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("*-entry")) <= 2_000_000
    whole = [n for n in range(200) if cache.get(str(n)) == bytes([n]) * 50_000]
    assert len(whole) == len(cache) >= len(list(tmp_path.iterdir())) - 2


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert FileStreamProgramCache("~/kernels").path == tmp_path / "kernels"
