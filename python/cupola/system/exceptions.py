"""An exception for each of NVML's statuses."""


class NvmlError(Exception):
    """A call of NVML failed."""

    code: int = 0
    """NVML's status."""
    call: str = ""
    """The function that failed."""


class UninitializedError(NvmlError):
    """NVML has not been started."""

    code = 1


class InvalidArgumentError(NvmlError):
    """An argument is invalid."""

    code = 2


class NotSupportedError(NvmlError):
    """This device or platform does not support the operation."""

    code = 3


class NoPermissionError(NvmlError):
    """This user lacks the permission for the operation."""

    code = 4


class AlreadyInitializedError(NvmlError):
    """NVML has been started already."""

    code = 5


class NotFoundError(NvmlError):
    """The object that was asked for was not found."""

    code = 6


class InsufficientSizeError(NvmlError):
    """A buffer is too small."""

    code = 7


class InsufficientPowerError(NvmlError):
    """The device's power cables are not attached."""

    code = 8


class DriverNotLoadedError(NvmlError):
    """NVIDIA's kernel driver is not loaded."""

    code = 9


class TimeoutError(NvmlError):
    """The time ran out."""

    code = 10


class IrqIssueError(NvmlError):
    """The kernel found a fault in the GPU's interrupts."""

    code = 11


class LibraryNotFoundError(NvmlError):
    """The library could not be loaded."""

    code = 12


class FunctionNotFoundError(NvmlError):
    """The installed NVML lacks the function."""

    code = 13


class CorruptedInforomError(NvmlError):
    """The InfoROM is corrupt."""

    code = 14


class GpuIsLostError(NvmlError):
    """The GPU has fallen off the bus or cannot be reached."""

    code = 15


class ResetRequiredError(NvmlError):
    """The GPU must be reset."""

    code = 16


class OperatingSystemError(NvmlError):
    """The operating system or a cgroup blocks the GPU."""

    code = 17


class LibRmVersionMismatchError(NvmlError):
    """The library and the kernel driver are of different releases."""

    code = 18


class InUseError(NvmlError):
    """The GPU is in use."""

    code = 19


class MemoryError(NvmlError):
    """NVML is out of memory."""

    code = 20


class NoDataError(NvmlError):
    """There is no data."""

    code = 21


class VgpuEccNotSupportedError(NvmlError):
    """A virtual GPU cannot do this while ECC is on."""

    code = 22


class InsufficientResourcesError(NvmlError):
    """A resource other than memory has run out."""

    code = 23


class FreqNotSupportedError(NvmlError):
    """The frequency is not supported."""

    code = 24


class ArgumentVersionMismatchError(NvmlError):
    """The driver does not know this version of the request."""

    code = 25


class DeprecatedError(NvmlError):
    """The driver no longer offers the function."""

    code = 26


class NotReadyError(NvmlError):
    """The system is not ready."""

    code = 27


class GpuNotFoundError(NvmlError):
    """No GPU was found."""

    code = 28


class InvalidStateError(NvmlError):
    """The resource is in the wrong state."""

    code = 29


class ResetTypeNotSupportedError(NvmlError):
    """This kind of reset is not supported."""

    code = 30


class UnknownError(NvmlError):
    """The driver had an internal error."""

    code = 999


# The same classes, under names that hide no built-in.
NvmlMemoryError = MemoryError
NvmlTimeoutError = TimeoutError

_BY_STATUS = {kind.code: kind for kind in NvmlError.__subclasses__()}


def error_class(status: int) -> type[NvmlError]:
    return _BY_STATUS.get(status, NvmlError)
