"""A saved graph computes what the original did."""

import ctypes
import os
import threading

import numpy as np
import pytest

import cupola as cc
from cupola import graph as cg
from helpers import ONE, compile_kernel, download, upload

VARIABLES = """
__constant__ int scale = 1;
__device__ int table[3] = {1, 2, 3};
__device__ int twice(int x) { return 2 * x; }
struct Mixed { int before; int* entry; int (*apply)(int); int after; };
__device__ Mixed mixed = {0, table + 1, twice, 0};
extern "C" __global__ void k(int* x) { *x = mixed.apply(scale * *mixed.entry) + mixed.after; }
"""


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
@pytest.mark.parametrize(("contents", "expected"), [(True, 2 * 5 * 20 + 7), (False, 2 * 1 * 2)])
def test_variables_are_kept_but_not_the_addresses_in_them(
    graph, stream, value, result, kind, contents, expected
):
    code = cc.Program(VARIABLES, "c++").compile(kind)
    code.get_global("scale").copy_from(np.int32([5]), stream=stream)
    code.get_global("table").copy_from(np.int32([10, 20, 30]), stream=stream)
    code.get_global("mixed").slice(24, 4).copy_from(np.int32([7]), stream=stream)
    graph.launch(ONE, code.get_kernel("k"), graph.input_buffer("x", 4))
    stored = graph.serialize(contents=contents)
    code.get_global("table").fill(0, stream=stream)
    stream.sync()
    assert result(cg.load(stored), x=value) == expected


def test_a_copy_into_a_variable_reaches_the_loaded_one(graph, stream, value, result):
    code = cc.Program(VARIABLES, "c++").compile("cubin")
    copied = graph.memcpy(code.get_global("table").slice(4, 4), upload(stream, [50]), 4)
    copied.launch(ONE, code.get_kernel("k"), graph.input_buffer("x", 4))
    assert result(cg.load(graph.serialize()), x=value) == 100


def test_only_the_given_range_is_stored_with_its_alignment(graph, stream, value, result):
    arena = upload(stream, np.frombuffer(b"SECRET!!" * 4096, np.int32))
    arena.slice(1000, 8).fill(0, stream=stream)
    kernel = compile_kernel("__global__ void k(int* x, char* p) { *x = (size_t)p % 256 + *p; }")
    graph.launch(ONE, kernel, graph.input_buffer("x", 4), arena.slice(1000, 8))
    assert b"SECRET" not in (stored := graph.serialize())
    assert result(cg.load(stored), x=value) == 1000 % 256


def test_a_view_of_an_array_is_found_again(graph, stream, value, result):
    kernel = compile_kernel("""#include <cuda/std/span>
        __global__ void k(int* x, cuda::std::span<const int> all) { for (int v : all) *x += v; }""")
    numbers = cc.Array.from_host(np.int32([1, 2, 3]), stream=stream)
    graph.launch(ONE, kernel, graph.input_buffer("x", 4), numbers)
    stored = graph.serialize()
    numbers.buffer.fill(0, stream=stream)
    assert result(cg.load(stored), x=value) == 1 + 2 + 3


def test_a_struct_that_holds_an_address_is_refused(graph, value):
    class Pair(ctypes.Structure):
        _fields_ = (("p", ctypes.c_void_p), ("n", ctypes.c_int))

    kernel = compile_kernel("struct P { int* p; int n; }; __global__ void k(P a) { *a.p = a.n; }")
    graph.launch(ONE, kernel, Pair(value.handle, 1))
    with pytest.raises(ValueError, match="address inside argument 1"):
        graph.serialize()


def test_a_file_can_go_through_a_pipe(graph, stream, value, tmp_path):
    graph.memcpy(graph.input_buffer("x", 4), upload(stream, [77]), 4)
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=graph.save, args=[pipe])
    writer.start()
    cg.load(pipe).instantiate().launch(stream, x=value)
    writer.join()
    assert download(stream, value) == [77]


@pytest.mark.hardware(reason="the simulator's device memory is the host's")
def test_saving_holds_little_of_the_data_at_once(python, tmp_path):
    grown = python(f"""
        import resource, cupola as cc
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        gpu = cc.Device(0); gpu.set_current(); stream = gpu.create_stream()
        graph = cc.graph.GraphDefinition()
        graph.memset(gpu.allocate(1 << 29, stream=stream), 0, 4)
        before = peak()
        graph.save({str(tmp_path / "large.graph")!r})
        print(peak() - before)
    """)
    assert int(grown) < 128


def test_nodes_of_one_kernel_keep_their_own_shapes_and_many_arguments(graph, stream, value, result):
    pointers = [f"p{i}" for i in range(9)]
    kernel = compile_kernel(f"""
        __global__ void k(int* x, int* {", int* ".join(pointers)}, int times) {{
          atomicAdd(x, times * (*{" + *".join(pointers)}));
        }}""")
    terms = [upload(stream, [1 << i]) for i in range(9)]
    node, x = graph, graph.input_buffer("x", 4)
    for threads, times in ((1, 1), (1, 10), (2, 100), (1, 1000)):
        node = node.launch(cc.LaunchConfig(grid=1, block=threads), kernel, x, *terms, times)
    assert result(cg.load(graph.serialize()), x=value) == 511 * 1211
