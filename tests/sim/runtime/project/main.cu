// A program that knows nothing of Cupola.

#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <cstdio>
#include <cub/block/block_reduce.cuh>

__device__ int scaled(int x);
__device__ int total;

__global__ void fill(int* x) { x[threadIdx.x] = scaled(threadIdx.x); }

__global__ void add_up(const int* x) {
  const int sum = cub::BlockReduce<int, 128>().Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) total = sum;
}

int main() {
  thrust::device_vector<int> x(128);
  fill<<<1, 128>>>(x.data().get());
  add_up<<<1, 128>>>(x.data().get());
  int sum = 0;
  cudaMemcpyFromSymbol(&sum, total, sizeof sum);
  thrust::inclusive_scan(x.begin(), x.end(), x.begin());
  std::printf("%d %d %s\n", sum, int{x[10]}, cudaGetErrorName(cudaGetLastError()));
}
