// C = A B for square matrices of a side that every tile divides. Each thread computes ROWS by
// COLUMNS.

extern "C" __global__ void product(const float* a, const float* b, float* c, int n) {
  constexpr int kHeight = block_size_y * ROWS, kWidth = block_size_x * COLUMNS;
  constexpr int kThreads = block_size_x * block_size_y;
  __shared__ float a_tile[kHeight][DEPTH], b_tile[DEPTH][kWidth];
  const int thread = threadIdx.y * block_size_x + threadIdx.x;
  const int top = blockIdx.y * kHeight, left = blockIdx.x * kWidth;
  float sums[ROWS][COLUMNS] = {};
  for (int start = 0; start < n; start += DEPTH) {
    for (int i = thread; i < kHeight * DEPTH; i += kThreads)
      a_tile[i / DEPTH][i % DEPTH] = a[(top + i / DEPTH) * n + start + i % DEPTH];
    for (int i = thread; i < DEPTH * kWidth; i += kThreads)
      b_tile[i / kWidth][i % kWidth] = b[(start + i / kWidth) * n + left + i % kWidth];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
#pragma unroll
      for (int i = 0; i < ROWS * COLUMNS; ++i) {
        sums[i / COLUMNS][i % COLUMNS] += a_tile[threadIdx.y + i / COLUMNS * block_size_y][k] *
                                          b_tile[k][threadIdx.x + i % COLUMNS * block_size_x];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < ROWS * COLUMNS; ++i) {
    c[(top + threadIdx.y + i / COLUMNS * block_size_y) * n + left + threadIdx.x +
      i % COLUMNS * block_size_x] = sums[i / COLUMNS][i % COLUMNS];
  }
}
