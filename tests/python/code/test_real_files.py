"""Source as people write it: standard headers, headers in odd encodings, and types behind names."""

import shutil
import subprocess

import numpy as np
import pytest

import cupola as cc
from helpers import ONE, download, upload

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
COMPILERS = ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)]

C_HEADERS = [
    "assert",
    "float",
    "inttypes",
    "limits",
    "math",
    "stddef",
    "stdint",
    "stdio",
    "stdlib",
    "string",
    "time",
]
CXX_HEADERS = [
    "algorithm",
    "array",
    "bit",
    "complex",
    "functional",
    "initializer_list",
    "limits",
    "new",
    "numbers",
    "numeric",
    "optional",
    "span",
    "tuple",
    "type_traits",
    "utility",
    "cuda.h",
    "cuda_runtime.h",
    "stdbool.h",
]


def compiled(source, target="cubin", names=(), **options):
    return cc.Program(source, "c++", {"arch": "sm_90", **options}).compile(target, names)


def signatures(*args, **options):
    return sorted(compiled(*args, **options).signatures.values())


def result_of(stream, source, **options):
    out = upload(stream, [0])
    code = cc.Program(source, "c++", options).compile("cubin")
    cc.launch(stream, ONE, code.get_kernel("k"), out)
    return download(stream, out)[0]


def test_the_standard_headers_work_together(stream):
    names = [*(f"c{h}" for h in C_HEADERS), *(f"{h}.h" for h in C_HEADERS), *CXX_HEADERS]
    source = "".join(f"#include <{name}>\n" for name in names)
    source += """using namespace std;
    __global__ void k(int32_t* out) {
      static_assert(is_same_v<std::uint64_t, ::uint64_t> && numeric_limits<int>::max() == INT_MAX);
      static_assert(FLT_MAX == numeric_limits<float>::max());
      static_assert(FLT_MIN == numeric_limits<float>::min());
      static_assert(DBL_MAX == numeric_limits<double>::max());
      static_assert(DBL_MIN == numeric_limits<double>::min());
      static_assert(FLT_EPSILON == 0x1p-23 && DBL_EPSILON == 0x1p-52 && FLT_TRUE_MIN == 0x1p-149);
      assert(FLT_MAX > M_PI && INFINITY > 0);
      std::array<std::size_t, 2> pair{3, 4};
      auto [a, b] = std::make_tuple(pair[0], pair[1]);
      std::complex<float> z(a, b);
      *out = std::max<int>(std::sqrt(std::norm(z)), 2) + 10 * std::abs(-2) + 100 * min(1, 2);
    }"""
    assert result_of(stream, source) == 125


def test_the_stand_ins_and_libcudacxx_mix_quietly():
    source = (
        "#include <cmath>\n#include <cfloat>\n#include <cuda/std/cmath>\nstatic_assert(NAN != NAN);"
    )
    assert compiled(source, "ptx").log == ""


def test_names_that_nvcc_gives_every_file_need_no_include(stream):
    assert result_of(stream, "__global__ void k(int* o) { *o = INFINITY > FLT_MAX; }") == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_users_header_hides_a_standard_one(stream, tmp_path, compiler):
    (tmp_path / "numbers").write_text("#define MINE 5")
    source = '#include <numbers>\n#include "gen/text.h"\n'
    source += "__global__ void k(int* o) { *o = MINE + TEXT * A; }"
    options = {"include_path": tmp_path, "headers": {"gen/text.h": "#define TEXT 10"}}
    assert result_of(stream, source, compiler=compiler, extra_flags=["-DA=2"], **options) == 25


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("utf-8", "\r")]
)
def test_headers_are_read_like_the_source(stream, tmp_path, compiler, encoding, end):
    for name, text in (
        ("outer.h", '#pragma once\n#include "inner.h"\n'),
        ("inner.h", "// é\n#define V __LINE__\nconstexpr int v = V;"),
    ):
        (tmp_path / name).write_bytes(text.replace("\n", end).encode(encoding))
    source = '#include "outer.h"\n#include <outer.h>\n__global__ void k(int* o) { *o = v; }'
    assert result_of(stream, source, include_path=tmp_path, compiler=compiler) == 3


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"N": 4, "FAST": True, "BARE": None}, ["N=4", "FAST=1", "BARE"]),
        (("N=4", "FAST=1"), ["N=4", "FAST=1"]),
        (("FAST", "N=4"), ["FAST", "N=4"]),
        (("N", "4"), ["N=4"]),
        (("SAME", "a==b"), ["SAME=a==b"]),
        ([("N", 4), "FAST"], ["N=4", "FAST"]),
    ],
)
def test_macros(given, expected):
    flags = cc.ProgramOptions(define_macro=given).as_bytes("nvrtc")
    assert [f.decode().removeprefix("--define-macro=") for f in flags if b"macro" in f] == expected


HIDDEN_TYPES = """
typedef float real;
#define INDEX unsigned short
template <class T> struct Wider { using type = double; };
#define KERNEL(T) extern "C" __global__ void made_##T(T* x) {}
KERNEL(int)
#if 0
extern "C" __global__ void plain(int* x) {}
#else
namespace ns {
extern "C" __global__ void __launch_bounds__(32) plain(const real* __restrict__ x, INDEX i) {}
}
#endif
template <class T> __global__ void dependent(T* x, typename Wider<T>::type a) {}
template __global__ void dependent<real>(real*, double);
"""
TRUE_TYPES = [
    "dependent<float>(float*, double)",
    "made_int(int*)",
    "plain(float const*, unsigned short)",
]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("target", ["cubin", "ptx"])
def test_types_come_from_the_compiler(target, compiler):
    assert signatures(HIDDEN_TYPES, target, compiler=compiler) == TRUE_TYPES


def test_types_survive_link_time_optimization():
    linked = cc.Linker(compiled(HIDDEN_TYPES, "ltoir"), options={"arch": "sm_90"}).link("cubin")
    assert sorted(linked.signatures.values()) == TRUE_TYPES


def test_types_of_a_symbol_too_long_to_demangle():
    types = [f"{'Long' * 20}{i}" for i in range(30)]
    source = "".join(f"struct {name};" for name in types)
    source += f"__global__ void k(float a, {', '.join(f'{name}*' for name in types)}) {{}}"
    assert f"(float, {types[0]}*" in signatures(source)[0]


def test_asking_for_types_leaves_no_trace_in_the_code():
    assert b"__cupola" not in compiled(HIDDEN_TYPES, "ptx").code


def test_a_specific_target_is_kept():
    ptx = compiled("__global__ void k() {}", "ptx", arch="sm_90a")
    assert cc.Program(ptx.code, "ptx").compile("cubin").arch == ptx.arch == "sm_90a"
    with pytest.raises(cc.NVRTCError, match="set arch to sm_90a"):
        compiled('__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }')


def test_resources_need_no_gpu():
    source = """extern "C" __global__ void k(int* o) {
      __shared__ int s[100]; int a[500];
      for (int i = 0; i < 500; ++i) a[i] = s[o[i]] = o[i + 1];
      *o = a[*o] + s[1]; }"""
    used = compiled(source, arch="sm_80").get_resources()["k"]
    assert used.shared_bytes == 400
    assert used.stack_bytes >= 2000
    assert 8 < used.registers < 255


@needs_nvcc
@pytest.mark.parametrize("compression", ["none", "speed", "size"])
def test_a_fatbin_is_checked_by_the_ptx_that_it_holds(tmp_path, compression):
    (tmp_path / "k.cu").write_text('extern "C" __global__ void k(float* o, float a) { *o = a; }')
    flags = ["-fatbin", "-arch=sm_90", f"--compress-mode={compression}", "-Xfatbin=-compress-all"]
    subprocess.run(["nvcc", *flags, "k.cu"], cwd=tmp_path, check=True)
    assert cc.ObjectCode.open(tmp_path / "k.fatbin").signatures == {"k": "k(pointer, float32)"}


def test_a_path_is_read_when_it_is_given(tmp_path):
    path = tmp_path / "k.cubin"
    path.write_bytes(compiled("__global__ void k() {}").code)
    code = cc.ObjectCode.from_cubin(path)
    path.unlink()
    assert list(code.signatures.values()) == ["k()"]


@pytest.mark.hardware("the offsets are the real driver's")
def test_a_parameter_that_is_aligned_to_64_bytes(stream):
    source = """struct __align__(64) Map { int words[32]; };
    __global__ void k(int* out, const __grid_constant__ Map map, int last) {
      *out = map.words[1] + last;
    }"""
    out = upload(stream, [0])
    kernel = cc.Program(source, "c++").compile("cubin").get_kernel("k")
    graph = cc.graph.GraphDefinition()
    graph.launch(ONE, kernel, out, np.arange(32, dtype="i4").tobytes(), 5)
    graph.instantiate().launch(stream)
    assert download(stream, out) == [6]
