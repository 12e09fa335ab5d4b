"""What numba-cuda's installed tests need from pytest, and a record of their outcomes."""

import json
import os
from pathlib import Path

import pytest
from numba import cuda

if getattr(cuda, "implementation", None) != "NVIDIA":
    raise pytest.UsageError("numba.cuda is Numba's old one: numba-cuda's .pth file was not read")


def pytest_configure():
    """Managed memory can hang a shared GPU, and a reset spoils the tests that follow."""
    from numba.cuda.cudadrv import driver

    driver.Context.memallocmanaged = lambda *_, **__: pytest.skip("it uses managed memory")
    driver.Device.reset = lambda _: pytest.skip("it resets the device")


def pytest_collection_modifyitems(items):
    if (only := json.loads(Path("only.json").read_text())) is not None:
        items[:] = [item for item in items if item.nodeid in only]
    # Tests that would do either in another thread or process say so in their names.
    for item in items:
        if "managed" in item.nodeid.lower() or "reset_device" in item.nodeid:
            item.add_marker(pytest.mark.skip("it uses managed memory, or resets the device"))


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    """numba-cuda's test classes ask for this, and its wheel leaves it out."""
    request.cls._dump_failed_filechecks = False


def pytest_runtest_logreport(report):
    if "PYTEST_XDIST_WORKER" in os.environ or (report.passed and report.when != "call"):
        return
    with open(os.environ["CUPOLA_TEST_OUTCOMES"], "a") as outcomes:
        print(json.dumps([report.nodeid, report.outcome, report.longreprtext]), file=outcomes)
