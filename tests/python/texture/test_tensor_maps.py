import json
from pathlib import Path

import numpy as np
import pytest
import tensor_map_samples

import cupola as cc
from cupola.graph import GraphDefinition
from cupola.texture import TensorMapInterleave, TensorMapOOBFill, TensorMapSwizzle
from cupola.utils import StridedMemoryView

SOURCE = r"""
#include <cuda.h>
__global__ void corner(const __grid_constant__ CUtensorMap map, int x, int y, float* out) {
  __shared__ alignas(1024) float tile[8 * 8];
  __shared__ unsigned long long state;
  unsigned barrier = __cvta_generic_to_shared(&state), to = __cvta_generic_to_shared(tile);
  unsigned done = 0;
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;"
               "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 256;"
               "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%1], [%2, {%3, %4}], [%0];"
               :: "r"(barrier), "r"(to), "l"(&map), "r"(x), "r"(y) : "memory");
  while (!done)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                 " selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(barrier) : "memory");
  for (int i = 0; i < 64; ++i) out[i] = tile[i];
}"""
VALUES = np.arange(1, 121, dtype=np.float32).reshape(10, 12)
tiled = cc.TensorMapDescriptor.tiled


@pytest.fixture(scope="module")
def ops(device):
    if device.compute_capability < (9, 0):
        pytest.skip("tensor maps need compute capability 9.0")
    return cc.Module(SOURCE)


def tile(ops, tensor_map, x=0, y=0):
    out = cc.Array((8, 8), "float32")
    ops.corner[1, 1](tensor_map, x, y, out)
    return out.to_host()


@pytest.mark.parametrize(("fill", "outside"), list(zip(TensorMapOOBFill, (0, np.nan), strict=True)))
def test_a_box_is_filled_where_it_leaves_the_array(ops, fill, outside):
    tensor_map = cc.Array.from_host(VALUES).as_tensor_map((8, 8), oob_fill=fill)
    expected = np.pad(VALUES, (0, 8), constant_values=outside)[5:13, 8:16]
    assert np.array_equal(tile(ops, tensor_map, 8, 5), expected, equal_nan=True)


def test_a_swizzle_swaps_the_halves_of_later_rows(ops):
    options = cc.TensorMapDescriptorOptions((8, 8), swizzle=TensorMapSwizzle.SWIZZLE_32B)
    expected = np.vstack([VALUES[:4, :8], np.roll(VALUES[4:8, :8], 4, axis=1)])
    assert np.array_equal(tile(ops, tiled(cc.Array.from_host(VALUES), options=options)), expected)


def test_a_slice_is_mapped_by_its_strides(ops):
    whole = cc.Array.from_host(VALUES)
    part = whole.view(whole.layout[1:, 4:])
    assert np.array_equal(tile(ops, tiled(part, (8, 8))), VALUES[1:9, 4:])


def test_a_graph_keeps_the_array_that_the_map_had(ops, stream, tmp_path):
    tensor_map, out = tiled(cc.Array.from_host(VALUES), (8, 8)), cc.Array((8, 8), "float32")
    graph = GraphDefinition()
    graph.launch(cc.LaunchConfig(grid=1, block=1), ops.get_kernel("corner"), tensor_map, 0, 0, out)
    tensor_map.replace_address(cc.Array.from_host(-VALUES))
    assert np.array_equal(tile(ops, tensor_map), -VALUES[:8, :8])
    graph.instantiate().launch(stream)
    assert np.array_equal(out.to_host(), VALUES[:8, :8])
    with pytest.raises(ValueError, match="tensor map"):
        graph.save(tmp_path / "graph")


def test_the_map_of_cuda_bindings_is_an_argument(ops):
    driver = pytest.importorskip("cuda.bindings.driver", reason="cuda.bindings is not installed")
    array, wide, narrow = cc.Array.from_host(VALUES), driver.cuuint64_t, driver.cuuint32_t
    cc.Device().sync()
    status, native = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType(7),
        2,
        array.ptr,
        [wide(12), wide(10)],
        [wide(48)],
        [narrow(8)] * 2,
        [narrow(1)] * 2,
        driver.CUtensorMapInterleave(0),
        driver.CUtensorMapSwizzle(0),
        driver.CUtensorMapL2promotion(0),
        driver.CUtensorMapFloatOOBfill(0),
    )
    assert status == 0
    assert np.array_equal(tile(ops, native), VALUES[:8, :8])


def test_images_are_mapped_for_im2col(ops, device):
    images = cc.Array((2, 5, 5, 8), "float16")
    assert cc.TensorMapDescriptor.im2col(images, (-1, -1), (-1, -1), 8, 16).device is device
    with pytest.raises(ValueError, match=r"lower_corner\[1\] must be in \[-128, 127\]"):
        cc.TensorMapDescriptor.im2col(images, (0, 200), (0, 0), 8, 16)


def test_a_refusal_names_the_rule(ops):
    array = cc.Array((8, 16), "float32")
    for words, mistake in {
        "16-byte aligned": lambda: tiled(array.view(array.layout[:, 1:]), (8, 4)),
        "stride of axis 0 is 20 bytes": lambda: tiled(cc.Array((8, 5), "float32"), (8, 4)),
        "stride of 1 element": lambda: tiled(array.view(array.layout[:, ::2]), (8, 4)),
        "12 bytes.*multiple of 16": lambda: tiled(array, (8, 3)),
        "swizzle's 32": lambda: tiled(array, (8, 16), swizzle=TensorMapSwizzle.SWIZZLE_32B),
        r"box_dim\[0\]": lambda: tiled(array, (257, 4)),
        "2 elements": lambda: tiled(array, (4,)),
        "between 3 and 5": lambda: tiled(
            array, (8, 4), interleave=TensorMapInterleave.INTERLEAVE_16B
        ),
        "2 bytes": lambda: tiled(array, (8, 8), data_type=np.float16),
        "device-accessible": lambda: StridedMemoryView.from_array_interface(VALUES).as_tensor_map(
            (8, 4)
        ),
        "covers 512": lambda: tiled(array, (8, 4)).replace_address(cc.Array(4, "float32")),
    }.items():
        with pytest.raises(ValueError, match=words):
            mistake()


@pytest.mark.parametrize("case", list(tensor_map_samples.cases()), ids=tensor_map_samples.name_of)
def test_a_box_is_copied_as_a_gpu_copied_it(device, case):
    recorded = json.loads(Path(__file__).with_name("recorded_boxes.json").read_text())
    copied = tensor_map_samples.sample(cc.Module(tensor_map_samples.SOURCE), case)
    assert copied == recorded[tensor_map_samples.name_of(case)]
