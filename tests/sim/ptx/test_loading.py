"""What is refused at load, and how."""

import re
import struct

import pytest

from .device import HEADER, DriverError, Module, compile_cuda

strict = pytest.mark.simulator(reason="checks the simulator's own limits and messages")


def refusal(image):
    with pytest.raises(DriverError) as raised:
        Module(image)
    return raised.value


def kernel(statement):
    """Puts `statement` on line 6."""
    registers = ".reg .pred p; .reg .b32 r<4>; .reg .b64 w;"
    return f"{HEADER}.visible .entry kernel() {{\n{registers}\n{statement}\n}}\n"


MALFORMED = {
    "frobnicate.b32 r0;": "'frobnicate.b32' is not an instruction",
    "add.s32 r0, r1;": "takes 3 operands, 2 were given",
    "add.s32 r0, r1, r4;": "'r4' is not declared",
    "add.s32 r0, r1, w;": "'w' is a .b64 register, where a .s32 is needed",
    "add.b32 r0, r1, r2;": "the type cannot be .b32",
    "add r0, r1, r2;": "a type is missing",
    "add.s32 1, r1, r2;": "the result must be a register",
    "add.f32 r0, r1, 1;": "the constant is not a .f32",
    "fma.f32 r0, r1, r2, r3;": "needs a rounding mode",
    "ld.global.v2.b32 {r0}, [w];": "must have 2 elements",
    "bra nowhere;": "the label 'nowhere' is not defined",
    "again: again: ret;": "the label 'again' is defined twice",
    ".reg .b64 w;": "'w' is declared twice",
    "mov.b32 r0, 0x;": "'0x' is not a valid number",
    "mov.b32 r0 r1;": "expected ';', found 'r1'",
}


@pytest.mark.parametrize("statement", MALFORMED)
def test_malformed_ptx_is_invalid(statement):
    assert refusal(kernel(statement)).code == "INVALID_PTX"


@strict
@pytest.mark.parametrize(("statement", "words"), MALFORMED.items())
def test_the_log_gives_the_line_and_the_cause(statement, words):
    log = refusal(kernel(statement)).log
    assert "line 6: " in log
    assert words in log


@pytest.mark.parametrize(
    ("image", "code"),
    [
        (HEADER.replace("9.0", "99.0"), "UNSUPPORTED_PTX_VERSION"),
        (kernel("ret;").replace("sm_90", "sm_121"), "INVALID_PTX"),
        (kernel("ret;")[:-3], "INVALID_PTX"),
        (f"{HEADER}.extern .func f();\n.visible .entry kernel() {{ call f; }}", "INVALID_PTX"),
        ("neither text nor code", "INVALID_IMAGE"),
    ],
    ids=["new-version", "new-target", "cut-short", "undefined-function", "noise"],
)
def test_an_unusable_module_gets_the_drivers_code(image, code):
    assert refusal(image).code == code


def test_a_cubin_of_a_later_minor_release_loads():
    cubin = compile_cuda("__global__ void k() {}", "-lineinfo", cubin=True)
    later, count = re.subn(rb"\.version 9\.\d", b".version 9.9", cubin)
    assert count == 1
    assert Module(later).handle


def test_more_static_shared_memory_than_ptxas_allows_still_loads():
    assert Module(kernel(".shared .b8 big[50000]; st.shared.b32 [big], r0;")).handle


@strict
@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("lop3.or.b32 r0|p, r1, r2, r3, 1, p;", "a predicate result"),
        ("fma.rn.oob.f16x2 r0, r1, r2, r3;", "the modifier .oob"),
    ],
)
def test_an_unsupported_feature_refuses_only_its_kernel_by_name(statement, name):
    module = Module(kernel(statement) + "\n.entry other() { ret; }")
    module.run(name="other")
    with pytest.raises(DriverError, match="line 6: the simulator does not support") as raised:
        module.run()
    assert name in raised.value.log


@strict
def test_device_side_launch_is_refused_by_name():
    text = f"{HEADER}.extern .func cudaLaunchDeviceV2();\n.entry k() {{ call cudaLaunchDeviceV2; }}"
    with pytest.raises(DriverError, match="device-side launch"):
        Module(text).run(name="k")


@strict
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("{" * 100_000, "nesting is deeper than the limit of 64"),
        ("mov.b32 r0, " + "(" * 100_000, "nesting is deeper than the limit of 64"),
        (".reg .b32 many<2000000>;", "above the limit of 1048576"),
        (".local .b8 big[600000];", "more than 524288 bytes of local memory"),
        (".shared .b8 big[300000]; mov.b32 r0, big;", "more than 232448 bytes of static shared"),
        (".global .b64 big[4294967296][4294967296];", "too large"),
    ],
    ids=["braces", "parentheses", "registers", "local", "shared", "array"],
)
def test_a_limit_is_named(statement, words):
    assert words in refusal(kernel(statement)).log


@strict
def test_machine_code_alone_is_refused_with_the_cure():
    # Under the simulator every cubin keeps its PTX, so this one has it hidden.
    cubin = compile_cuda("__global__ void k() {}", cubin=True)
    error = refusal(cubin.replace(b"debug_ptx_txt", b"something_new"))
    assert error.code == "NO_BINARY_FOR_GPU"
    assert "-lineinfo" in error.log


@strict
@pytest.mark.parametrize(
    ("offset", "layout", "value", "code"),
    [
        (18, "<H", 62, "INVALID_IMAGE"),
        (40, "<Q", 2**63, "INVALID_IMAGE"),
        (62, "<H", 999, "INVALID_IMAGE"),
        (49, "<B", 80, "NO_BINARY_FOR_GPU"),
    ],
    ids=["machine", "section-table", "name-table", "architecture"],
)
def test_a_cubin_with_a_wrong_header_is_refused(offset, layout, value, code):
    cubin = bytearray(compile_cuda("__global__ void k() {}", "-lineinfo", cubin=True))
    struct.pack_into(layout, cubin, offset, value)
    assert refusal(bytes(cubin)).code == code
