"""Tunes a matrix transpose over its tile and its padding, and calls the winner."""

import numpy as np

import cupola as cc

SOURCE = """
template <int kTile, int kPadding, class T>
__global__ void transpose(const T* in, T* out, int n) {
  __shared__ T tile[kTile][kTile + kPadding];
  const int left = blockIdx.x * kTile, top = blockIdx.y * kTile;
  for (int y = threadIdx.y; y < kTile; y += blockDim.y)
    tile[y][threadIdx.x] = in[(top + y) * n + left + threadIdx.x];
  __syncthreads();
  for (int y = threadIdx.y; y < kTile; y += blockDim.y)
    out[(left + y) * n + top + threadIdx.x] = tile[threadIdx.x][y];
}"""


def main() -> None:
    n = 128 if cc.simulator.is_enabled() else 4096
    host = np.random.default_rng(0).random((n, n), np.float32)
    matrix, result = cc.Array.from_host(host), cc.Array((n, n), np.float32)
    best = cc.tune(
        cc.Program(SOURCE, "c++"),
        "transpose<{TILE}, {PADDING}>",
        [matrix, result, n],
        values={"TILE": [16, 32], "PADDING": [0, 1], "ROWS": [4, 8]},
        grid=lambda v: (n // v["TILE"], n // v["TILE"]),
        block=lambda v: (v["TILE"], v["ROWS"]),
        reference={1: host.T},
    )
    print(best.table())
    best(matrix, result, n)
    print("right" if (result.to_host() == host.T).all() else "wrong")


if __name__ == "__main__":
    main()
