"""The bugs of the manual's table are found, and correct kernels that resemble them are not."""

import re

import numpy as np
import pytest

from .device import DriverError, build

SHARED = "__shared__ int s[64]; int t = threadIdx.x;"
# Each runs as 4 blocks of 64 threads. `x` has 256 numbers, and `fresh` has never been written.
BUGS = {
    "no barrier before a read": (f"{SHARED} s[t] = x[t];\n x[t + 64] = s[63 - t];", "race"),
    "no barrier before a write": (
        f"{SHARED} s[t] = t; __syncthreads(); int v = s[63 - t];\n"
        "s[t] = v + 1; __syncthreads(); x[t] = s[t ^ 1];",
        "race",
    ),
    "lockstep in a warp": (
        "__shared__ volatile int s[64]; int t = threadIdx.x; s[t] = t; __syncthreads();\n"
        "if (t < 32) { s[t] += s[t + 32]; s[t] += s[t + 16]; s[t] += s[t + 8]; }"
        "if (t == 0) x[0] = s[0];",
        "race",
    ),
    "a counter without an atomic": ("if (threadIdx.x == 0) x[0] += 1;", "lost update"),
    "a histogram without atomics": ("x[threadIdx.x] += blockIdx.x + 1;", "lost update"),
    "unwritten global memory": ("x[threadIdx.x] = fresh[threadIdx.x] * 2;", "never written"),
    "unwritten shared memory": (
        f"{SHARED} if (t < 32) s[t] = t; __syncthreads(); x[t] = s[t];",
        "never written",
    ),
    "from one shared array into the next": (
        "__shared__ int a[64], b[64]; int t = threadIdx.x; b[t] = 0; __syncthreads();"
        "a[t + 1] = t; __syncthreads(); if (t) x[t] = a[t] + b[t];",
        "shared",
    ),
    "past shared memory": (f"{SHARED} s[t * 4096] = t; __syncthreads(); x[t] = s[0];", "shared"),
    "past global memory": ("x[blockIdx.x * 64 + threadIdx.x + 1] = 1;", "past the end"),
    "a shuffle from a lane that has left": (
        "int t = threadIdx.x; if (t % 32 >= 16) return; x[t] = __shfl_down_sync(0xffff, t, 8);",
        "shuffle",
    ),
}

CORRECT = {
    "one value from many threads": "__shared__ int s; s = 7; __syncthreads(); x[0] = s;",
    "a flag that any thread may set": "if (x[threadIdx.x + 1] >= 0) x[0] = 1;",
    "a sum with __syncwarp": f"{SHARED} s[t] = t; __syncthreads(); if (t < 32) "
    "for (int d = 32; d; d /= 2) { int v = s[t] + s[t + d]; __syncwarp(); s[t] = v; __syncwarp(); }"
    "if (t == 0) x[blockIdx.x] = s[0];",
    "the last block adds up": "if (threadIdx.x) return; fresh[blockIdx.x] = 1; __threadfence();"
    "if (atomicAdd(x + 1, 1) == 3) for (int i = 0; i < 4; ++i) x[0] += ((volatile int*)fresh)[i];",
    "a lock": "if (threadIdx.x) return; while (atomicCAS(x + 1, 0, 1)) {} __threadfence();"
    "x[0] += 1; __threadfence(); atomicExch(x + 1, 0);",
    "copied padding": "struct alignas(16) P { int a; char b; }; __shared__ P p[64];"
    "int t = threadIdx.x; p[t].a = t; p[t].b = 1; __syncthreads();"
    "if (blockIdx.x == 0) ((P*)x)[t] = p[63 - t];",
    "a shuffle whose idle lanes are not used": "int t = threadIdx.x; if (t % 32 >= 16) return;"
    "int v = t; for (int d = 8; d; d /= 2) v += __shfl_down_sync(0xffff, v, d);"
    "if (t == 0) x[blockIdx.x] = v;",
    "a load that the compiler widens": "__shared__ alignas(16) int s[3]; int t = threadIdx.x;"
    "if (t < 3) s[t] = t; __syncthreads(); x[blockIdx.x * 64 + t] = s[0] + s[1] + s[2];",
    "a launch that only warms up": "fresh[blockIdx.x * 64 + threadIdx.x] += 1;",
}


def run(body):
    module = build(f"KERNEL(int* x, int* fresh) {{\n{body}\n}}", "-lineinfo")
    module.run(np.zeros(256, np.int32), module.allocate(1024), grid=4, block=64)


@pytest.mark.simulator(reason="a GPU does not look for bugs")
@pytest.mark.parametrize("name", BUGS)
def test_a_bug_fails_with_its_thread_and_line(name):
    body, words = BUGS[name]
    with pytest.raises(DriverError, match=words) as raised:
        run(body)
    assert re.search(r"kernel: block \(.*thread \(.*kernel\.cu:\d", raised.value.log)


@pytest.mark.simulator(reason="a GPU does not look for bugs")
def test_a_race_gives_the_lines_of_both_accesses():
    with pytest.raises(DriverError) as raised:
        run(BUGS["no barrier before a read"][0])
    assert set(re.findall(r"kernel\.cu:(\d+)", raised.value.log)) == {"3", "4"}


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_kernel_is_let_pass(name):
    run(CORRECT[name])
