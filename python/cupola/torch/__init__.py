"""PyTorch beside Cupola: capturing and exporting models, custom operators, and parking by name.

Import this before a model first runs. From then on it notes the code that the process loads, which
an export needs; see `record_code`.
"""

from contextlib import suppress

from cupola._core import record_code
from cupola._errors import CUDAUnavailableError
from cupola.torch._capture import Loop, adopt, capture
from cupola.torch._export import export, export_all
from cupola.torch._operators import custom_op
from cupola.torch._regions import Region, region

__all__ = [
    "Loop",
    "Region",
    "adopt",
    "capture",
    "custom_op",
    "export",
    "export_all",
    "record_code",
    "region",
]

with suppress(CUDAUnavailableError):  # Only an export needs it, and that says what is missing.
    record_code()
