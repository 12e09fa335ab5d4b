"""A matrix product whose tiles are fetched by the tensor memory accelerator of Hopper.

One thread asks for both tiles and the block waits on a barrier. No thread computes an address or
tests a bound for them: what lies outside a matrix arrives as zeros.
"""

import numpy as np

import cupola as cc

SOURCE = r"""
#include <cuda.h>
constexpr int kTile = 16;

__device__ unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

__device__ void fetch(void* tile, const CUtensorMap& map, int x, int y, unsigned barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];"
               :: "r"(shared_address(tile)), "l"(&map), "r"(x), "r"(y), "r"(barrier) : "memory");
}

__device__ void wait(unsigned barrier, unsigned phase) {
  for (unsigned done = 0; !done;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                 " selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(barrier), "r"(phase) : "memory");
}

__global__ void matmul(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                       float* c, int m, int n, int k) {
  __shared__ alignas(128) float left[kTile][kTile];
  __shared__ alignas(128) float right[kTile][kTile];
  __shared__ unsigned long long state;
  const unsigned barrier = shared_address(&state);
  const bool leads = threadIdx.x == 0 && threadIdx.y == 0;
  if (leads) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(barrier) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
  }
  const int top = blockIdx.y * kTile, first = blockIdx.x * kTile;
  float sum = 0;
  for (int step = 0; step * kTile < k; ++step) {
    __syncthreads();
    if (leads) {
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                   :: "r"(barrier), "n"(2 * sizeof left) : "memory");
      fetch(left, a, step * kTile, top, barrier);
      fetch(right, b, first, step * kTile, barrier);
    }
    wait(barrier, step % 2);
    for (int i = 0; i < kTile; ++i) sum += left[threadIdx.y][i] * right[i][threadIdx.x];
  }
  const int row = top + threadIdx.y, column = first + threadIdx.x;
  if (row < m && column < n) c[row * n + column] = sum;
}
"""
TILE = (16, 16)


def main() -> None:
    m, n, k = 50, 36, 44
    random = np.random.default_rng(1)
    a, b = (random.integers(-9, 10, shape).astype(np.float32) for shape in ((m, k), (k, n)))
    left, right = (cc.TensorMapDescriptor.tiled(cc.Array.from_host(each), TILE) for each in (a, b))
    product = cc.Array((m, n), "float32")
    cc.Module(SOURCE).matmul.cover((n, m), block=TILE)(left, right, product, m, n, k)
    print("right" if np.array_equal(product.to_host(), a @ b) else "wrong")


if __name__ == "__main__":
    main()
