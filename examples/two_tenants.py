"""A batch job and an interactive service share one GPU, each on multiprocessors of its own.

However many blocks the batch job queues, none of them can take the service's place.
"""

import numpy as np

import cupola as cc

SOURCE = """
// Counts the primes below the number of threads, and notes which multiprocessors took part.
__global__ void count_primes(int* count, bool* used) {
  unsigned sm, n = blockIdx.x * blockDim.x + threadIdx.x, divisor = 2;
  asm("mov.u32 %0, %%smid;" : "=r"(sm));
  used[sm] = true;
  while (divisor * divisor <= n && n % divisor != 0) ++divisor;
  if (n > 1 && divisor * divisor > n) atomicAdd(count, 1);
}
"""


def main() -> None:
    gpu = cc.Device()
    ops = cc.Module(SOURCE)
    [small], rest = gpu.resources.sm.split(cc.SMResourceOptions(count=16))
    results = {}
    for name, share, blocks in (("batch", rest, 400), ("service", small, 40)):
        stream = gpu.create_context(cc.ContextOptions([share])).create_stream()
        # Arrays on the default stream would make each tenant wait for the other there.
        count, used = cc.Array(1, "int32", stream=stream), cc.Array(256, "bool", stream=stream)
        ops.count_primes[blocks, 50, stream](count, used)
        results[name] = share, count, used
    for name, (share, count, used) in results.items():
        busy = np.count_nonzero(used.to_host())
        print(f"{name}: {count.to_host()[0]} primes, on {busy} of its {share.sm_count} SMs")


if __name__ == "__main__":
    main()
