"""Opaque arrays, textures and surfaces, and the enums of tensor maps."""

from cupola._core import (
    MipmappedArray,
    OpaqueArray,
    ResourceDescriptor,
    SurfaceObject,
    TextureObject,
)
from cupola._texture_options import (
    MipmappedArrayOptions,
    OpaqueArrayOptions,
    TensorMapDataType,
    TensorMapIm2ColWideMode,
    TensorMapInterleave,
    TensorMapL2Promotion,
    TensorMapOOBFill,
    TensorMapSwizzle,
    TextureObjectOptions,
)

__all__ = [
    "MipmappedArray",
    "MipmappedArrayOptions",
    "OpaqueArray",
    "OpaqueArrayOptions",
    "ResourceDescriptor",
    "SurfaceObject",
    "TensorMapDataType",
    "TensorMapIm2ColWideMode",
    "TensorMapInterleave",
    "TensorMapL2Promotion",
    "TensorMapOOBFill",
    "TensorMapSwizzle",
    "TextureObject",
    "TextureObjectOptions",
]
