"""The driver calls that a process makes only once, each failing in turn.

tests/cpp/core/faults_test.cpp does the same for the calls that can be repeated.
"""

import os

import pytest

pytestmark = pytest.mark.simulator(reason="it injects failures")

FIRST_USE = """
    import array, ctypes, warnings
    import cupola as cc

    def step(work):
        try:
            return work()
        except cc.CUDAError as error:
            print(error.call)
        return work()

    warnings.showwarning = lambda *_: print("warning")
    device = step(cc.Device)
    stream = step(device.create_stream)
    buffer = step(lambda: device.allocate(4, stream=stream))
    pending = ctypes.CDLL("libcuda.so.1").cupolaSimFailurePending()
    ctypes.CDLL("libcuda.so.1").cupolaSimFailCall(None, 0, 0)
    buffer.fill(7, stream=stream)
    assert buffer.copy_to(array.array("B", [0] * 4), stream=stream).tolist() == [7] * 4
    if pending:
        print("done")
"""


def test_a_failed_first_use_is_reported_and_can_be_repeated(python):
    reports = []
    while "done" not in reports:
        failure = f"*:{len(reports) + 1}:CUDA_ERROR_UNKNOWN"
        (report,) = python(FIRST_USE, env=os.environ | {"CUPOLA_SIM_FAIL": failure}).splitlines()
        reports.append(report)
    assert {"cuInit", "cuDevicePrimaryCtxRetain", "cuMemPoolSetAttribute"} <= set(reports)
