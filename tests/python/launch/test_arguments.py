"""What reaches the kernel, for each kind of Python value and each kind of parameter."""

import ctypes
import enum
import functools
import struct

import numpy as np
import pytest
from cuda.bindings import driver
from hypothesis import given, settings
from hypothesis import strategies as st

import cupola as cc
from helpers import ONE, compile_kernel, download, upload

PRELUDE = """
struct Pair { int a; double b; };
enum class Colour : short { Red, Green };
typedef float real;
"""
HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h", "cuda::": "cuda/std/complex"}
PAIR = struct.pack("i4xd", 3, 0.5)


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_double))


RECORDS = np.frombuffer(PAIR, np.dtype([("a", "i4"), ("b", "f8")], align=True))


@functools.cache
def echo_code(cxx_type, linkage='extern "C"'):
    includes = "".join(f"#include <{h}>\n" for key, h in HEADERS.items() if key in cxx_type)
    kernel = (
        f"{linkage} __global__ void k(char* out, {cxx_type} x) {{ memcpy(out, &x, sizeof x); }}"
    )
    return cc.Program(includes + PRELUDE + kernel, "c++").compile("cubin")


def echo(kernel, value):
    stream = cc.Device().default_stream
    out = cc.Device().allocate(kernel.arguments_info[1].size, stream=stream)
    cc.launch(stream, ONE, kernel, out, value)
    return bytes(download(stream, out, np.uint8))


def pack(form, *values):
    return struct.pack("<" + form, *values)


TAKEN = [
    ("float", 2.0, pack("f", 2)),
    ("float", 2, pack("f", 2)),
    ("float", 2**70, pack("f", 2**70)),
    ("float", float("inf"), pack("f", float("inf"))),
    ("float", np.float32(0.1), pack("f", 0.1)),
    ("float", ctypes.c_float(3), pack("f", 3)),
    ("real", 2.0, pack("f", 2)),
    ("double", 0.1, pack("d", 0.1)),
    ("double", np.float64(0.1), pack("d", 0.1)),
    ("__half", 1.5, pack("e", 1.5)),
    ("__half", np.float16(-2), pack("e", -2)),
    ("__nv_bfloat16", 1.0, b"\x80\x3f"),
    ("bool", True, b"\1"),
    ("bool", np.True_, b"\1"),
    ("bool", 0, b"\0"),
    ("char", -1, b"\xff"),
    ("char", ctypes.c_char(b"a"), b"a"),
    ("int", -(2**31), pack("i", -(2**31))),
    ("int", True, pack("i", 1)),
    ("int", np.int64(-5), pack("i", -5)),
    ("int", enum.IntEnum("E", "A B").B, pack("i", 2)),
    ("size_t", 2**64 - 1, pack("Q", 2**64 - 1)),
    ("size_t", np.int32(7), pack("Q", 7)),
    ("long long", ctypes.c_short(-7), pack("q", -7)),
    ("Colour", 1, pack("h", 1)),
    ("cuda::std::complex<float>", 1 - 2j, pack("ff", 1, -2)),
    ("cuda::std::complex<float>", 3, pack("ff", 3, 0)),
    ("cuda::std::complex<double>", np.complex128(1j), pack("dd", 0, 1)),
    ("float2", np.complex64(1 + 2j), pack("ff", 1, 2)),
    ("double2", 1 + 2j, pack("dd", 1, 2)),
    ("float*", None, pack("Q", 0)),
    ("float*", 0x7000, pack("Q", 0x7000)),
    ("float*", np.intp(0x7000), pack("Q", 0x7000)),
    ("float*", ctypes.c_void_p(0x7000), pack("Q", 0x7000)),
    ("float*", driver.CUdeviceptr(0x7000), pack("Q", 0x7000)),
    ("int2", (ctypes.c_int * 2)(1, 2), pack("ii", 1, 2)),
]

REFUSED = [
    ("int", 2.0, TypeError),
    ("int", np.float32(2), TypeError),
    ("int", None, TypeError),
    ("int", "2", TypeError),
    ("int", b"abcd", TypeError),
    ("int", 2**31, OverflowError),
    ("int", np.uint32(2**31), OverflowError),
    ("int", 2**200, OverflowError),
    ("unsigned", -1, OverflowError),
    ("size_t", 2**64, OverflowError),
    ("bool", 2, OverflowError),
    ("float", 1e39, OverflowError),
    ("float", np.float64(2), TypeError),
    ("float", np.int32(2), TypeError),
    ("float", 1j, TypeError),
    ("__half", 70000, OverflowError),
    ("float*", 2.0, TypeError),
    ("float*", True, TypeError),
    ("float*", np.int32(8), TypeError),
    ("float*", -8, OverflowError),
    ("float*", np.zeros(2, np.float32), TypeError),
    ("float*", np.array(8), TypeError),
    ("Pair", PAIR[:12], TypeError),
    ("Pair", 1, TypeError),
    ("Pair", 1j, TypeError),
]


@pytest.mark.parametrize("linkage", ['extern "C"', ""])
@pytest.mark.parametrize(("cxx_type", "value", "expected"), TAKEN)
def test_is_converted(device, linkage, cxx_type, value, expected):
    assert echo(echo_code(cxx_type, linkage).get_kernel("k"), value) == expected


@pytest.mark.parametrize("linkage", ['extern "C"', ""])
@pytest.mark.parametrize(("cxx_type", "value", "error"), REFUSED)
def test_is_refused_by_position(device, linkage, cxx_type, value, error):
    with pytest.raises(error, match=r"^k: argument 2"):
        echo(echo_code(cxx_type, linkage).get_kernel("k"), value)


@pytest.mark.parametrize("value", [Pair(3, 0.5), PAIR, bytearray(PAIR), RECORDS[0], RECORDS])
def test_structs_go_by_value(device, value):
    assert struct.unpack("i4xd", echo(echo_code("Pair").get_kernel("k"), value)) == (3, 0.5)


@given(st.floats(-65504, 65504))
@settings(deadline=None, derandomize=True, max_examples=200)
def test_halves_round_as_numpy_does(device, value):
    assert echo(echo_code("__half").get_kernel("k"), value) == np.float16(value).tobytes()


def test_a_bare_cubin_is_checked_by_size(device):
    kernel = cc.ObjectCode.from_cubin(echo_code("float").code).get_kernel("k")
    assert kernel.signature == "k(8 bytes, 4 bytes)"
    assert echo(kernel, 2.0) == pack("f", 2)
    with pytest.raises(TypeError, match=r"argument 2 \(4 bytes\) cannot take a float64"):
        echo(kernel, np.float64(2))


def test_a_bare_cubin_is_checked_by_its_mangled_name(device):
    kernel = cc.ObjectCode.from_cubin(echo_code("float", "").code).get_kernel("k")
    assert echo(kernel, 2) == pack("f", 2)


def test_foreign_ptx_is_checked_by_its_parameters(device, data):
    ptx = cc.Program((data / "kernels.cu").read_text(), "c++").compile("ptx").code
    kernel = cc.ObjectCode.from_ptx(ptx).get_kernel("saxpy")
    assert kernel.signature == "saxpy(float32, pointer, pointer, pointer, 8-byte integer)"


def test_a_wrong_count_names_what_is_missing(stream, kernels):
    message = r"saxpy: argument 5 \(size_t\) is missing: the kernel takes 5 arguments, 4 were given"
    with pytest.raises(TypeError, match=message):
        cc.launch(stream, ONE, kernels["saxpy"], 2.0, None, None, None)


def test_a_hundred_arguments(stream):
    names = [f"a{i}" for i in range(100)]
    parameters = ", ".join(f"short {name}" for name in names)
    kernel = compile_kernel(
        f"__global__ void k(int* s, {parameters}) {{ *s = {'+'.join(names)}; }}"
    )
    total = upload(stream, [0])
    cc.launch(stream, ONE, kernel, total, *range(100))
    assert download(stream, total) == [4950]
