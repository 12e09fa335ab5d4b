"""Every public call, with ordinary and with wrong arguments, comes out as it does in cuda.core."""

import inspect
import json
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import compat_calls
import pytest
from compat_signatures import signature_of

core = pytest.importorskip("cuda.core", reason="cuda.core is not installed")
if not core.__version__.startswith("1.3."):
    pytest.skip(f"needs cuda.core 1.3, not {core.__version__}", allow_module_level=True)

CALLS, SAMPLES = compat_calls.__file__, compat_calls.SAMPLES
SEED = int(os.environ.get("CUPOLA_TEST_SEED", "1"))
WRONG = ["None", "-1", "0", "'x'", "2.5", "()", "1 << 70", "object()"]
WRONG_FOR_EACH = 2
REFUSALS = {
    f"raises {name}Error"
    for name in ("Type", "Value", "Overflow", "Buffer", "Runtime", "FileNotFound")
}
ACCEPTED_HERE = re.compile(r"^context\.(close|create_stream)|\.embed\(")
OF_THE_WRONG_KIND = re.compile(r"launch\(|from_cuda_array_interface")

# For a parameter by its name, or by its function's too.
ORDINARY = {
    **{name: name for name in SAMPLES},
    **dict.fromkeys(["size", "new_size", "width", "pitch_bytes", "block_size"], "32"),
    **dict.fromkeys(["count", "level", "value", "num_channels", "height", "num_levels"], "1"),
    **dict.fromkeys(["grid", "block", "num_blocks_per_multiprocessor"], "1"),
    **dict.fromkeys(["device_id", "peer", "index", "block_size_limit"], "0"),
    **dict.fromkeys(["dynamic_shared_memory_size", "dynamic_shared_memory_needed"], "0"),
    **dict.fromkeys(["shape", "box_dim"], "(4, 4)"),
    "src": "other", "dst": "buffer", "buf": "grown", "event_or_stream": "event", "tensor": "view",
    "source": "definition", "mipmapped_array": "mipmap", "format": "'float32'", "name": "'put'",
    "target_type": "'cubin'", "backend": "'nvrtc'", "module": "PTX", "code_type": "'c++'",
    "key": "b'k'", "items": "{b'k': b'v'}", "obj": "np.zeros(3)", "stream_ptr": "-1", "fn": "int",
    "location": "device", "ptr": "int(buffer.handle)", "dptr": "alloc_node.dptr", "itemsize": "4",
    "debug_dot_print.path": "'graph.dot'", "FileStreamProgramCache.path": "'cache'",
    "Program.code": "SOURCE", "make_program_cache_key.code": "SOURCE",
    "make_program_cache_key.options": "program_options", "split.options": "cc.SMResourceOptions(8)",
    "create_opaque_array.options": "array_options", "create_stream.obj": "None",
    "create_mipmapped_array.options": "mipmap_options", "record.event": "event",
    "from_handle.handle": "stream.handle",
}  # fmt: skip
# These would take down the process, or its memory, under either library. For a bus id, cuda.core
# needs NVIDIA's own runtime, and the processes on a GPU come and go.
LEFT_OUT = re.compile(
    r"\.deallocate\(ptr|[Kk]ernel\.from_handle|board\.(set|clear)_|^device\.pci|_processes$"
)


def calls_of(callee, function):
    """One with ordinary arguments, and for each parameter some with a wrong one in its place."""
    signature = signature_of(function)
    if signature is None:
        return
    owner = callee.rpartition(".")[2]
    named = [
        p
        for p in signature.parameters.values()
        if p.name not in ("self", "cls") and "VAR" not in p.kind.name
    ]
    ordinary = {}
    for p in named:
        if known := ORDINARY.get(f"{owner}.{p.name}") or (
            ORDINARY.get(p.name)
            if p.default is p.empty or p.name in ("grid", "block", "stream_ptr", "itemsize")
            else None
        ):
            ordinary[p.name] = known
        elif p.default is p.empty:
            return

    def call(arguments):
        places = {p.name for p in named if p.kind == p.POSITIONAL_ONLY}
        parts = (text if name in places else f"{name}={text}" for name, text in arguments.items())
        return f"{callee}({', '.join(parts)})"

    yield call(ordinary)
    for p in named:
        for wrong in random.Random(f"{SEED} {callee} {p.name}").sample(WRONG, WRONG_FOR_EACH):
            yield f"{call({**ordinary, p.name: wrong})}  # {wrong}"


def expressions():
    for module in ("cc", "cc.graph", "cc.texture", "cc.utils", "cc.system"):
        home = eval(module, {"cc": core})
        for name in home.__all__:
            function = getattr(home, name)
            is_error = inspect.isclass(function) and issubclass(function, BaseException)
            if callable(function) and not is_error:
                yield from calls_of(f"{module}.{name}", function)
    kinds = outcomes([f"type({sample}).__name__" for sample in SAMPLES])
    for sample, kind in zip(SAMPLES, kinds, strict=True):
        homes = (core, core.graph, core.texture, core.utils, core._module, core._device)
        kind = (
            core.system.Device
            if sample == "board"
            else next(getattr(home, kind[1:-1]) for home in homes if hasattr(home, kind[1:-1]))
        )
        for name in dir(kind):
            if name.startswith("_"):
                continue
            if callable(member := getattr(kind, name)):
                yield from calls_of(f"{sample}.{name}", member)
                continue
            yield f"{sample}.{name}"
            if hasattr(kind, "is_closed"):
                yield f"({sample}.close(), {sample}.{name})[1]"


def outcomes(lines, *switch):
    """A crash is an outcome too, after which a new process goes on."""
    found = []
    while len(found) < len(lines):
        rest = "\n".join(lines[len(found) :])
        result = subprocess.run(
            [sys.executable, *switch, CALLS],
            input=rest,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert result.returncode <= 0, result.stderr
        found += map(json.loads, result.stdout.splitlines())
        found += ["crashes"] * (result.returncode < 0 and len(found) < len(lines))
    return found


def is_listed(expression, theirs, ours):
    """Whether docs/compatibility.md has the difference. Each rule is one row there."""
    wrong = expression.partition("  # ")[2]
    is_refused = ours in REFUSALS
    return (
        (is_refused and wrong and (theirs.startswith("raises") or wrong not in ("None", "0")))
        or (is_refused and wrong and re.search(r"\.from_\w+\(module|extra_digest", expression))
        or (wrong and theirs.startswith("raises") and ours.endswith("Options"))
        or (is_refused and theirs.startswith("raises") and OF_THE_WRONG_KIND.search(expression))
        or (".close(), " in expression and "raises RuntimeError" in (theirs, ours))
        or (ACCEPTED_HERE.search(expression) and theirs.startswith("raises"))
        or ("available_dynamic_shared" in expression and not wrong and int(ours) > int(theirs))
    )


def are_addresses(expression, *answers):
    """Where Python is not position-independent, its heap lies too low to be told by size."""
    is_handle = re.search(r"\.handle\b(\)\[1\])?$", expression)
    return is_handle and all(re.fullmatch(r"a large int|\d{7,}", answer) for answer in answers)


@pytest.mark.simulator(
    "wrong arguments may spoil a GPU's context, and some calls use managed memory"
)
def test_both_libraries_answer_alike(monkeypatch):
    monkeypatch.setenv("CUPOLA_SIM_CHECKS", "0")
    lines = [line for line in expressions() if not LEFT_OUT.search(line)]
    with ThreadPoolExecutor() as pool:
        theirs, ours = pool.map(
            lambda switch: outcomes(lines, *switch), [(), ("-m", "cupola.compat")]
        )
    assert len(lines) > 1500 and "crashes" not in ours
    differences = [
        row
        for row in zip(lines, theirs, ours, strict=True)
        if row[1] != row[2] and not is_listed(*row) and not are_addresses(*row)
    ]
    assert not differences, "\n".join(" | ".join(row) for row in differences)
