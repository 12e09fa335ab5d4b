"""Named tuples that queries return."""

from typing import NamedTuple


class ComputeCapability(NamedTuple):
    """A GPU's generation and revision."""

    major: int
    minor: int


class ParamInfo(NamedTuple):
    """Where a kernel's parameter lies in its parameter block, in bytes."""

    offset: int
    size: int


class MaxPotentialBlockSizeOccupancyResult(NamedTuple):
    """The block size that fills a device best, and the smallest grid that does so."""

    min_grid_size: int
    max_block_size: int


class MemoryUsage(NamedTuple):
    """A device's memory, in bytes."""

    free: int
    total: int


class KernelResources(NamedTuple):
    """A kernel's registers and stack per thread, its spills, and its shared memory per block."""

    registers: int
    stack_bytes: int
    spill_instructions: int
    shared_bytes: int
