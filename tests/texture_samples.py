"""Fetches from textures of every kind. On a GPU, this prints recorded_samples.json."""

import itertools
import json

import numpy as np

SOURCE = r"""
#define FETCH(name, type, call) \
  extern "C" __global__ void name(cudaTextureObject_t t, const float4* at, type* out) { \
    const float4 p = at[threadIdx.x]; \
    out[threadIdx.x] = call; \
  }
FETCH(fetch1, float4, tex1D<float4>(t, p.x))
FETCH(fetch2, float4, tex2D<float4>(t, p.x, p.y))
FETCH(fetch3, float4, tex3D<float4>(t, p.x, p.y, p.z))
FETCH(integers, int4, tex2D<int4>(t, p.x, p.y))
FETCH(indexed, float4, tex1Dfetch<float4>(t, (int)p.x))
FETCH(level, float4, tex2DLod<float4>(t, p.x, p.y, p.w))
FETCH(gradient, float4, tex2DGrad<float4>(t, p.x, p.y, {p.w / 4, 0}, {0, p.w / 8}))
FETCH(gather, float4, tex2Dgather<float4>(t, p.x, p.y, 0))
"""
POINTS = 12
SHAPE = (5, 3, 4)


def texels(shape, format, channels):
    """Every value differs from its neighbours, and integers use their whole range."""
    count = int(np.prod(shape)) * channels
    spread = (np.arange(1, count + 1, dtype=np.uint64) * 2654435761) % 2**32
    if np.dtype(format).kind == "f":
        return (spread % 199).astype(format)
    return (spread >> np.uint64(32 - 8 * np.dtype(format).itemsize)).astype(format)


def points(is_normalized):
    """Inside, on the edges and well outside. The fourth number is a level of detail."""
    steps = np.array([-1.31, -0.47, -0.03, 0, 0.06, 0.27, 0.5, 0.61, 0.93, 1, 1.18, 2.42])
    unit = np.stack([steps, np.roll(steps, 3), np.roll(steps, 7), steps * 2 + 0.5], axis=1)
    return (unit if is_normalized else unit * (*SHAPE, 1)).astype(np.float32)


def cases():
    """Each is a kernel, a kind of source, its shape, format and channels, and the options."""
    modes = ("wrap", "clamp", "mirror", "border")
    for rank, mode, filter, unit in itertools.product(
        (1, 2, 3), modes, ("point", "linear"), (0, 1)
    ):
        options = {"address_mode": mode, "filter_mode": filter, "normalized_coords": bool(unit)}
        yield f"fetch{rank}", "array", SHAPE[:rank], "float32", 1, options
    image = SHAPE[:2]
    border = {"address_mode": ("border", "clamp"), "border_color": (0.25, 0.5, 0.75, 1.0)}
    for channels in (1, 2, 4):
        yield "fetch2", "array", image, "float32", channels, border
    for format, filter in itertools.product(
        ("uint8", "int8", "uint16", "int16", "float16"), ("point", "linear")
    ):
        options = {"read_mode": "normalized_float", "filter_mode": filter}
        yield "fetch2", "array", image, format, 2, options
    for format in ("uint8", "int8", "uint16", "int16", "uint32", "int32"):
        yield "integers", "array", image, format, 1, {"address_mode": "border"}
    yield "fetch2", "array", image, "uint8", 4, {"read_mode": "normalized_float", "srgb": True}
    yield "fetch2", "pitched", image, "float32", 2, {"filter_mode": "linear"}
    yield "indexed", "linear", SHAPE[:1], "float32", 2, {}
    yield "gather", "array", image, "float32", 1, {}
    for kernel, between in itertools.product(("level", "gradient"), ("point", "linear")):
        options = {
            "normalized_coords": True,
            "mipmap_filter_mode": between,
            "max_mipmap_level_clamp": 3.0,
            "disable_trilinear_optimization": True,
        }
        yield kernel, "mipmapped", (8, 8), "float32", 1, options
    yield "level", "mipmapped", (8, 8), "float32", 1, {**options, "mipmap_level_bias": 0.5}


def name_of(case):
    *facts, options = case
    return " ".join([*map(str, facts), *(f"{key}={value}" for key, value in options.items())])


class Sampler:
    """`library` is Cupola or cuda.core."""

    def __init__(self, library):
        self.library, self.gpu = library, library.Device(0)
        self.gpu.set_current()
        self.stream = self.gpu.create_stream()
        options = library.ProgramOptions(arch=f"sm_{self.gpu.arch}")
        self.code = library.Program(SOURCE, "c++", options).compile("ptx")

    def pinned(self, values):
        buffer = self.library.LegacyPinnedMemoryResource().allocate(values.nbytes)
        np.from_dlpack(buffer).view(values.dtype)[:] = values.ravel()
        return buffer

    def source(self, kind, shape, format, channels):
        texture = self.library.texture
        describe, texel = texture.ResourceDescriptor, {"format": format, "num_channels": channels}
        values = texels(shape, format, channels)
        if kind == "array":
            array = self.gpu.create_opaque_array(texture.OpaqueArrayOptions(shape, **texel))
            array.copy_from(values, stream=self.stream)
            return describe.from_opaque_array(array)
        if kind == "mipmapped":
            options = texture.MipmappedArrayOptions(shape, **texel, num_levels=4)
            array = self.gpu.create_mipmapped_array(options)
            for level in range(4):
                array.get_level(level).copy_from(np.roll(values, -level), stream=self.stream)
            return describe.from_mipmapped_array(array)
        if kind == "pitched":
            values = np.pad(values.reshape(shape[1], -1), ((0, 0), (0, 6)))
        buffer = self.gpu.allocate(values.nbytes, stream=self.stream)
        staged = self.pinned(values)
        buffer.copy_from(staged, stream=self.stream)
        self.stream.sync()
        if kind == "linear":
            return describe.from_linear(buffer, **texel)
        return describe.from_pitch2d(
            buffer, **texel, width=shape[0], height=shape[1], pitch_bytes=64
        )

    def sample(self, case):
        kernel, *source, options = case
        chosen = self.library.texture.TextureObjectOptions(**options)
        texture = self.gpu.create_texture_object(resource=self.source(*source), options=chosen)
        at = self.pinned(points(chosen.normalized_coords))
        out = self.pinned(np.zeros((POINTS, 4), np.float32))
        config = self.library.LaunchConfig(grid=1, block=POINTS)
        handle = np.uint64(texture.handle)
        self.library.launch(self.stream, config, self.code.get_kernel(kernel), handle, at, out)
        self.stream.sync()
        values = np.from_dlpack(out).view(np.int32 if kernel == "integers" else np.float32)
        return [
            float(f"{value:.7g}") if kernel != "integers" else value for value in values.tolist()
        ]


def record(library):
    sampler = Sampler(library)
    rows = (f"{json.dumps(name_of(case))}: {json.dumps(sampler.sample(case))}" for case in cases())
    print("{\n" + ",\n".join(rows) + "\n}")


if __name__ == "__main__":
    import cupola

    record(cupola)
