"""Whole warps with regular addresses take a quicker path, which must miss nothing at its edges."""

import numpy as np
import pytest

from .device import DriverError, build

FINDS_BUGS = pytest.mark.simulator(reason="a GPU does not look for bugs")
LANES = np.arange(32)
SKIPPED = -1
TYPES = {"char": 1, "short": 2, "int": 4, "long long": 8, "short2": 4, "int4": 16, "longlong2": 16}


def changed(places, lane, place):
    return np.where(lane == LANES, place, places)


# Which of 64 elements each lane takes.
DISTINCT = {
    "consecutive, up to the end": LANES + 32,
    "rows of 8 in falling order": 56 - LANES // 8 * 16 + LANES % 8,
    "rows of 4": LANES // 4 * 8 + LANES % 4,
    "every other": LANES * 2,
    "falling": 31 - LANES,
    **{f"consecutive but for lane {n}": changed(LANES, n, 63) for n in (0, 1, 3, 4, 8, 31)},
    **{f"consecutive without lane {n}": changed(LANES, n, SKIPPED) for n in (0, 31)},
}
SHARING = {
    "one element": LANES * 0 + 63,
    "one for each 8 lanes": 60 - LANES // 8 * 7,
    "one for each half, then consecutive": np.where(LANES < 16, 5, LANES),
    **{f"one but for lane {n}": changed(LANES * 0, n, 9) for n in (0, 1, 7, 16, 31)},
    "one without lane 9": changed(LANES * 0, 9, SKIPPED),
}
# `p` points to the 64 elements of `data`, or to a copy of them.
COPY = "__shared__ T s[64]; s[t] = data[t]; s[t + 32] = data[t + 32]; __syncwarp();"
SPACES = {
    "global": "T* p = data;",
    "shared": f"{COPY} T* p = s;",
    "generic": f"{COPY} T* p = places[0] < -1 ? data : s;",
}


def build_access(element, space, access):
    return build(
        f"using T = {element}; KERNEL(T* data, T* own, int* places) {{"
        f"int t = threadIdx.x, i = places[t]; {SPACES[space]} {access} }}"
    )


def random_elements(count, element):
    return np.random.default_rng(count).integers(1, 256, (count, TYPES[element]), np.uint8)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("element", TYPES)
def test_each_lane_loads_its_element(element, space):
    module = build_access(element, space, "if (i >= 0) own[t] = p[i];")
    data = random_elements(64, element)
    for name, places in (DISTINCT | SHARING).items():
        own = np.zeros_like(data[:32])
        module.run(data, own, places.astype(np.int32), block=32)
        np.testing.assert_array_equal(own, data[places] * (places >= 0)[:, None], name)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("element", TYPES)
def test_each_lane_stores_its_element(element, space):
    copy_back = "__syncwarp(); data[t] = p[t]; data[t + 32] = p[t + 32];"
    module = build_access(element, space, f"if (i >= 0) p[i] = own[t]; {copy_back}")
    own = random_elements(32, element)
    for name, places in DISTINCT.items():
        data = random_elements(64, element)
        expected = data.copy()
        expected[places[places >= 0]] = own[places >= 0]
        module.run(data, own, places.astype(np.int32), block=32)
        np.testing.assert_array_equal(data, expected, name)


@pytest.mark.parametrize("space", SPACES)
def test_narrow_loads_extend_their_sign(space):
    module = build_access("signed char", space, "((long long*)own)[t] = p[i];")
    data = np.arange(-64, 0, dtype=np.int8)
    for places in (LANES, LANES // 8):
        own = np.zeros(32, np.int64)
        module.run(data, own, places.astype(np.int32), block=32)
        np.testing.assert_array_equal(own, data[places])


def test_a_load_may_replace_its_own_address():
    module = build("""KERNEL(long long* x) {
      long long p = (long long)(x + threadIdx.x);
      asm volatile("ld.u64 %0, [%0];" : "+l"(p));
      x[threadIdx.x] = p + 1;
    }""")
    x = np.arange(32)
    module.run(x, block=32)
    np.testing.assert_array_equal(x, LANES + 1)


@pytest.mark.parametrize("other", ["b", "s"], ids=["another allocation", "shared memory"])
def test_the_rows_of_a_warp_may_be_in_different_places(other):
    module = build(f"""KERNEL(int* a, int* b, int* out) {{
      __shared__ int s[32];
      int t = threadIdx.x;
      s[t] = b[t];
      int* p = t & 8 ? {other} : a;
      p[t] += 1000;
      out[t] = *(volatile int*)(p + t);
    }}""")
    a, b, out = (np.int32(LANES + start) for start in (0, 100, 0))
    module.run(a, b, out, block=32)
    np.testing.assert_array_equal(out, LANES + np.where(LANES & 8, 1100, 1000))


@pytest.mark.threads
def test_blocks_that_race_see_only_values_that_were_written():
    module = build("""KERNEL(int* x, int* seen) {
      int t = threadIdx.x;
      x[t + blockIdx.x % 2 * 32] = blockIdx.x % 255 * 0x10101;
      seen[blockIdx.x * 32 + t] = blockIdx.x % 3 ? x[t + 16] : x[t / 8];
    }""")
    seen = np.zeros(20_000 * 32, np.int32)
    module.run(np.zeros(64, np.int32), seen, grid=20_000, block=32)
    np.testing.assert_array_equal(seen % 0x10101, 0)


def test_one_local_address_is_another_place_in_each_lane():
    module = build("""__device__ __noinline__ int read(int* p) { return *p; }
    KERNEL(int* x) { int own = x[threadIdx.x]; x[threadIdx.x] = read(&own) + read(x + 32); }""")
    x = np.arange(33, dtype=np.int32)
    module.run(x, block=32)
    np.testing.assert_array_equal(x[:32], LANES + 32)


@FINDS_BUGS
@pytest.mark.parametrize("access", ["own[t] = *at;", "*at = 1;"], ids=["load", "store"])
@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(
    ("offsets", "code", "lane"),
    [
        pytest.param(4 * (LANES + 33), "ILLEGAL_ADDRESS", 31, id="last lane past the end"),
        pytest.param(4 * (LANES + 63), "ILLEGAL_ADDRESS", 1, id="all but the first"),
        pytest.param(4 * (LANES - 1), "ILLEGAL_ADDRESS", 0, id="first lane before the start"),
        pytest.param(4 * (LANES - LANES // 16 * 17), "ILLEGAL_ADDRESS", 16, id="a row before it"),
        pytest.param(LANES // 24 * 256, "ILLEGAL_ADDRESS", 24, id="repeated past the end"),
        pytest.param(4 * LANES + 2, "MISALIGNED_ADDRESS", 0, id="all misaligned"),
        pytest.param(4 * LANES + LANES // 24, "MISALIGNED_ADDRESS", 24, id="a row misaligned"),
        pytest.param(LANES // 8 * 2, "MISALIGNED_ADDRESS", 8, id="repeated and misaligned"),
    ],
)
def test_the_first_bad_lane_is_named(offsets, code, lane, space, access):
    module = build_access("int", space, f"volatile int* at = (int*)((char*)p + i); {access}")
    with pytest.raises(DriverError, match=rf"thread \({lane}, 0, 0\)") as raised:
        module.run(np.zeros(64, np.int32), np.zeros(32, np.int32), np.int32(offsets), block=32)
    assert raised.value.code == code


@FINDS_BUGS
def test_addresses_that_differ_only_above_32_bits_are_not_consecutive():
    module = build("KERNEL(int* x) { x[threadIdx.x + (threadIdx.x == 5 ? 1LL << 30 : 0)] = 1; }")
    with pytest.raises(DriverError, match=r"thread \(5, 0, 0\).*invalid 4-byte write"):
        module.run(np.zeros(32, np.int32), block=32)


@FINDS_BUGS
def test_a_row_that_is_longer_than_its_allocation_is_refused():
    module = build("KERNEL(int* x) { x[threadIdx.x % 8] = 1; }")
    with pytest.raises(DriverError, match=r"thread \(3, 0, 0\).*invalid 4-byte write"):
        module.run(np.zeros(3, np.int32), block=32)


@FINDS_BUGS
@pytest.mark.parametrize("memory", ["fresh", "s"])
@pytest.mark.parametrize(
    ("written", "read", "lane"),
    [
        ("t", "t + 1", 31),
        ("t", "t / 8 * 11", 24),
        ("t + t / 24 * 8", "t", 24),
    ],
)
def test_the_lane_that_reads_unwritten_memory_is_named(written, read, lane, memory):
    module = build(f"""KERNEL(int* x, int* fresh) {{
      __shared__ int s[64];
      int t = threadIdx.x;
      {memory}[{written}] = t;
      __syncwarp();
      x[t] = {memory}[{read}] * 3;
    }}""")
    with pytest.raises(DriverError, match=rf"thread \({lane}, 0, 0\).*never written"):
        module.run(np.zeros(32, np.int32), module.allocate(256), block=32)


@FINDS_BUGS
@pytest.mark.parametrize(("read", "reader"), [("t / 8", 23), ("t", 2)])
def test_a_race_names_the_last_lane_that_read(read, reader):
    module = build(f"""KERNEL(int* x) {{
      __shared__ int s[64];
      int t = threadIdx.x;
      s[t] = t;
      __syncthreads();
      if (t < 32) x[t] = s[{read}];
      if (t == 40) s[2] = -1;
    }}""")
    with pytest.raises(DriverError, match=rf"writes what thread \({reader}, 0, 0\) read"):
        module.run(np.zeros(32, np.int32), block=64)


@FINDS_BUGS
def test_a_race_is_found_in_the_last_row_of_a_repeated_read():
    module = build("""KERNEL(int* x) {
      __shared__ int s[64];
      int t = threadIdx.x;
      s[t] = t;
      __syncthreads();
      if (t == 0) s[x[0] + 7] = -1;
      if (t >= 32) x[t] = s[t / 8];
    }""")
    with pytest.raises(DriverError, match=r"thread \(56, 0, 0\).*reads what thread \(0, 0, 0\)"):
        module.run(np.zeros(64, np.int32), block=64)


@pytest.mark.parametrize("threads", [32, 31], ids=["whole warp", "part of one"])
@pytest.mark.parametrize("kind", ["s32", "u32", "s16", "u16"])
def test_an_index_is_scaled_by_a_power_of_two(kind, threads):
    bits = int(kind[1:])
    narrow, wide = (np.dtype(f"{kind[0].replace('s', 'i')}{n // 8}") for n in (bits, 2 * bits))
    factors = np.array([1, 4, 1 << bits - 2, 1 << bits - 1]).astype(narrow)
    names = {16: ("short", "h"), 32: ("int", "r"), 64: ("long long", "l")}
    (source, source_letter), (result, result_letter) = names[bits], names[2 * bits]
    steps = "".join(
        f'asm("mad.wide.{kind} %0, %1, {int(factor) % (1 << bits)}, 7;"'
        f' : "={result_letter}"(out[t * 4 + {i}]) : "{source_letter}"(x[t]));'
        for i, factor in enumerate(factors)
    )
    module = build(f"KERNEL({source}* x, {result}* out) {{ int t = threadIdx.x; {steps} }}")
    x = np.random.default_rng(1).integers(0, 1 << bits, threads).astype(narrow)
    out = np.zeros((threads, 4), wide)
    module.run(x, out, block=threads)
    np.testing.assert_array_equal(out, np.outer(x.astype(wide), factors.astype(wide)) + 7)
