"""Copies boxes through tensor maps of every kind. On a GPU, this prints recorded_boxes.json."""

import itertools
import json

import numpy as np

import cupola as cc
from cupola.texture import TensorMapOOBFill, TensorMapSwizzle

SOURCE = r"""
#include <cuda.h>
__global__ void load(const __grid_constant__ CUtensorMap map, int x, int y, int z, int size,
                     unsigned char* out) {
  __shared__ alignas(1024) unsigned char tile[2048];
  __shared__ unsigned long long state;
  unsigned barrier = __cvta_generic_to_shared(&state), to = __cvta_generic_to_shared(tile);
  unsigned done = 0;
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;"
               "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %6;"
               "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%1], [%2, {%3, %4, %5}], [%0];"
               :: "r"(barrier), "r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(size) : "memory");
  for (int tries = 0; !done; ++tries) {
    if (tries == 1000) __trap();
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0, 100000;"
                 " selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(barrier) : "memory");
  }
  for (int i = 0; i < size; ++i) out[i] = tile[i];
}
__global__ void store(const __grid_constant__ CUtensorMap map, int x, int y, int z, int size) {
  __shared__ alignas(1024) unsigned short tile[1024];
  for (int i = 0; i < size / 2; ++i) tile[i] = 0x8000 + i;
  asm volatile("fence.proxy.async;"
               "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];"
               "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
               :: "r"((unsigned)__cvta_generic_to_shared(tile)), "l"(&map), "r"(x), "r"(y), "r"(z)
               : "memory");
}"""
ROW_BYTES = 160


def cases():
    """Each is a kernel, an element type, a box, its corner, and the map's options."""
    rows = {"SWIZZLE_32B": 16, "SWIZZLE_64B": 32, "SWIZZLE_128B": 64, "NONE": 8}
    for kernel, (swizzle, row) in itertools.product(("load", "store"), rows.items()):
        yield kernel, "float16", (1, 8, row), (1, 2, 24), {"swizzle": swizzle}
    for dtype in ("float16", "float32", "float64"):
        yield "load", dtype, (2, 2, 8), (-1, 8, 16), {"oob_fill": "NAN_REQUEST_ZERO_FMA"}
    yield "load", "uint8", (2, 3, 32), (0, -1, -16), {}
    yield "load", "float32", (2, 5, 4), (0, 1, 4), {"element_strides": (2, 2, 1)}


def name_of(case):
    *facts, options = case
    return " ".join([*map(str, facts), *(f"{key}={value}" for key, value in options.items())])


def sample(ops, case):
    """The tile after a load, or the second slice of the array after a store, in hexadecimal."""
    kernel, dtype, box, corner, options = case
    kinds = {"swizzle": TensorMapSwizzle, "oob_fill": TensorMapOOBFill}
    chosen = {key: kinds[key][value] if key in kinds else value for key, value in options.items()}
    values = np.arange(1, 1 + 9 * ROW_BYTES, dtype=np.uint16).view(dtype).reshape(2, 9, -1)
    array = cc.Array.from_host(values)
    tensor_map = cc.TensorMapDescriptor.tiled(array, box, **chosen)
    counts = np.ceil(np.divide(box, options.get("element_strides", 1)))
    size = int(counts.prod()) * values.itemsize
    if kernel == "store":
        ops.store[1, 1](tensor_map, *corner[::-1], size)
        return array.to_host()[1].tobytes().hex()
    tile = cc.Array(size, "uint8")
    ops.load[1, 1](tensor_map, *corner[::-1], size, tile)
    return tile.to_host().tobytes().hex()


if __name__ == "__main__":
    module = cc.Module(SOURCE)
    print(json.dumps({name_of(case): sample(module, case) for case in cases()}, indent=0))
