"""Kernels that join the instructions of tensor cores, clusters and asynchronous copies."""

import numpy as np
import pytest
from cuda.bindings import driver

from .device import DriverError, Module, build, check, compile_cuda

pytestmark = pytest.mark.usefixtures("toolkit_headers")
random = np.random.default_rng(0)


def small(*shape):
    """Products and sums of these are exact in every type."""
    return random.integers(-3, 4, shape)


@pytest.mark.parametrize("b_layout", ["row_major", "col_major"])
@pytest.mark.parametrize(
    ("m", "n", "k", "element", "stored", "total", "dtype"),
    [
        (16, 16, 16, "half", "half", "float", np.float16),
        (32, 8, 16, "half", "half", "half", np.float16),
        (8, 32, 16, "signed char", "signed char", "int", np.int8),
        (16, 16, 8, "precision::tf32", "float", "float", np.float32),
        (8, 8, 4, "double", "double", "double", np.float64),
    ],
)
def test_wmma(m, n, k, element, stored, total, dtype, b_layout):
    result = {"float": np.float32, "half": np.float16, "int": np.int32, "double": np.float64}[total]
    a, b, c = small(32, 32).astype(dtype), small(32, 32).astype(dtype), small(m, n).astype(result)
    expected = a[:m, :k].astype(float) @ (b if b_layout == "row_major" else b.T)[:k, :n] + c
    build(f"""#include <mma.h>
        using namespace nvcuda::wmma;
        KERNEL(const {stored}* a, const {stored}* b, {total}* c) {{
          fragment<matrix_a, {m}, {n}, {k}, {element}, row_major> x;
          fragment<matrix_b, {m}, {n}, {k}, {element}, {b_layout}> y;
          fragment<accumulator, {m}, {n}, {k}, {total}> z;
          load_matrix_sync(x, a, 32);
          load_matrix_sync(y, b, 32);
          load_matrix_sync(z, c, {n}, mem_row_major);
          mma_sync(z, x, y, z);
          store_matrix_sync(c, z, {n}, mem_row_major);
        }}""").run(a, b, c, block=32)
    np.testing.assert_array_equal(c, expected)


WGMMA = r"""
// Rows of 128 bytes, whose 16-byte pieces are swizzled by the row's number.
__device__ void stage(unsigned char* to, const unsigned char* from, int rows) {
  for (int i = threadIdx.x; i < rows * 128; i += 128) to[i ^ (i >> 7 & 7) << 4] = from[i];
}
__device__ unsigned long long describe(const void* tile) {
  return (__cvta_generic_to_shared(tile) & 0x3FFFF) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}
extern "C" __global__ void kernel(const unsigned char* a, const unsigned char* b, TOTAL* c) {
  __shared__ alignas(1024) unsigned char x[64 * 128], y[8 * 128];
  stage(x, a, 64);
  stage(y, b, 8);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  TOTAL d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int k = 0; k < 128; k += 32)
    asm volatile("wgmma.mma_async.sync.aligned." FORM " {%0, %1, %2, %3}, %4, %5, 1" REST ";"
                 : REG(d[0]), REG(d[1]), REG(d[2]), REG(d[3])
                 : "l"(describe(x + k)), "l"(describe(y + k)));
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile(WAIT : REG(d[0]), REG(d[1]), REG(d[2]), REG(d[3])::"memory");
  int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  for (int i = 0; i < 4; ++i) c[(row + i / 2 * 8) * 8 + column + i % 2] = d[i];
}
"""
E4M3 = np.array([0xC4, 0xC0, 0xB8, 0, 0x38, 0x40, 0x44], np.uint8)
WGMMA_FORMS = {
    "m64n8k16.f32.f16.f16": (64, ", 1, 1, 0, 0", lambda x: x.astype(np.float16)),
    "m64n8k16.f32.bf16.bf16": (64, ", 1, 1, 0, 0", lambda x: x.astype("f4").view("u2")[:, 1::2]),
    "m64n8k8.f32.tf32.tf32": (32, ", 1, 1", lambda x: x.astype(np.float32)),
    "m64n8k32.f32.e4m3.e4m3": (128, ", 1, 1", lambda x: E4M3[x + 3]),
    "m64n8k32.s32.s8.s8": (128, "", lambda x: x.astype(np.int8)),
}


def run_wgmma(form, wait="wgmma.wait_group.sync.aligned 0;"):
    major = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    if check(driver.cuDeviceGetAttribute(major, 0)) != 9:
        pytest.skip("only Hopper has wgmma")
    k, rest, encode = WGMMA_FORMS[form]
    total, register = ("int", "r") if "s32" in form else ("float", "f")
    macros = (
        f'FORM "{form}"',
        f'REST "{rest}"',
        f"TOTAL {total}",
        f'REG "+{register}"',
        f'WAIT "{wait}"',
    )
    source = "".join(f"#define {macro}\n" for macro in macros) + WGMMA
    a, b, c = small(64, k), small(8, k), np.zeros((64, 8), f"{total}32")
    Module(compile_cuda(source, arch="90a")).run(encode(a).copy(), encode(b).copy(), c, block=128)
    np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize("form", WGMMA_FORMS)
def test_wgmma(form):
    run_wgmma(form)


@pytest.mark.simulator(reason="a GPU may have finished by chance")
def test_a_wgmma_that_is_not_waited_for_is_reported():
    with pytest.raises(DriverError, match="has not been waited for"):
        run_wgmma("m64n8k16.f32.f16.f16", wait="")


def test_blocks_of_a_cluster_share_their_memory():
    x = np.zeros((8, 2), np.int32)
    build("""#include <cooperative_groups.h>
        extern "C" __global__ void __cluster_dims__(4, 1, 1) kernel(int* x) {
          auto cluster = cooperative_groups::this_cluster();
          __shared__ int own, total;
          if (threadIdx.x == 0) own = blockIdx.x, total = 0;
          cluster.sync();
          atomicAdd(cluster.map_shared_rank(&total, 0), 1);
          int next = *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % 4);
          cluster.sync();
          if (threadIdx.x == 0) x[2 * blockIdx.x] = next, x[2 * blockIdx.x + 1] = total;
        }""").run(x, grid=8, block=64)
    assert x.T.tolist() == [[1, 2, 3, 0, 5, 6, 7, 4], [256, 0, 0, 0] * 2]


def test_a_barrier_counts_the_bytes_of_a_bulk_copy():
    x = np.arange(256, dtype=np.int32)
    build("""#include <cuda/barrier>
        KERNEL(int* x) {
          __shared__ alignas(16) int s[256];
          #pragma nv_diag_suppress static_var_with_dynamic_init
          __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
          if (threadIdx.x == 0) init(&barrier, 256);
          __syncthreads();
          if (threadIdx.x == 0) cuda::memcpy_async(s, x, cuda::aligned_size_t<16>(1024), barrier);
          barrier.arrive_and_wait();
          x[threadIdx.x] = s[255 - threadIdx.x];
        }""").run(x, block=256)
    assert x.tolist() == list(range(256))[::-1]


@pytest.mark.parametrize("swizzle", [0, 3])
def test_a_tensor_map_loads_a_tile_with_zeros_past_the_edge(swizzle):
    image, tile = np.arange(1, 1 + 20 * 48, dtype=np.int32).reshape(20, 48), np.zeros((8, 32), "i4")
    memory = check(driver.cuMemAlloc(image.nbytes))
    check(driver.cuMemcpyHtoD(memory, image.ctypes.data, image.nbytes))
    u32, u64 = driver.cuuint32_t, driver.cuuint64_t
    encoded = check(
        driver.cuTensorMapEncodeTiled(
            driver.CUtensorMapDataType(3), 2, memory, [u64(48), u64(20)], [u64(192)],
            [u32(32), u32(8)], [u32(1), u32(1)], driver.CUtensorMapInterleave(0),
            driver.CUtensorMapSwizzle(swizzle), driver.CUtensorMapL2promotion(0),
            driver.CUtensorMapFloatOOBfill(0),
        )
    )  # fmt: skip
    opaque = np.array([int(word) for word in encoded.opaque], np.uint64)
    build(r"""KERNEL(const void* map, int* out) {
          __shared__ alignas(1024) int tile[256];
          __shared__ unsigned long long barrier;
          unsigned to = __cvta_generic_to_shared(tile), bar = __cvta_generic_to_shared(&barrier);
          if (threadIdx.x == 0) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
              "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;"
              "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
              " [%1], [%2, {24, 16}], [%0];" :: "r"(bar), "r"(to), "l"(map) : "memory");
          }
          __syncthreads();
          asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0;"
                       "@!p bra again; }" :: "r"(bar) : "memory");
          out[threadIdx.x] = tile[threadIdx.x];
        }""").run(opaque, tile, block=256)
    expected = np.pad(image[16:, 24:], ((0, 4), (0, 8)))
    for row in range(8 if swizzle else 0):
        expected[row] = expected[row][np.arange(32) ^ row << 2]
    np.testing.assert_array_equal(tile, expected)
