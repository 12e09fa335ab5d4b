import json
import pickle
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import cupola as cc
from cupola import graph as cg
from helpers import ONE, compile_kernel, cupola, download, pinned_int, upload

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


@pytest.fixture
def program(graph, stream, kernels):
    """x = x * 10 + a, then a loop counts a cell up to 5, and x = x * 31 + that cell."""
    x, a = graph.input_buffer("x", 4), graph.input_scalar("a", "int32")
    cells = upload(stream, [9, 2])
    again, child = graph.create_condition(1), cg.GraphDefinition()
    child.launch(ONE, kernels["append"], x, a)
    loop = graph.embed(child).while_loop(again)
    loop.body.launch(ONE, kernels["count_up_to"], cells.slice(4, 4), 1, again)
    alias = cc.Buffer.from_handle(cells.handle + 4, 4, owner=cells)
    loop.launch(ONE, kernels["mix"], x, alias, 0)
    return graph


def test_scratch_is_zeroed_contents_are_kept_and_aliases_stay_aliases(
    program, value, result, tmp_path
):
    program.save(tmp_path / "scratch.graph", contents=False)
    program.save(tmp_path / "whole.graph")
    assert result(cg.load(tmp_path / "scratch.graph"), x=value, a=1) == 31 + 1
    assert result(cg.load(tmp_path / "whole.graph"), x=value, a=0) == 320 * 31 + 3
    assert result(pickle.loads(pickle.dumps(program)), x=value, a=0) == 99230 * 31 + 3


def test_the_code_is_stored_once_and_saving_is_repeatable(program, kernels):
    stored = program.serialize()
    assert stored.count(b"\x7fELF") == 1
    assert cg.load(stored).serialize() == stored


def test_pinned_memory_and_edge_data_survive(device, stream, kernels, value, result):
    builder, (pinned, _) = device.create_graph_builder().begin_building(), pinned_int()
    x = builder.input_buffer("x", 4)
    cc.launch(builder, ONE, kernels["nothing"])
    early = cc.LaunchConfig(grid=1, block=1, programmatic_stream_serialization=True)
    cc.launch(builder, early, kernels["add"], pinned, 5)
    x.copy_from(pinned, stream=builder)
    stored = builder.end_building().graph_definition.serialize(contents=False)
    assert result(cg.load(stored), x=value) == 5
    assert cg.load(stored).serialize(contents=False) == stored


def test_callbacks_and_events_are_bound_by_name(graph, device, stream):
    seen, done = [], device.create_event({"timing_enabled": True})
    graph.record(device.create_event(), name="done").callback(print, name="log")
    stored, bound = graph.serialize(), {"callbacks": {"log": lambda: seen.append(1)}}
    cg.load(stored, events={"done": done}, **bound).instantiate().launch(stream)
    stream.sync()
    assert (seen, done - done) == ([1], 0)
    with pytest.raises(ValueError, match="event named 'done'"):
        cg.load(stored, **bound)
    with pytest.raises(ValueError, match="has no event named 'spare'"):
        cg.load(stored, events={"done": done, "spare": done}, **bound)
    with pytest.raises(ValueError, match="cannot travel alone: node 0"):
        pickle.dumps(graph)


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (
            lambda n, k, b: n.launch(ONE, k["add"], b.handle, 1),
            "kernel add.*raw address as argument 1",
        ),
        (lambda n, k, b: n.memset(b.handle, 0, 4), "memset.*raw address"),
        (lambda n, k, b: n.callback(print), "callback.*no name"),
        (lambda n, k, b: n.wait(cc.Device().create_event()), "event wait.*no name"),
    ],
)
def test_what_cannot_be_relocated_fails_the_save(graph, kernels, value, tmp_path, build, text):
    (tmp_path / "g.graph").write_text("old")
    build(graph.launch(ONE, kernels["saxpy"], 0.0, None, 0, None, 0), kernels, value)
    with pytest.raises(ValueError, match=rf"node 1 \({text}"):
        graph.save(tmp_path / "g.graph")
    assert (tmp_path / "g.graph").read_text() == "old"


def test_a_number_that_looks_like_an_address_stays_a_number(graph, stream):
    kernel = compile_kernel("__global__ void k(size_t* out, size_t n) { *out = n; }")
    allocation, out = graph.allocate(8), upload(stream, [0], np.uint64)
    node = allocation.launch(ONE, kernel, graph.input_buffer("out", 8), allocation.dptr)
    node.deallocate(allocation.dptr)
    cg.load(graph.serialize()).instantiate().launch(stream, out=out)
    assert download(stream, out, np.uint64) == [allocation.dptr]


def test_nesting_has_a_limit(graph):
    inner = graph
    for _ in range(65):
        inner = inner.embed(cg.GraphDefinition()).child_graph
    with pytest.raises(ValueError, match="limit of 64"):
        graph.serialize()


@pytest.mark.cuda(13, "its code is from that compiler")
def test_what_each_release_stored_still_runs(data, value, result):
    assert result(cg.load(data / "golden/graph-v1.graph"), x=value, a=1) == 31 + 3
    assert (
        result(pickle.loads((data / "golden/graph-v1.pickle").read_bytes()), x=value, a=0) == 10543
    )


@pytest.mark.cuda(13, "its code is from that compiler")
def test_a_file_of_version_2_still_runs(data, value, result):
    """It has a variable, a pitched copy, a launch attribute and a programmatic edge."""
    assert result(cg.load(data / "golden/graph-v2.graph"), x=value) == 100 + 1 + 3


def test_a_damaged_file_is_refused_with_the_cause(data, device):
    whole = (data / "golden/graph-v1.graph").read_bytes()
    code = (data / "golden/code-v1.cupola").read_bytes()
    for damaged, cause in [
        (whole[:-1], "truncated"),
        (whole[:-1] + b"?", "checksum"),
        (code, "another kind"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cg.load(damaged)


@needs_graphviz
def test_any_name_stays_text_in_a_picture(program):
    program.empty().name = b'<b>&lt;"\\N\n\x1b\xff\xc3\xa9'
    texts = [element.text for element in ET.fromstring(program._repr_svg_()).iter()]
    assert "empty '<b>&lt;\"\\N\\x0a\\x1b\\xff\xe9'" in texts
    assert {"input x", "while", "body", "child", "count_up_to"} <= set(texts)


@needs_graphviz
def test_the_command_line_draws_with_no_gpu(data, tmp_path, monkeypatch):
    monkeypatch.setenv("CUPOLA_DRIVER", "/nonexistent")
    stored = data / "golden/graph-v1.graph"
    for name, start in [("g.svg", b"<?xml"), ("g.png", b"\x89PNG"), ("g.dot", b"digraph")]:
        cupola("graph", "show", stored, "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    monkeypatch.setenv("PATH", "")
    assert (
        "install graphviz"
        in cupola("graph", "show", stored, "-o", tmp_path / "h.svg", status=1).stderr
    )


@pytest.mark.cuda(13, "its file has code from that compiler")
def test_the_command_line_runs_and_profiles(device, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = data / "golden/graph-v1.graph"
    np.save("x.npy", np.int32([1]))
    cupola("graph", "run", stored, "x=inout:x.npy:y.npy", "a=2")
    assert np.load("y.npy").tolist() == [12 * 31 + 3]
    assert "'a' has not been bound" in cupola("graph", "run", stored, "x=in:x.npy", status=1).stderr
    table = cupola("graph", "profile", stored, "x=in:x.npy", "a=2", "-o", "trace.json").stdout
    assert "measuring its nodes added" in table
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} == {
        "child graph",
        "kernel append",
        "while",
        "kernel mix",
    }


def test_a_profile_finds_the_critical_path(graph, stream, kernels, value, tmp_path):
    pause = compile_kernel("""__global__ void k(unsigned long long ns) {
        unsigned long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < ns);
    }""")
    first = graph.launch(ONE, kernels["add"], value, 1)
    first.launch(ONE, kernels["nothing"]).join(first.launch(ONE, pause, 30_000_000))
    profile = graph.profile(stream, repeat=3)
    timings = {node.label: node for node in profile.nodes}
    assert [label for label, node in timings.items() if node.is_critical] == [
        "kernel add",
        "kernel k",
        "empty",
    ]
    assert min(timings["kernel k"].duration, profile.total, timings["empty"].start) >= 29
    assert download(stream, value) == [8]
    profile.save(tmp_path / "shaded.dot")
    assert (tmp_path / "shaded.dot").read_text().count("penwidth") == 3
