"""Option dataclasses and enums of textures and tensor maps."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, TypeVar

from cupola.typing import AddressModeType, ArrayFormatType, FilterModeType, ReadModeType

_Enum = TypeVar("_Enum", bound=Enum)


def _member(kind: type[_Enum], name: str, value: object) -> _Enum:
    if value not in list(kind):
        raise ValueError(f"{name} must be one of {', '.join(map(str, kind))}, got {value!r}")
    return kind(value)


def _dtype_name(value: Any) -> object:
    """Return the name of `value` as a NumPy dtype, or `value` itself if it is not one."""
    if isinstance(value, str):
        return value
    import numpy

    try:
        dtype = numpy.dtype(value)
    except TypeError:
        return value
    return dtype.name if dtype.isnative else dtype.str


def checked_texel(format: object, num_channels: int) -> tuple[ArrayFormatType, int]:
    member = _member(ArrayFormatType, "format", _dtype_name(format))
    if isinstance(num_channels, bool) or num_channels not in (1, 2, 4):
        raise ValueError(f"num_channels must be 1, 2, or 4, got {num_channels!r}")
    return member, int(num_channels)


def _check_array(options: OpaqueArrayOptions | MipmappedArrayOptions) -> None:
    options.format, options.num_channels = checked_texel(options.format, options.num_channels)
    options.shape = tuple(map(operator.index, options.shape))
    if not 1 <= len(options.shape) <= 3 or min(options.shape) < 1:
        raise ValueError(f"shape must have 1 to 3 extents, each at least 1, got {options.shape}")


@dataclass
class OpaqueArrayOptions:
    """How to make an OpaqueArray. `shape` starts with the width; `format` may be a NumPy dtype.

    A surface needs `is_surface_load_store`. `num_layers` makes a stack of 1D or 2D arrays.
    """

    shape: Sequence[int]
    format: ArrayFormatType | str | Any
    num_channels: int
    is_surface_load_store: bool = False
    num_layers: int = field(default=0, repr=False)

    def __post_init__(self) -> None:
        _check_array(self)


@dataclass
class MipmappedArrayOptions:
    """How to make a mipmapped array. `shape` is that of level 0, and starts with the width."""

    shape: Sequence[int]
    format: ArrayFormatType | str | Any
    num_channels: int
    num_levels: int
    is_surface_load_store: bool = False
    num_layers: int = field(default=0, repr=False)

    def __post_init__(self) -> None:
        _check_array(self)
        if self.num_levels < 1:
            raise ValueError(f"num_levels must be at least 1, got {self.num_levels}")


@dataclass
class TextureObjectOptions:
    """How a texture is sampled. `address_mode` is one for all axes, or a tuple (x, y, z).

    "wrap" and "mirror" need `normalized_coords`. Levels past `max_mipmap_level_clamp` are not used.
    """

    address_mode: AddressModeType | str | Sequence[AddressModeType | str] = AddressModeType.CLAMP
    filter_mode: FilterModeType | str = FilterModeType.POINT
    read_mode: ReadModeType | str = ReadModeType.ELEMENT_TYPE
    normalized_coords: bool = False
    srgb: bool = False
    disable_trilinear_optimization: bool = False
    seamless_cubemap: bool = False
    max_anisotropy: int = 0
    mipmap_filter_mode: FilterModeType | str = FilterModeType.POINT
    mipmap_level_bias: float = 0.0
    min_mipmap_level_clamp: float = 0.0
    max_mipmap_level_clamp: float = 0.0
    border_color: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self.filter_mode = _member(FilterModeType, "filter_mode", self.filter_mode)
        self.read_mode = _member(ReadModeType, "read_mode", self.read_mode)
        self.mipmap_filter_mode = _member(
            FilterModeType, "mipmap_filter_mode", self.mipmap_filter_mode
        )


class TensorMapDataType(IntEnum):
    """The element type of a tensor map."""

    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    INT32 = 3
    UINT64 = 4
    INT64 = 5
    FLOAT16 = 6
    FLOAT32 = 7
    FLOAT64 = 8
    BFLOAT16 = 9
    FLOAT32_FTZ = 10
    TFLOAT32 = 11
    TFLOAT32_FTZ = 12


class TensorMapInterleave(IntEnum):
    """How channels are grouped in global memory."""

    NONE = 0
    INTERLEAVE_16B = 1
    INTERLEAVE_32B = 2


class TensorMapSwizzle(IntEnum):
    """How a box is spread over the banks of shared memory."""

    NONE = 0
    SWIZZLE_32B = 1
    SWIZZLE_64B = 2
    SWIZZLE_128B = 3


class TensorMapL2Promotion(IntEnum):
    """How much the L2 cache fetches at a time."""

    NONE = 0
    L2_64B = 1
    L2_128B = 2
    L2_256B = 3


class TensorMapOOBFill(IntEnum):
    """What an element outside the tensor reads as: zero, or NaN."""

    NONE = 0
    NAN_REQUEST_ZERO_FMA = 1


class TensorMapIm2ColWideMode(IntEnum):
    """How many pixels a wide im2col copy takes: `pixels_per_column` (W), or 128 (W128)."""

    W = 0
    W128 = 1


def tensor_data_type(value: object) -> TensorMapDataType:
    if isinstance(value, TensorMapDataType):
        return value
    name = str(_dtype_name(value)).upper()
    if name not in TensorMapDataType.__members__:
        raise ValueError(
            f"data_type must be a TensorMapDataType or a dtype like one, got {value!r}"
        )
    return TensorMapDataType[name]


@dataclass
class TensorMapDescriptorOptions:
    """How to map an array for tiled copies. The tuples are in the order of its shape."""

    box_dim: Sequence[int]
    element_strides: Sequence[int] | None = None
    data_type: Any = None
    interleave: TensorMapInterleave = TensorMapInterleave.NONE
    swizzle: TensorMapSwizzle = TensorMapSwizzle.NONE
    l2_promotion: TensorMapL2Promotion = TensorMapL2Promotion.NONE
    oob_fill: TensorMapOOBFill = TensorMapOOBFill.NONE

    def __post_init__(self) -> None:
        self.box_dim = tuple(map(operator.index, self.box_dim))
        if self.element_strides is not None:
            self.element_strides = tuple(map(operator.index, self.element_strides))
        for name in ("interleave", "swizzle", "l2_promotion", "oob_fill"):
            kind = type(getattr(TensorMapDescriptorOptions, name))
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"{name} must be a {kind.__name__}, got {getattr(self, name)!r}")
