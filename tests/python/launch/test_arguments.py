"""What reaches the kernel, for each kind of Python value and each kind of parameter."""

import ctypes
import enum
import functools
import re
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
struct half_open_range { int low, high; };
"""
HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8": "cuda_fp8.h",
    "cuda::": "cuda/std/complex",
}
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
    ("float", np.float64(0.1), pack("f", 0.1)),
    ("float", np.int32(2), pack("f", 2)),
    ("float", ctypes.c_double(0.5), pack("f", 0.5)),
    ("double", np.float16(-1.5), pack("d", -1.5)),
    ("int", np.float32(2), pack("i", 2)),
    ("__half", np.float32("-inf"), pack("e", float("-inf"))),
    ("__nv_fp8_e4m3", 448, b"\x7e"),
    ("__nv_fp8_e5m2", -1.0, b"\xbc"),
    ("float4", (1, 2.5, np.float32(3), True), pack("4f", 1, 2.5, 3, 1)),
    ("double4_32a", (1, 2, 3, 4), pack("4d", 1, 2, 3, 4)),
    ("__half2", (1, 2), pack("ee", 1, 2)),
    ("dim3", (4, 5), pack("3I", 4, 5, 1)),
    ("float2", np.ones((), "f4,f4")[()], pack("ff", 1, 1)),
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
    ("int", np.float64(2), TypeError),
    ("int", np.float32(2.5), TypeError),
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
    ("float", ctypes.c_double(0.1), TypeError),
    ("float", np.int32(2**24 + 1), TypeError),
    ("float", np.complex64(1j), TypeError),
    ("float", np.longdouble(1), TypeError),
    ("long long", np.timedelta64(1, "s"), TypeError),
    ("__nv_fp8_e4m3", 480, OverflowError),
    ("float2", np.float64(2), TypeError),
    ("float2", (1, 2, 3), TypeError),
    ("float2", (1, None), TypeError),
    ("float2", (ctypes.c_int * 2)(1, 2), TypeError),
    ("float2", np.ones((), "f4,i4")[()], TypeError),
    ("float2", np.ones((), ">f4,>f4")[()], ValueError),
    ("int2", (1, 2.0), TypeError),
    ("uchar2", (1, 256), OverflowError),
    ("half_open_range", np.int64(2), TypeError),
    ("half_open_range", np.complex64(2), TypeError),
    ("half_open_range", (1, 2), TypeError),
    ("half_open_range", np.array([(None,)], [("a", object)])[0], TypeError),
    ("Colour", 1.0, TypeError),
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


@pytest.mark.parametrize(
    ("cxx_type", "name"),
    [
        ("__nv_bfloat16", "bfloat16"),
        ("__nv_fp8_e4m3", "float8_e4m3fn"),
        ("__nv_fp8_e5m2", "float8_e5m2"),
    ],
)
def test_narrow_floats_agree_with_ml_dtypes(device, cxx_type, name):
    narrow = getattr(pytest.importorskip("ml_dtypes"), name)
    own, wide = (echo_code(each).get_kernel("k") for each in (cxx_type, "double"))
    for value in (0.0, -0.0, 2**-9, 0.3, -1.0625, 1.1875, 431.0):
        assert echo(own, value) == echo(own, narrow(value)) == narrow(value).tobytes()
        assert echo(wide, narrow(value)) == pack("d", float(narrow(value)))


@pytest.mark.parametrize(
    ("pointee", "taken", "refused"),
    [("float4", "f4", "f8"), ("__half2", "f2", "i2"), ("uint2", "i4", "f4"), ("real", "c8", "i4")],
)
def test_pointers_are_checked_by_component(device, pointee, taken, refused):
    kernel = echo_code(f"const {pointee}*").get_kernel("k")
    array = cc.Array(8, taken)
    assert echo(kernel, array) == pack("Q", array.ptr)
    with pytest.raises(TypeError, match=r"argument 2 .* cannot take an array of"):
        echo(kernel, cc.Array(8, refused))


def test_a_vector_pointer_must_be_aligned(device):
    array = cc.Array(8, "f4")
    with pytest.raises(ValueError, match="multiple of 16 bytes"):
        echo(echo_code("float4*").get_kernel("k"), array.view(array.layout[1:]))


def bare(cxx_type):
    """Code that gives sizes alone, as a cubin with no PTX in it does."""
    ptx = (
        cc.Program(
            f'extern "C" __global__ void k(char* out, {cxx_type} x)'
            "{ memcpy(out, &x, sizeof x); }",
            "c++",
        )
        .compile("ptx")
        .code
    )
    return cc.ObjectCode.from_ptx(
        re.sub(rb"\.param \.[uf](\d+) k_param_1", rb".param .b\1 k_param_1", ptx)
    )


def test_a_plain_number_is_refused_where_only_the_size_is_known(device):
    kernel = bare("float").get_kernel("k")
    assert echo(kernel, np.float32(2)) == pack("f", 2)
    for value in (2, 2.0, np.float64(2), np.int64(2), True):
        with pytest.raises(TypeError, match=r"argument 2 \(4 bytes of unknown type\).*signature="):
            echo(kernel, value)
    assert echo(bare("double").get_kernel("k"), np.float64(2)) == pack("d", 2)


def test_types_can_be_declared(device):
    code = bare("float")
    assert echo(code.get_kernel("k", signature="void* out, const float"), 2) == pack("f", 2)
    for wrong in ("char*", "char*, double"):
        with pytest.raises(ValueError, match=r"has 1 types|cannot be declared"):
            code.get_kernel("k", signature=wrong)


def test_under_compat_numbers_go_as_in_cuda_core(device, python):
    script = """
        import cupola.compat; cupola.compat.install()
        import struct, cuda.core, pytest
        from python.launch.test_arguments import bare, echo
        assert echo(bare("int").get_kernel("k"), -2) == struct.pack("i", -2)
        assert echo(bare("double").get_kernel("k"), 2.0) == struct.pack("d", 2)
        with pytest.raises(TypeError):
            echo(bare("float").get_kernel("k"), 2.0)
        print("done")
    """
    assert python(script) == "done\n"


def test_a_bare_cubin_is_checked_by_its_mangled_name(device):
    kernel = cc.ObjectCode.from_cubin(echo_code("float", "").code).get_kernel("k")
    assert echo(kernel, 2) == pack("f", 2)


def test_foreign_ptx_is_checked_by_its_parameters(device, data):
    ptx = cc.Program((data / "kernels.cu").read_text(), "c++").compile("ptx").code
    kernel = cc.ObjectCode.from_ptx(ptx).get_kernel("saxpy")
    assert kernel.signature == "saxpy(float32, pointer, pointer, pointer, 8-byte integer)"


def test_a_wrong_count_names_what_is_missing(stream, kernels):
    message = (
        r"saxpy: argument 5 \(unsigned long\) is missing: the kernel takes 5 arguments, 4 were"
    )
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
