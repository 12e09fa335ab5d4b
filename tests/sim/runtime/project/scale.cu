__constant__ int factor = 3;

__device__ int scaled(int x) { return x * factor; }
