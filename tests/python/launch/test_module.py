"""Calling a module's kernels: which one runs, on which stream, and what is refused."""

import shutil
import threading
from functools import partial

import numpy as np
import pytest

import cupola as cc

OPS = """
#include <cstdint>
template <class T> __global__ void scale(T* x, T by, size_t n) {
  size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i < n) x[i] = x[i] * by;
}
template <int kRows, int kCols, class T> __global__ void area(T* out) { *out = kRows * kCols; }
template <class S> __global__ void width(int* out, S) { *out = sizeof(S); }
template <class T> __global__ void gather(T* out, const T* in, const int64_t* i) { *out = in[*i]; }
template <class T, class Sum = float> __global__ void sum_width(T* out, Sum) { *out = sizeof(Sum); }
template <int kCount> __global__ void count(int* out) { *out = kCount; }
struct Made { int v; __device__ Made(int given) : v(given) {} };
template <class T> __global__ void made(T* out, Made m) { *out = m.v; }
__global__ void mark(int* out) { *out = 1; }
__global__ void mark(float* out) { *out = 2; }
template <class T> __global__ void mixed(T* out) { *out = 3; }
__global__ void mixed(int* out) { *out = 4; }
template <class T> __global__ void twice(T* out) { *out = 5; }
template <class T> __global__ void twice(T* out, int v) { *out = v; }
namespace lib { namespace { template <class T> __global__ void inner(T* out) { *out = 6; } } }
static __global__ void hidden(int* out) { *out = 7; }
extern "C" __global__ void place(int* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[y * width + x] += 100 * y + x;
}
__global__ void staged(int* out) { extern __shared__ int s[]; s[15] = 9; *out = s[15]; }
"""


@pytest.fixture(scope="module")
def ops(device):
    return cc.Module(OPS, cache=False)


def first(function, dtype, *args):
    out = cc.Array(1, dtype)
    function[1, 1](out, *args)
    return out.to_host()[0]


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "int16", "float16", "bfloat16", "complex64"]
)
def test_a_template_follows_its_array(ops, dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    x = cc.Array.from_host([1, 2, 3], dtype)
    ops.scale.cover(x.size)(x, 2, x.size)
    assert x.to_host().tolist() == [2, 4, 6]


@pytest.mark.parametrize(("value", "size"), [(1, 4), (2**40, 8), (1.0, 8), (np.int16(1), 2)])
def test_a_number_decides_only_what_no_array_does(ops, value, size):
    assert first(ops.width, "int32", value) == size
    assert first(ops.sum_width, "int32", value) == 4


def test_explicit_arguments_come_first(ops):
    assert first(ops["area<3, 5>"], "float32") == 15
    assert first(ops["area<3, 6, double>"], "float64") == 18
    assert ops.get_kernel("count<4>").signature == "count<4>(int*)"


def test_an_array_that_cxx_would_refuse_does_not_stop_deduction(ops):
    values = cc.Array.from_host([1.5, 2.5])
    assert first(ops.gather, "float64", values, cc.Array.from_host([1], "int64")) == 2.5


@pytest.mark.parametrize(
    ("name", "dtype", "args", "expected"),
    [
        ("mark", "int32", (), 1),
        ("mark", "float32", (), 2),
        ("mixed", "int32", (), 4),
        ("mixed", "float32", (), 3),
        ("twice", "int32", (), 5),
        ("twice", "int32", (8,), 8),
        ("made", "int32", (np.int32(9).tobytes(),), 9),
        ("inner", "int32", (), 6),
        ("hidden", "int32", (), 7),
    ],
)
def test_names_resolve_as_in_cxx(ops, name, dtype, args, expected):
    assert first(getattr(ops, name), dtype, *args) == expected


def test_arrays_that_disagree_are_refused_by_position(ops):
    with pytest.raises(TypeError, match=r"argument [12] .* cannot take an array of float"):
        first(ops.gather, "float32", cc.Array(1, "float64"), cc.Array(1, "int64"))


def test_untyped_memory_takes_no_type_from_a_plain_number(ops, stream):
    x = cc.Array.from_host([3], "float32")
    for memory in (x.buffer, x.ptr):
        with pytest.raises(TypeError, match=r"argument 1 has no element type.*scale<float>"):
            ops.scale[1, 1](memory, 2.0, 1)
    ops.scale[1, 1](x.buffer, np.float32(2), 1)
    ops["scale<float>"][1, 1](x.buffer, 2.0, 1)
    assert x.to_host()[0] == 12


def test_a_template_that_stays_open_says_how_to_name_it(ops):
    with pytest.raises(TypeError, match=r"(?s)count: no kernel.*count<.*no instance of"):
        first(ops.count, "int32")


def test_mistakes_in_the_call(ops):
    with pytest.raises(AttributeError, match=r"no kernel named 'scael'.*place"):
        _ = ops.scael
    with pytest.raises(ValueError, match=r"use cupola\.load"):
        cc.Module("ops.cu")
    with pytest.raises(TypeError, match="no kernel of this name takes"):
        first(ops.width, "int32", b"a struct")
    with pytest.raises(KeyError):
        ops["scael<float>"]
    with pytest.raises(TypeError, match="needs the shape"):
        ops.hidden(None)
    with pytest.raises(TypeError, match=r"takes \[grid, block"):
        ops.hidden[1]
    with pytest.raises(TypeError):
        ops.hidden.cover(4, 4)
    with pytest.raises(OverflowError):
        ops.hidden[-1, 1]


def test_cover_gives_each_item_one_thread(ops):
    out = cc.Array((9, 33), "int32")
    ops.place.cover((33, 9))(out, 33, 9)
    assert (out.to_host() == 100 * np.arange(9)[:, None] + np.arange(33)).all()
    assert ops.place.cover((5, 5, 5), block=(2, 2, 2)).config.grid == (3, 3, 3)


def test_an_empty_launch_does_nothing(ops):
    out = cc.Array(1, "int32")
    for shape in (ops.hidden.cover(0), ops.hidden.cover((4, 0)), ops.hidden[0, 1]):
        shape(out)
    assert out.to_host()[0] == 0


def test_shapes_take_a_stream_and_shared_memory(ops, stream):
    config = cc.LaunchConfig(grid=1, block=1, shmem_size=64)
    for shape in (
        ops.staged[1, 1, stream, 64],
        ops.staged[1, 1, 0, 64],
        ops.staged[config, stream],
    ):
        out = cc.Array(1, "int32")
        shape(out)
        assert out.to_host()[0] == 9


def test_a_function_in_place_of_a_kernel_is_refused_with_the_cure(ops, stream):
    config, x = cc.LaunchConfig(grid=1, block=1), cc.Array.from_host([3], "float32")
    for launch in (partial(cc.launch, stream), cc.graph.GraphDefinition().launch):
        with pytest.raises(TypeError, match=r"not the Function scale: pass its get_kernel\("):
            launch(config, ops.scale, x, 2, 1)
        with pytest.raises(TypeError, match="kernel must be a Kernel, not str"):
            launch(config, "scale", x, 2, 1)
    cc.launch(stream, config, ops.scale.get_kernel(x, 2, 1), x, 2, 1)
    assert x.to_host()[0] == 6


def test_the_default_stream_is_that_of_the_arrays(ops, stream):
    x = cc.Array.from_host([1], "float32", stream=stream)
    ops.scale[1, 1](x, 2, 1)
    builder = stream.create_graph_builder().begin_building()
    ops.scale[1, 1](x, 3, 1)
    graph = builder.end_building().complete()
    assert x.to_host()[0] == 2
    graph.launch(stream.device.create_stream())
    assert x.to_host()[0] == 6


def test_threads_share_a_module(device):
    ops = cc.Module(OPS, cache=False)
    arrays = [cc.Array.from_host([1], dtype) for dtype in ("int32", "float32") * 2]
    threads = [threading.Thread(target=ops.scale[1, 1], args=(x, 5, 1)) for x in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [x.to_host()[0] for x in arrays] == [5] * 4


STATE = "{} template <class T> __global__ void read(T* out) {{ *out = {}; }}"


@pytest.mark.parametrize("variable", ["__device__ int v;", "static __device__ int v = 1;"])
def test_templates_never_get_separate_copies_of_a_variable(device, variable):
    source = STATE.format(variable, "++v")
    ops = cc.Module(source)
    start = first(ops.read, "int32")
    with pytest.raises(RuntimeError, match=r'instantiate=\["read<int>", "read<float>"\]'):
        first(ops.read, "float32")
    ops = cc.Module(source, instantiate=["read<int>", "read<float>"])
    assert [first(ops.read, dtype) for dtype in ("int32", "float32")] == [start, start + 1]


def test_a_constant_that_was_set_is_seen_or_the_call_is_refused(stream):
    source = STATE.format("__constant__ int v;", "v")
    ops = cc.Module(source)
    ops.get_global("v")
    with pytest.raises(RuntimeError, match="instantiate"):
        first(ops.read, "int32")
    ops = cc.Module(source, instantiate=["read<int>"])
    ops.get_global("v").copy_from(np.int32([8]), stream=stream)
    stream.sync()
    assert first(ops.read, "int32") == 8


@pytest.mark.parametrize(
    "table", ["__device__ const int t[] = {4, 5};", "__constant__ int t[] = {4, 5};"]
)
def test_tables_that_never_change_may_be_copied(device, table):
    ops = cc.Module(STATE.format(table, "t[threadIdx.x]"))
    assert [first(ops.read, dtype) for dtype in ("int32", "float32")] == [4, 4]
    with pytest.raises(RuntimeError, match="own copy of 't'"):
        ops.get_global("t")


def test_a_file_is_cached_with_its_headers(device, tmp_path, monkeypatch):
    monkeypatch.setenv("CUPOLA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cu").write_text(
        '#include "v.h"\ntemplate <class T> __global__ void k(T* o) { *o = V; }'
    )
    cache = cc.utils.FileStreamProgramCache(tmp_path / "cache")
    counts = []
    for value in (1, 1, 2):
        (tmp_path / "v.h").write_text(f"#define V {value}")
        assert first(cc.load("k.cu").k, "int32") == value
        counts.append(len(cache))
    assert 0 < counts[0] == counts[1] < counts[2]


def test_compiled_code_is_chosen_by_its_signatures(device, tmp_path):
    cc.Program(OPS, "c++").compile("cubin", ["mixed<float>"]).save(tmp_path / "ops.cupola")
    ops = cc.load(tmp_path / "ops.cupola")
    assert [first(ops.mixed, dtype) for dtype in ("float32", "int32")] == [3, 4]
    with pytest.raises(TypeError, match="none of the compiled kernels"):
        first(ops.mixed, "float64")
    with pytest.raises(ValueError, match="compiled already"):
        cc.load(tmp_path / "ops.cupola", {"define_macro": "X"})


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.cuda(13, "the wheels of CUDA 12 have no nvcc")
def test_a_file_with_host_code_goes_to_nvcc(device, tmp_path):
    path = tmp_path / "a program, whole.cu"
    path.write_text("""#include <vector>
        typedef float real;
        extern "C" __global__ void set(real* out, real v) { *out = v; }
        template <class T> __global__ void one(T* out) { *out = 1; }
        int main() { std::vector<real> v(1); set<<<1, 1>>>(v.data(), 1); }""")
    ops = cc.load(path)
    assert first(ops.set, "float32", 2) == 2
    assert first(ops.one, "int16") == 1
    with pytest.raises(cc.NVRTCError, match='compiler to "nvcc"'):
        cc.Program.from_file(path).compile("cubin")


VIEWS = """
#include <cuda/std/mdspan>
#include <cuda/std/span>
using namespace cuda::std;
template <class T> using Matrix = mdspan<T, dextents<int, 2>, layout_stride>;
template <class T> __global__ void copy(T* out, Matrix<const T> in) {
  for (int r = 0; r < in.extent(0); ++r) for (int c = 0; c < in.extent(1); ++c) *out++ = in(r, c);
}
template <class T> __global__ void last(span<T> out, span<const T> in) { out[0] = in.back(); }
__global__ void dense(int* out, mdspan<int, extents<short, dynamic_extent, 4>> in) {
  *out = in(2, 1) + 100 * in.extent(0);
}
__global__ void pairs(int* out, span<int2> in) { *out = in.size(); }
"""


@pytest.fixture(scope="module")
def views(device):
    return cc.Module(VIEWS, cache=False)


@pytest.fixture
def matrix(device):
    return cc.Array.from_host(np.arange(12, dtype="int32").reshape(3, 4))


def test_an_mdspan_takes_an_arrays_strides(views, matrix):
    host = matrix.to_host()
    for layout, expected in (
        (matrix.layout.permuted((1, 0)), host.T),
        (matrix.layout[1:, ::2], host[1:, ::2]),
    ):
        out = cc.Array(expected.shape, "int32")
        views.copy[1, 1](out, matrix.view(layout))
        assert (out.to_host() == expected).all()
    assert first(views.dense, "int32", matrix) == 309


def test_a_span_takes_an_array_or_a_buffer(views, matrix):
    assert first(views.last, "int32", matrix) == 11
    assert first(views.pairs, "int32", matrix) == first(views.pairs, "int32", matrix.buffer) == 6


def test_a_view_refuses_what_its_type_cannot_describe(views, matrix):
    for function, array, error, cause in (
        (views.dense, matrix.view(matrix.layout[::2]), ValueError, "not contiguous in C order"),
        (views.dense, cc.Array((3, 5), "int32"), ValueError, "5 elements along axis 1"),
        (views.dense, cc.Array(12, "int32"), ValueError, "rank 1"),
        (views.dense, cc.Array((9000, 4), "int32"), OverflowError, "int16"),
        (views.dense, cc.Array((3, 4), "float32"), TypeError, "an array of float32"),
        (views.copy, matrix.view(matrix.layout[::-1]), ValueError, "reversed"),
        (views.pairs, cc.Array(3, "int32"), ValueError, "12 bytes"),
    ):
        with pytest.raises(error, match=f"argument 2 .*{cause}"):
            first(function, "int32", array)


@pytest.mark.hardware("PyTorch runs on no simulator")
def test_tensors_run_on_their_own_stream(ops, views):
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            x = torch.ones(3, 4, dtype=dtype, device="cuda").cumsum(1)
            ops.scale.cover(x.numel())(x, 2.0, x.numel())
            out = x.new_empty(4, 3)
            views.copy[1, 1](out, x.T)
            assert out[:, 0].tolist() == [2, 4, 6, 8]
    graph, x = torch.cuda.CUDAGraph(), torch.ones(1, device="cuda")
    with torch.cuda.graph(graph):
        ops.scale[1, 1](x, 3, 1)
    graph.replay()
    graph.replay()
    assert x.item() == 9
    assert torch.from_dlpack(cc.Array.from_host([4])).item() == 4


@pytest.mark.hardware("CuPy runs on no simulator")
def test_cupy_arrays_run_on_their_own_stream(ops):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1 << 20, dtype="float64")
        ops.scale.cover(x.size)(x, 2.0, x.size)
        assert x[-1].item() == 2 * (x.size - 1)


def test_a_shape_that_was_bound_earlier_is_not_changed_by_a_later_one(device):
    ops = cc.Module("__global__ void count(int* n) { atomicAdd(n, 1); }")
    total, six, twenty = cc.Array(1, "int32"), ops.count[2, 3], ops.count[(4, 1), 5]
    six.config.grid = 100
    for call in (six, twenty, ops.count[2, 3], ops.count[2, 3]):
        call(total)
    assert total.to_host()[0] == 38
    assert not hasattr(ops, "other")
    with pytest.raises(TypeError, match="by position"):
        six(n=total)
