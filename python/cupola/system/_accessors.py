"""Views of one part of a device. They stay live: each query asks NVML afresh."""

import contextlib
import warnings
from typing import cast

from cupola import _system
from cupola._system import ClockOffsets, DeviceBase
from cupola.system._enums import to_member, to_number
from cupola.system._records import ThermalSensor, ThermalSettings
from cupola.system.exceptions import NotSupportedError
from cupola.system.typing import (
    ClockId,
    ClockType,
    DeviceArch,
    FanControlPolicy,
    InforomObject,
    TemperatureThresholds,
    ThermalTarget,
)

_MAX_NVLINKS = 18
_THRESHOLDS_BEFORE_ADA = ("shutdown", "slowdown", "mem_max", "gpu_max")


class ClockInfo:
    """One of a device's clocks."""

    def __init__(self, device: DeviceBase, clock_type: ClockType | str) -> None:
        self._device = device
        self._type = to_number(ClockType, clock_type)

    def get_current_mhz(self, clock_id: ClockId | str = ClockId.CURRENT) -> int:
        """Return the clock's frequency in MHz."""
        return _system.clock_mhz(self._device, self._type, to_number(ClockId, clock_id))

    def get_max_mhz(self) -> int:
        """Return the clock's highest frequency in MHz."""
        return _system.max_clock_mhz(self._device, self._type)

    def get_max_customer_boost_mhz(self) -> int:
        """Return the highest frequency that the board's maker allows it to boost to."""
        return _system.max_customer_boost_mhz(self._device, self._type)

    def get_min_max_clock_of_pstate_mhz(self, pstate: int) -> tuple[int, int]:
        """Return the clock's lowest and highest frequency in a performance state, in MHz."""
        return _system.clock_range_mhz(self._device, self._type, pstate)

    def get_offsets(self, pstate: int) -> ClockOffsets:
        """Return the clock's offset in a performance state, and the offset's limits."""
        return _system.clock_offsets(self._device, self._type, pstate)


class FanInfo:
    """One of a device's fans. Speeds are in percent of the highest."""

    def __init__(self, device: DeviceBase, fan: int) -> None:
        self._device = device
        self._fan = fan

    @property
    def speed(self) -> int:
        """The fan's speed in percent. Setting it needs root, and turns automatic control off."""
        return _system.speed_of_fan(self._device, self._fan)

    @speed.setter
    def speed(self, percent: int) -> None:
        _system.set_fan_speed(self._device, self._fan, percent)

    @property
    def speed_rpm(self) -> int:
        """The fan's speed in revolutions a minute."""
        return _system.rpm_of_fan(self._device, self._fan)

    @property
    def target_speed(self) -> int:
        """The speed that the driver has asked for, in percent."""
        return _system.target_speed_of_fan(self._device, self._fan)

    @property
    def min_max_speed(self) -> tuple[int, int]:
        """The lowest and the highest speed that can be set, in percent."""
        return _system.fan_speed_range(self._device)

    @property
    def control_policy(self) -> FanControlPolicy:
        """Whether the fan's speed follows the temperature, or was set by hand."""
        return to_member(FanControlPolicy, _system.policy_of_fan(self._device, self._fan))

    def set_default_speed(self) -> None:
        """Turn the automatic control back on."""
        _system.set_default_fan_speed(self._device, self._fan)


class Temperature:
    """A device's temperatures, in degrees Celsius."""

    def __init__(self, device: DeviceBase) -> None:
        self._device = device

    def get_sensor(self) -> int:
        """Return the temperature of the die."""
        return self._device.gpu_temperature

    @property
    def margin(self) -> int:
        """How many degrees warmer the GPU may get before it slows down."""
        return self._device.temperature_margin

    def get_threshold(self, threshold_type: TemperatureThresholds | str) -> int:
        """Return the temperature of a threshold, such as that of slowdown or shutdown."""
        number = to_number(TemperatureThresholds, threshold_type)
        with contextlib.suppress(NotSupportedError):
            if (
                threshold_type in _THRESHOLDS_BEFORE_ADA
                and _system.arch(self._device) >= DeviceArch.ADA
            ):
                warnings.warn(
                    f"the {threshold_type} threshold is deprecated on Ada and later: use "
                    "get_field_values with a FieldId.DEV_TEMPERATURE_*_TLIMIT",
                    DeprecationWarning,
                    stacklevel=2,
                )
        return _system.temperature_threshold(self._device, number)

    def get_thermal_settings(self, sensor_index: ThermalTarget | str | int) -> ThermalSettings:
        """Return the sensor with this index, or all of them for ThermalTarget.ALL."""
        if not isinstance(sensor_index, int):
            sensor_index = to_number(ThermalTarget, sensor_index)
        sensors = _system.thermal_sensors(self._device, sensor_index)
        return ThermalSettings([ThermalSensor(sensor) for sensor in sensors])


class InforomInfo:
    """The small flash memory in which a board keeps its settings and its history."""

    def __init__(self, device: DeviceBase) -> None:
        self._device = device

    def get_version(self, inforom: InforomObject | str) -> str:
        """Return the version of one object in the InfoROM."""
        return _system.inforom_version(self._device, to_number(InforomObject, inforom))

    def validate(self) -> None:
        """Raise CorruptedInforomError if its checksums are wrong."""
        _system.validate_inforom(self._device)

    @property
    def image_version(self) -> str:
        """The version of the whole InfoROM image."""
        return self._device.inforom_image_version

    @property
    def configuration_checksum(self) -> int:
        """A checksum of the configuration, equal on boards that are configured alike."""
        return self._device.inforom_checksum

    @property
    def bbx_flush_time(self) -> tuple[int, int]:
        """When the black box recorder was last flushed, and how many microseconds that took."""
        return _system.last_bbx_flush(self._device)

    @property
    def board_part_number(self) -> str:
        """The board's part number."""
        return self._device.board_part_number


class _MaxLinks:
    """Deprecated: the most links that any device has."""

    def __get__(self, instance: object, owner: type) -> int:
        message = "NvlinkInfo.max_links is deprecated: use Device.get_nvlink_count()"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        return _MAX_NVLINKS


class NvlinkInfo:
    """One of a device's NVLink ports."""

    max_links = cast(int, _MaxLinks())

    def __init__(self, device: DeviceBase, link: int) -> None:
        self._device = device
        self._link = link

    @property
    def version(self) -> tuple[int, int]:
        """The link's NVLink version, as (major, minor)."""
        return _system.nvlink_version(self._device, self._link)

    @property
    def state(self) -> bool:
        """Whether the link is up."""
        return _system.is_nvlink_active(self._device, self._link)


class PciInfo:
    """Where a device is on the PCI bus, what it is, and the state of its link."""

    def __init__(self, device: DeviceBase) -> None:
        record = _system.pci_info(device)
        if record is None:
            raise RuntimeError("this device has no PCI identity; a MIG device's is its parent's")
        self._device = device
        self.bus_id = record.bus_id
        self.domain = record.domain
        self.bus = record.bus
        self.device = record.device
        self.vendor_id = record.vendor_id
        self.device_id = record.device_id
        self.subsystem_id = record.subsystem_id
        self.base_class = record.base_class
        self.sub_class = record.sub_class

    @property
    def link_generation(self) -> int:
        """The highest PCIe generation that the GPU and the system reach together."""
        return self._device.max_pcie_generation

    @property
    def max_link_generation(self) -> int:
        """The highest PCIe generation that the GPU supports."""
        return self._device.gpu_max_pcie_generation

    @property
    def current_link_generation(self) -> int:
        """The PCIe generation in use."""
        return self._device.pcie_generation

    @property
    def max_link_width(self) -> int:
        """The most lanes that the GPU and the system have together."""
        return self._device.max_pcie_width

    @property
    def current_link_width(self) -> int:
        """The number of PCIe lanes in use."""
        return self._device.pcie_width

    @property
    def rx_throughput(self) -> int:
        """What the GPU receives in KB/s, sampled for 20 ms."""
        return self._device.pcie_rx_throughput

    @property
    def tx_throughput(self) -> int:
        """What the GPU sends in KB/s, sampled for 20 ms."""
        return self._device.pcie_tx_throughput

    @property
    def replay_counter(self) -> int:
        """How many packets had to be sent again."""
        return self._device.pcie_replays
