"""The driver in use must give the answers that a real GPU gave."""

import json
from pathlib import Path

import pytest

RECORDED = json.loads(Path(__file__).with_name("answers.json").read_text())
# Clocks, memory bus, cache sizes and PCI ids differ between boards of compute capability 9.0.
OF_THE_BOARD = {
    "basics.device_attributes": {"13", "36", "37", "38", "108", "139", "140"},
    "basics.limits": {"limit 6"},
}
# Mistakes that the driver lets pass, and the simulator's refusals.
STRICTER = {
    # The kernel would read arguments that were never given.
    "code.argument_buffer": {"8 bytes": "INVALID_VALUE"},
    # The fill is of a null address.
    "capture.calls_during.relaxed": {"bad fill in it": ["INVALID_VALUE", []]},
    "capture.calls_during.strict": {"bad fill in it": ["INVALID_VALUE", []]},
    # The documentation ties a condition to its graph.
    "executables.conditional_rules": dict.fromkeys(
        ("foreign condition", "inner condition outside"), "INVALID_VALUE"
    ),
    # The documentation forbids every call in a host function. Only questions are answered.
    "streams.host_functions": dict.fromkeys(
        (
            "cuMemsetD8Async",
            "cuStreamSynchronize",
            "cuEventRecord",
            "cuEventDestroy",
            "cuStreamDestroy",
        ),
        "NOT_PERMITTED",
    ),
    # A kernel would get texels that are not the ones meant.
    "textures.objects": dict.fromkeys(
        ("linear and empty", "wider than its pitch", "surface without the flag"), "INVALID_VALUE"
    ),
    # The documentation forbids both.
    "green_contexts.creation": {"two splits": "INVALID_RESOURCE_CONFIGURATION"},
    "green_contexts.splits": {"bad flags": "INVALID_VALUE"},
    # The range ends outside the addresses that it was meant for.
    "virtual_memory.mapping": {"map past the reservation": "INVALID_VALUE"},
}

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def record(python, tmp_path_factory):
    def run(*cases, **settings):
        output = tmp_path_factory.mktemp("conformance") / "answers.json"
        # The cases ask what calls return, and some leave their streams unordered.
        done = python("-m", "conformance", output, *cases, CUPOLA_SIM_CHECKS="0", **settings)
        assert done.returncode == 0, done.stderr
        return json.loads(output.read_text())

    return run


@pytest.fixture(scope="module")
def answers(record):
    # The recording was made with one device.
    return record(CUPOLA_SIM_DEVICES="1")


def comparable(name, answers):
    """Leaves out what depends on the board, and the calls that crash a real driver."""
    left_out = {label for label, value in RECORDED[name].items() if "CRASH" in str(value)}
    left_out |= OF_THE_BOARD.get(name, set()) | STRICTER.get(name, {}).keys()
    return {label: value for label, value in answers[name].items() if label not in left_out}


@pytest.mark.parametrize("name", RECORDED)
def test_answers_match_a_real_gpu(name, answers):
    assert comparable(name, answers) == comparable(name, RECORDED)


@pytest.mark.simulator(reason="hardware lets these pass")
@pytest.mark.parametrize("name", STRICTER)
def test_the_simulator_refuses_what_a_gpu_lets_pass(name, answers):
    for label, refusal in STRICTER[name].items():
        assert answers[name][label] == refusal != RECORDED[name][label]


@pytest.mark.simulator(reason="a real driver crashes")
def test_updating_a_kernel_node_needs_a_context(answers):
    seen = answers["basics.a_stream_brings_its_context.none"]
    assert seen["but an update of a node does not"] == "INVALID_CONTEXT"


def test_every_case_has_been_recorded(answers):
    assert answers.keys() == RECORDED.keys()


@pytest.mark.simulator(reason="a real driver crashes on some of the bad calls")
def test_no_case_crashes_or_hangs_the_simulator(answers):
    broken = {
        name: seen
        for name, seen in answers.items()
        if "ended by" in seen or "CRASH" in str(seen.values())
    }
    assert answers
    assert broken == {}


@pytest.mark.simulator(reason="needs CUPOLA_SIM_LAZY")
def test_delaying_work_changes_no_answer(record, answers):
    delayed = record("capture", "code", "executables", CUPOLA_SIM_DEVICES="1", CUPOLA_SIM_LAZY="1")
    assert delayed == {name: answers[name] for name in delayed}
