"""numba-cuda: a kernel on its own stream, device code linked from C++, and unloading code."""

import gc

import numpy as np
from numba import cuda

twice = cuda.declare_device(
    "twice",
    "int32(int32)",
    link=cuda.CUSource(
        'extern "C" __device__ int twice(int* out, int x) { *out = 2 * x; return 0; }'
    ),
)


def run_a_fresh_kernel():
    @cuda.jit
    def fill(values):
        values[cuda.grid(1)] = twice(cuda.grid(1))

    stream = cuda.stream()
    values = cuda.to_device(np.zeros(4, np.int32), stream=stream)
    fill[1, 4, stream](values)
    on_host = values.copy_to_host(stream=stream)
    stream.synchronize()
    assert on_host.tolist() == [0, 2, 4, 6]


for _ in range(2):
    run_a_fresh_kernel()
    # Numba unloads the code through its handle, and then loads the same code again.
    cuda.current_context().reset()
    gc.collect()
