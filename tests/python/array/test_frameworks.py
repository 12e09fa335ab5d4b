"""The real PyTorch, CuPy, JAX and Numba. Each test is skipped where its library is missing."""

import os
from pathlib import Path

import numpy as np
import pytest

import cupola as cc
from cupola.utils import StridedMemoryView
from helpers import ONE, download, upload

on_a_gpu = pytest.mark.hardware("the simulator cannot run the library's own kernels")
# The libraries' own deprecations are not Cupola's faults.
pytestmark = pytest.mark.filterwarnings("ignore")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

COUNT = 1 << 20
COVER = cc.LaunchConfig.cover(COUNT)


@pytest.fixture
def torch(device):
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def cupy(device):
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture
def jax(device):
    return pytest.importorskip("jax", reason="JAX is not installed")


def test_pytorch_on_the_host(torch, stream, kernels):
    memory = np.from_dlpack(cc.LegacyPinnedMemoryResource().allocate(32))
    x = torch.from_numpy(memory.view("f4")).fill_(1).reshape(2, 4)
    cc.launch(stream, cc.LaunchConfig.cover(4), kernels["saxpy"], 2.0, x[0], x[0], x[1], 4)
    stream.sync()
    assert x.tolist() == [[1] * 4, [3] * 4]

    for wrong, error, message in (
        (x.t(), ValueError, "not contiguous"),
        (x.view(torch.bfloat16), TypeError, "an array of bfloat16"),
        (x.view(torch.float8_e4m3fn), TypeError, "an array of float8_e4m3fn"),
        (x.view(torch.complex64).conj(), BufferError, "resolve_conj"),
        (x.clone(), TypeError, "pageable"),
        (x.to_sparse(), BufferError, "cannot be read"),
    ):
        with pytest.raises(error, match=f"saxpy: argument 3.*{message}"):
            cc.launch(stream, ONE, kernels["saxpy"], 2.0, x, wrong, x, 1)

    view = StridedMemoryView.from_dlpack(torch.nn.Parameter(x.t()), -1)
    assert (view.ptr, view.shape, view.strides) == (x.data_ptr(), (4, 2), (1, 4))
    assert torch.equal(torch.from_dlpack(view), x.t())


def test_jax_on_the_host(jax):
    array = jax.device_put(np.ones((2, 3), jax.numpy.bfloat16), jax.devices("cpu")[0])
    view = StridedMemoryView.from_any_interface(array, -1)
    assert (view.ptr, view.shape, view.dtype) == (
        array.unsafe_buffer_pointer(),
        (2, 3),
        array.dtype,
    )


@on_a_gpu
def test_a_launch_waits_for_pytorch(torch, stream, kernels):
    x, out = torch.zeros(COUNT, device="cuda"), torch.empty(COUNT, device="cuda")
    torch.cuda._sleep(200_000_000)
    x += 1
    cc.launch(stream, COVER, kernels["saxpy"], 2.0, x, x, out, COUNT)
    stream.sync()
    assert (out == 3).all()


@on_a_gpu
def test_pytorch_captures_a_launch_on_its_stream(torch, device, kernels):
    x = torch.ones(COUNT, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = device.create_stream(torch.cuda.current_stream())
        doubled = x * 2
        cc.launch(stream, COVER, kernels["saxpy"], 1.0, doubled, x, x, COUNT)
    graph.replay()
    graph.replay()
    assert (x == 9).all()


@on_a_gpu
def test_a_launch_waits_for_cupy(cupy, stream, gate, kernels):
    x, out = cupy.zeros(COUNT, "f4"), cupy.empty(COUNT, "f4")
    x += 0  # Loading its kernel would wait for the gate.
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as theirs:
        gate.close()
        cc.Stream.from_handle(theirs.ptr).wait(stream)
        x += 1
        consumer = stream.device.create_stream()
        cc.launch(consumer, COVER, kernels["saxpy"], 2.0, x, x, out, COUNT)
    gate.open()
    consumer.sync()
    assert (out.get() == 3).all()


@on_a_gpu
def test_a_launch_reads_jax(jax, stream, kernels):
    x = jax.numpy.ones(COUNT, "float32") * 2
    out = upload(stream, np.zeros(COUNT), np.float32)
    cc.launch(stream, COVER, kernels["saxpy"], 2.0, x, x, out, COUNT)
    assert set(download(stream, out, np.float32)) == {6}
    assert StridedMemoryView.from_dlpack(x, -1).ptr == x.unsafe_buffer_pointer()


def test_a_launch_takes_numbas_array(stream, kernels):
    cuda = pytest.importorskip("numba.cuda", reason="Numba is not installed")
    value = cuda.to_device(np.array([1], np.int32))
    cuda.synchronize()
    cc.launch(stream, ONE, kernels["add"], value, 2)
    stream.sync()
    assert value.copy_to_host().tolist() == [3]


@on_a_gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_buffer_is_shared_with_no_copy(request, library, stream):
    buffer = upload(stream, [1, 2, 3, 4], np.int8)
    array = request.getfixturevalue(library).from_dlpack(buffer)
    assert StridedMemoryView.from_dlpack(array, -1).ptr == buffer.handle
    buffer.close()
    assert array.tolist() == [1, 2, 3, 4]


@on_a_gpu
@pytest.mark.parametrize("cupola_first", [True, False])
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_either_may_start_first(request, python, library, cupola_first):
    request.getfixturevalue(library)
    ours = "from helpers import ONE, cc, shared_kernel; add = shared_kernel('add')"
    where = ", device='cuda'" if library == "torch" else ""
    theirs = f"import {library}; x = {library}.ones(1, dtype={library}.int32{where})"
    use = "s = cc.Device().create_stream(); cc.launch(s, ONE, add, x, 2); s.sync(); print(x.item())"
    steps = (ours, theirs) if cupola_first else (theirs, ours)
    assert python("\n".join([*steps, use])) == "3\n"


@on_a_gpu
def test_the_pytorch_example(torch, python):
    example = Path(__file__).parents[3] / "examples/torch_softplus.py"
    assert python(example.read_text()) == "agrees with PyTorch: True\n"
