"""An overrun from one local array into the next is found, and moving them apart harms nothing."""

import numpy as np
import pytest

from .device import HEADER, DriverError, Module, build

FINDS_BUGS = pytest.mark.simulator(reason="a GPU does not look for bugs")
OPTIMIZED_OR_DEBUG = pytest.mark.parametrize("option", ["-lineinfo", "-G"])
PRELUDE = """
__device__ __noinline__ void fill(int* p, int n) { for (int i = 0; i < n; ++i) p[i] = i; }
__device__ __noinline__ int sum(const int* p, const int* end) {
  int total = 0;
  while (p != end) total += *p++;
  return total;
}
struct Pair { int a[8], b[8]; };
__device__ __noinline__ int pick(Pair pair, int i) { return pair.a[i] + pair.b[i]; }
__device__ __noinline__ int dive(int n, int* above) {
  int a[2], b[2];
  fill(a, 2), fill(b, 2);
  return n == 0 ? 0 : dive(n - 1, a) + above[1] + b[n % 2];
}
"""
TWO = "int a[8], b[8]; for (int i = 0; i < 8; ++i) a[i] = x[i], b[i] = -x[i];"
USE = "x[0] = a[x[1]] + b[x[2]];"

# `x[i]` is `i`, which the compiler cannot know.
WRITE, READ = "invalid write outside a local array", "a read outside a local array"
BUGS = {
    "a write past the end": (f"{TWO} a[x[8]] = 1; {USE}", WRITE),
    "a write well past the end": (f"{TWO} a[x[31] + 40] = 1; {USE}", WRITE),
    "a write before the start": (f"{TWO} b[-x[1]] = 1; {USE}", WRITE),
    "a read past the end": (f"{TWO} x[0] = a[x[8]] + b[x[2]];", READ),
    "a read before the start": (f"{TWO} x[0] = a[x[1]] + b[-x[1]];", READ),
    "a write in a callee": (f"{TWO} fill(a, x[9]); {USE}", WRITE),
    "a write in a callee, past the last array": (f"{TWO} fill(b, x[9]); {USE}", WRITE),
    "among many arrays": (
        "int a[2], b[2], c[2], d[2], e[2], f[2];"
        "fill(a, 2); fill(b, 2); fill(c, 2); fill(d, 2); fill(e, x[3]); fill(f, 2);"
        "x[0] = a[1] + b[1] + c[1] + d[1] + e[1] + f[1];",
        WRITE,
    ),
    "bytes": (
        "char a[5], b[5]; for (int i = 0; i < 5; ++i) a[i] = x[i], b[i] = -x[i];"
        f"a[x[5]] = 1; {USE}",
        WRITE,
    ),
}

CORRECT = {
    "the first and last elements": (
        f"{TWO} a[x[7]] += 10; b[x[0]] += 100; x[0] = a[x[7]] + b[x[0]] + a[x[0]] + b[x[7]];",
        110,
    ),
    "a struct of arrays, walked as a whole": (
        "Pair p; int c[4]; fill((int*)&p, x[16]); fill(c, x[4]); x[0] = p.b[x[7]] + c[x[3]];",
        18,
    ),
    "a pointer to the middle of an array": (
        "int a[16], c[4]; int* half = a + 8; fill(a, x[16]); fill(c, x[4]);"
        "half[-x[1]] = 50; x[0] = sum(half - x[2], half + 2) + a[x[9]] + c[x[1]];",
        83,
    ),
    "rows of a matrix": (
        "int m[4][4], c[4]; fill(m[1], x[12]); fill(c, x[4]); x[0] = m[3][x[3]] + c[x[1]];",
        12,
    ),
    "a pointer just past the end": (f"{TWO} x[0] = sum(a, a + 8) - sum(b, b + x[8]);", 56),
    "the distance between two arrays": (
        f"{TWO} volatile size_t apart = (size_t)b - (size_t)a;"
        "x[0] = ((int*)((size_t)a + apart))[x[3]];",
        -3,
    ),
    "a read past the end that is not used": (
        f"{TWO} int next = ((volatile int*)a)[x[8]]; x[0] = x[1] ? b[x[2]] : next;",
        -2,
    ),
    "arrays in separate scopes": (
        "{ int a[4]; fill(a, x[4]); x[0] = a[x[3]]; }"
        "{ int b[16], c[2]; fill(b, x[16]); fill(c, x[2]); x[0] += b[x[15]] + c[x[1]]; }",
        19,
    ),
    "a struct passed by value": (
        "Pair p; int c[4]; fill(p.a, x[8]); fill(p.b, x[8]); fill(c, x[4]);"
        "x[0] = pick(p, x[7]) + c[x[2]];",
        16,
    ),
    "an aligned array": (
        "int a[3]; alignas(256) int b[3]; fill(a, x[3]); fill(b, x[3]);"
        "volatile size_t address = (size_t)b; x[0] = address % 256 + a[x[2]] + b[x[1]];",
        3,
    ),
    "recursion": ("int a[2]; fill(a, 2); x[0] = dive(x[4], a);", 6),
}


def run(body, option):
    x = np.arange(32, dtype=np.int32)
    build(f"{PRELUDE}KERNEL(int* x) {{ {body} }}", option).run(x)
    return x[0]


@FINDS_BUGS
@OPTIMIZED_OR_DEBUG
@pytest.mark.parametrize("name", BUGS)
def test_an_overrun_fails_with_its_thread_and_line(name, option):
    body, words = BUGS[name]
    with pytest.raises(DriverError, match=rf"thread \(0, 0, 0\), \S*kernel\.cu:\d+: .*{words}"):
        run(body, option)


@FINDS_BUGS
def test_the_report_names_the_lane_and_the_distance():
    module = build(f"KERNEL(int* x) {{ {TWO} a[x[threadIdx.x] / 20 * 9] = 1; {USE} }}")
    with pytest.raises(DriverError, match=r"thread \(20, 0, 0\).*4 bytes past the 32 bytes"):
        module.run(np.arange(32, dtype=np.int32), block=32)


@OPTIMIZED_OR_DEBUG
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_kernel_gives_its_result(name, option):
    body, expected = CORRECT[name]
    assert run(body, option) == expected


@OPTIMIZED_OR_DEBUG
def test_printf_finds_its_arguments_among_arrays(option, capfd):
    run(f'{TWO} printf("%d %d %lld\\n", a[x[3]], b[x[4]], 5LL);', option)
    assert capfd.readouterr().out == "3 -4 5\n"


@pytest.mark.simulator(reason="a GPU would set aside this much for every thread that it can hold")
def test_gaps_do_not_count_against_the_stack():
    body = (
        "volatile int a[65536], b[65536]; a[x[1]] = 1; b[x[2] + 65533] = 2;"
        "x[0] = a[x[1]] + b[x[2] + 65533];"
    )
    assert run(body, "-lineinfo") == 3


def test_a_depot_that_no_compiler_wrote_stays_in_one_piece():
    module = Module(f"""{HEADER}
    .entry kernel(.param .u64 out) {{
      .local .align 4 .b8 __local_depot0[8];
      .reg .b64 %SPL;
      .reg .b64 %rd<3>;
      .reg .b32 %r;
      mov.u64 %SPL, __local_depot0;
      add.u64 %rd0, %SPL, 4;
      st.local.u32 [%rd0], 7;
      mov.u64 %rd1, %SPL;
      ld.local.u32 %r, [%rd1+4];
      ld.param.u64 %rd2, [out];
      st.u32 [%rd2], %r;
    }}""")
    out = np.zeros(1, np.int32)
    module.run(out)
    assert out[0] == 7
