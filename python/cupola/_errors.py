"""Exceptions for failures in CUDA. Misuse raises the built-in types instead."""


class CUDAError(Exception):
    """A call of the driver, the compiler or the linker failed."""

    code: int = 0
    """The status that the call returned, such as a CUresult."""
    call: str = ""
    """The function that failed."""
    log: str = ""
    """The driver's or the compiler's log of the failure. The message holds this too."""


class NVRTCError(CUDAError):
    """Source did not compile."""


class LinkerError(CUDAError):
    """Code did not link."""


class CUDAOutOfMemoryError(CUDAError, MemoryError):
    """The device, or pinned host memory, has no room."""


class CUDAUnavailableError(CUDAError, RuntimeError):
    """This machine lacks the driver, a GPU or a compiler."""


class CUDAWarning(RuntimeWarning):
    """A failure with no caller to raise it in, such as one while freeing a resource."""
