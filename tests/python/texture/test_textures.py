import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import texture_samples

import cupola as cc
from cupola.graph import GraphDefinition
from cupola.texture import MipmappedArrayOptions, OpaqueArrayOptions, ResourceDescriptor
from helpers import download, live, upload

SOURCE = """
__global__ void row(cudaTextureObject_t t, float* out) {
  out[threadIdx.x] = tex1D<float>(t, threadIdx.x);
}
__global__ void indexed(cudaTextureObject_t t, int* out) {
  out[threadIdx.x] = tex1Dfetch<int>(t, threadIdx.x);
}
__global__ void layers(cudaTextureObject_t t, float* out) {
  out[threadIdx.x] = tex2DLayered<float>(t, 1, 0, threadIdx.x);
}
__global__ void layers1(cudaTextureObject_t t, float* out) {
  out[threadIdx.x] = tex1DLayered<float>(t, 1, threadIdx.x);
}
__global__ void swap(cudaSurfaceObject_t s) {
  uchar2 v = surf3Dread<uchar2>(s, 2 * threadIdx.x, threadIdx.y, threadIdx.z);
  surf3Dwrite(uchar2{v.y, v.x}, s, 2 * threadIdx.x, threadIdx.y, threadIdx.z);
}
__global__ void edges(cudaSurfaceObject_t s, float* out) {
  out[0] = surf1Dread<float>(s, 400, cudaBoundaryModeClamp);
  out[1] = surf1Dread<float>(s, 400, cudaBoundaryModeZero);
  surf1Dwrite(9.0f, s, 400, cudaBoundaryModeZero);
}
__global__ void narrow(int n) {}
__global__ void pointer(float* p) {}
"""
FOUR = cc.LaunchConfig(grid=1, block=4)


@pytest.fixture(scope="module")
def ops(device):
    return cc.Module(SOURCE)


@pytest.fixture(scope="module")
def sampler(device):
    return texture_samples.Sampler(cc)


def filled(stream, values, channels=1, layers=0):
    shape = values.shape[bool(layers) : values.ndim - (channels > 1)][::-1]
    array = stream.device.create_opaque_array(
        OpaqueArrayOptions(shape, values.dtype, channels, True, layers)
    )
    array.copy_from(values, stream=stream)
    return array


def texture_of(array, **options):
    return array.device.create_texture_object(
        resource=ResourceDescriptor.from_opaque_array(array), options=options
    )


def surface_of(array):
    return array.device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(array))


@pytest.mark.parametrize("case", list(texture_samples.cases()), ids=texture_samples.name_of)
def test_a_fetch_gives_what_is_recorded(sampler, case):
    recorded = json.loads(Path(__file__).with_name("recorded_samples.json").read_text())
    expected = np.array(recorded[texture_samples.name_of(case)])
    is_blended = "linear" in case[-1].values() or case[-1].get("srgb")
    tolerance = np.abs(expected).max() * (
        0.01 if is_blended else 0 if case[0] == "integers" else 1e-6
    )
    assert np.allclose(sampler.sample(case), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_texels_come_back_as_they_went_in(stream, shape):
    values = np.arange(np.prod(shape) * 2, dtype=np.int16).reshape(*shape, 2)
    array = filled(stream, values, channels=2)
    assert (array.shape, array.format, array.element_bytes) == (shape[::-1], "int16", 4)
    buffer = array.copy_to(stream.device.allocate(array.size_bytes, stream=stream), stream=stream)
    assert download(stream, buffer, np.int16) == values.ravel().tolist()
    array.copy_from(upload(stream, -values, np.int16), stream=stream)
    assert np.array_equal(array.copy_to(np.empty_like(values), stream=stream), -values)


def test_layers_are_apart(ops, stream):
    out = cc.Array(4, "float32")
    for kernel, shape in (("layers", (3, 2, 5)), ("layers1", (3, 10))):
        array = filled(stream, np.arange(30, dtype=np.float32).reshape(shape), layers=3)
        ops[kernel][1, 4, stream](texture_of(array), out)
        assert out.to_host().tolist() == [1, 11, 21, 21]


def test_a_surface_is_read_and_written(ops, stream):
    values = np.arange(48, dtype=np.uint8).reshape(2, 3, 4, 2)
    array = filled(stream, values, channels=2)
    ops.swap[1, (4, 3, 2), stream](surface_of(array))
    assert np.array_equal(array.copy_to(np.empty_like(values), stream=stream), values[..., ::-1])

    out, array = cc.Array(2, "float32"), filled(stream, np.float32([1, 2, 3]))
    ops.edges[1, 1, stream](surface_of(array), out)
    assert out.to_host().tolist() == [3, 0]
    assert array.copy_to(np.empty(3, np.float32), stream=stream).tolist() == [1, 2, 3]


def test_a_level_keeps_the_whole_alive(device, stream):
    whole = device.create_mipmapped_array(MipmappedArrayOptions((8, 2), np.uint8, 1, 4))
    assert [whole.get_level(i).shape for i in range(4)] == [(8, 2), (4, 1), (2, 1), (1, 1)]
    level = whole.get_level(1)
    whole.close()
    level.copy_from(b"abcd", stream=stream)
    assert level.copy_to(bytearray(4), stream=stream) == b"abcd"


def test_what_is_dropped_lasts_until_its_work_has_run(ops, device, stream, gate):
    out, other = cc.Array(4, "int32"), device.create_stream()
    resource = ResourceDescriptor.from_linear(
        upload(other, [5, 6, 7, 8]), format="int32", num_channels=1
    )
    stream.wait(other)
    texture = device.create_texture_object(resource=resource)
    ops.indexed[1, 4, stream](texture, out)
    stream.sync()
    gate.close()
    ops.indexed[1, 4, stream](texture, out)
    del texture, resource
    device.allocate(16, stream=other).fill(0, stream=other)
    gate.open()
    assert out.to_host().tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_graph_keeps_a_texture_alive_and_will_not_save_it(
    ops, device, stream, tmp_path, is_captured
):
    texture, out = (
        texture_of(filled(stream, np.float32([1, 2, 3, 4]))),
        device.allocate(16, stream=stream),
    )
    if is_captured:
        builder = device.create_graph_builder().begin_building()
        cc.launch(builder, FOUR, ops.get_kernel("row"), texture, out)
        definition = builder.end_building().graph_definition
    else:
        definition = GraphDefinition()
        definition.launch(FOUR, ops.get_kernel("row"), texture, out)
    texture.close()
    del texture
    device.sync()
    cc.collect()
    definition.instantiate().launch(stream)
    assert download(stream, out, np.float32) == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="texture"):
        definition.save(tmp_path / "graph")


@pytest.mark.simulator("it counts the driver's objects")
def test_nothing_is_left(ops, device, stream):
    device.sync()
    before = live("texture"), live("allocation")
    ops.edges[1, 1, stream](surface_of(filled(stream, np.float32([1]))), cc.Array(2, "float32"))
    device.sync()
    live("texture")
    device.sync()
    assert (live("texture"), live("allocation")) == before


def test_mistakes_are_named(ops, device, stream):
    array = filled(stream, np.float32([1, 2]))
    texture, buffer = texture_of(array), device.allocate(1024, stream=stream)
    texel = {"format": "uint8", "num_channels": 1}
    plain = device.create_opaque_array({"shape": (2,), **texel})

    def pitched(memory, pitch):
        resource = ResourceDescriptor.from_pitch2d(
            memory, **texel, width=2, height=2, pitch_bytes=pitch
        )
        device.create_texture_object(resource=resource)

    for error, words, mistake in [
        (TypeError, "argument 1.*texture", lambda: ops.narrow[1, 1](texture)),
        (TypeError, "argument 1.*texture", lambda: ops.pointer[1, 1](texture)),
        (ValueError, "4 bytes.*8", lambda: array.copy_from(b"1234", stream=stream)),
        (ValueError, "format", lambda: OpaqueArrayOptions((2,), ">f4", 1)),
        (
            ValueError,
            "num_levels",
            lambda: device.create_mipmapped_array({"shape": (4,), **texel, "num_levels": 4}),
        ),
        (ValueError, "is_surface_load_store", lambda: surface_of(plain)),
        (ValueError, "address_mode", lambda: texture_of(array, address_mode="repeat")),
        (ValueError, "normalized_float", lambda: texture_of(plain, filter_mode="linear")),
        (ValueError, "exceed", lambda: pitched(buffer, 1024)),
        (cc.CUDAError, "multiple of 32", lambda: pitched(buffer, 20)),
        (
            cc.CUDAError,
            "maximum_texture",
            lambda: device.create_opaque_array({"shape": (1 << 20, 2), **texel}),
        ),
        (TypeError, "pickle", lambda: pickle.dumps(texture)),
    ]:
        with pytest.raises(error, match=words):
            mistake()
    texture.close()
    with pytest.raises(RuntimeError, match="closed"):
        ops.row[1, 1](texture, cc.Array(1, "float32"))
