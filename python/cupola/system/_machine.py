"""Queries of the driver, of processes and of pairs of GPUs."""

from cupola import _system
from cupola.system._device import Device
from cupola.system._enums import to_member, to_number
from cupola.system.exceptions import NotFoundError
from cupola.system.typing import GpuP2PCapsIndex, GpuP2PStatus, GpuTopologyLevel


def _split(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def get_user_mode_driver_version() -> tuple[int, int]:
    """Return the newest CUDA that the driver supports, as (major, minor)."""
    return _system.user_mode_driver_version()


def get_kernel_mode_driver_version() -> tuple[int, ...]:
    """Return the driver's release, such as (580, 159, 4)."""
    return _split(_system.kernel_mode_driver_version())


def get_nvml_version() -> tuple[int, ...]:
    """Return NVML's version."""
    return _split(_system.nvml_version())


def get_driver_branch() -> str:
    """Return the branch that the driver was built from."""
    return _system.driver_branch()


def get_num_devices() -> int:
    """Return how many GPUs NVML sees, whatever CUDA_VISIBLE_DEVICES says."""
    return Device.get_device_count()


def get_process_name(pid: int) -> str:
    """Return the command that started a process, with bytes that are not UTF-8 escaped."""
    name = _system.process_name(pid)
    if name is None:
        raise NotFoundError(f"process {pid} has exited, or is in another pid namespace")
    return name


def get_topology_common_ancestor(device1: Device, device2: Device) -> GpuTopologyLevel:
    """Return the nearest part of the PCIe or NUMA topology that two GPUs share."""
    return to_member(GpuTopologyLevel, _system.common_ancestor(device1, device2))


def get_p2p_status(device1: Device, device2: Device, index: GpuP2PCapsIndex | str) -> GpuP2PStatus:
    """Return whether two GPUs support a peer-to-peer capability, or why not."""
    status = _system.p2p_status(device1, device2, to_number(GpuP2PCapsIndex, index))
    return to_member(GpuP2PStatus, status)
