"""Rotates and enlarges a picture, and then sharpens it.

A texture does the interpolation and mirrors the edges, and a surface takes the result, which the
second pass samples in turn.
"""

import numpy as np

import cupola as cc
from cupola.texture import OpaqueArrayOptions, ResourceDescriptor

SOURCE = """
__global__ void warp(cudaTextureObject_t from, cudaSurfaceObject_t to, int size, float angle) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= size) return;
  float u = (x + 0.5f) / size - 0.5f, v = (y + 0.5f) / size - 0.5f;
  float c = cosf(angle), s = sinf(angle);
  surf2Dwrite(tex2D<float>(from, c * u - s * v + 0.5f, s * u + c * v + 0.5f), to, 4 * x, y);
}

__global__ void sharpen(cudaTextureObject_t from, unsigned char* to, int size) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= size) return;
  auto at = [&](int dx, int dy) { return tex2D<float>(from, x + dx, y + dy); };
  float sharp = 5 * at(0, 0) - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1);
  to[y * size + x] = __saturatef(sharp) * 255 + 0.5f;
}
"""
SIZE = 48


def main() -> None:
    gpu = cc.Device()
    stream = gpu.create_stream()
    ops = cc.Module(SOURCE)
    rows, columns = np.mgrid[:12, :12]
    picture = np.where((abs(rows - 5.5) < 3) & (abs(columns - 5.5) < 3), 255, 0).astype(np.uint8)

    source = gpu.create_opaque_array(OpaqueArrayOptions(picture.shape[::-1], picture.dtype, 1))
    source.copy_from(picture, stream=stream)
    smooth = gpu.create_texture_object(
        resource=ResourceDescriptor.from_opaque_array(source),
        options={
            "address_mode": "mirror",
            "filter_mode": "linear",
            "read_mode": "normalized_float",
            "normalized_coords": True,
        },
    )
    options = OpaqueArrayOptions((SIZE, SIZE), "float32", 1, is_surface_load_store=True)
    between = ResourceDescriptor.from_opaque_array(gpu.create_opaque_array(options))
    result = cc.Array((SIZE, SIZE), "uint8")

    ops.warp.cover((SIZE, SIZE), stream=stream)(
        smooth, gpu.create_surface_object(resource=between), SIZE, np.pi / 4
    )
    ops.sharpen.cover((SIZE, SIZE), stream=stream)(
        gpu.create_texture_object(resource=between), result, SIZE
    )
    for row in result.to_host()[1::2]:
        print("".join(" .+#"[value // 64] for value in row).rstrip())


if __name__ == "__main__":
    main()
