import numpy as np
import pytest

from . import recording
from .catalog import CASES


@pytest.fixture(scope="module")
def recorded():
    return recording.load()


@pytest.mark.parametrize("opcode", sorted({case.opcode for case in CASES}))
def test_answers_match_a_gpu(opcode, recorded):
    cases = [case for case in CASES if case.opcode == opcode and case.name in recorded]
    if not cases:
        pytest.skip("no GPU's answers have been recorded for it yet")
    reports = [case.explain(case.run(), recorded[case.name]) for case in cases]
    if wrong := [report for report in reports if report]:
        pytest.fail("\n".join(wrong), pytrace=False)


def test_the_recording_holds_exactly_the_catalog(recorded):
    assert list(recorded) == [case.name for case in CASES][: len(recorded)]


def test_every_case_would_notice_a_wrong_answer(recorded):
    for case in CASES[: len(recorded)]:
        answers = recorded[case.name]
        assert case.wrong(answers ^ np.uint64(0x0F0F_0F0F_0F0F_0F0F), answers).any(), case.code
