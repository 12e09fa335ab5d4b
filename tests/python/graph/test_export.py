"""Files of graphs whose kernels another library launched. Here that library is the bare driver."""

import ctypes
import gc
import struct

import numpy as np
import pytest
from cuda.bindings import driver

import cupola as cc
from cupola import graph as cg
from helpers import ONE, cupola, download, upload

# The addresses hide in a struct, as they do in cuBLAS's kernels.
LIBRARY = """
struct Job { const int* weights; int* state; int count; };
__device__ int bias = 1;
extern "C" __global__ void layer(Job job) {
  for (int i = 0; i < job.count; ++i) job.state[i] = job.state[i] * job.weights[i] + bias;
}"""
COPY = "__global__ void copy(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }"
RUN = """
    import sys
    import numpy as np
    import cupola as cc
    stream = cc.Device(0).create_stream()
    x, y = (cc.Array.from_host(np.arange(4, dtype=np.int32)) for _ in range(2))
    cc.graph.load(sys.argv[1]).instantiate().launch(stream, x=x, y=y)
    stream.sync()
    print(*y.to_host())
"""


def ok(result):
    assert result[0] == driver.CUresult.CUDA_SUCCESS, result
    return result[1] if len(result) > 1 else None


class Model:
    """y = x * weights + bias."""

    def __init__(self, stream, source=LIBRARY):
        self.stream = stream
        self.code = cc.Program(source, "c++").compile("cubin")
        self.module = ok(driver.cuModuleLoadData(bytes(self.code.code)))
        memory = cc.FixedMemoryResource(0)
        self.weights, self.state = (memory.allocate(16, stream=stream) for _ in range(2))
        self.weights.copy_from(np.array([2, 3, 4, 5], np.int32), stream=stream)
        stream.sync()

    def launch(self, stream, weights=None):
        job = struct.pack("PPi4x", weights or self.weights.handle, self.state.handle, 4)
        block, size = ctypes.create_string_buffer(job), ctypes.c_size_t(len(job))
        extra = (ctypes.c_void_p * 5)(2, ctypes.addressof(size), 1, ctypes.addressof(block), 0)
        function = ok(driver.cuModuleGetFunction(self.module, b"layer"))
        shape = [1] * 6
        ok(driver.cuLaunchKernel(function, *shape, 0, stream.handle, 0, ctypes.addressof(extra)))

    def captured(self, weights=None):
        builder = cc.Device().create_graph_builder().begin_building()
        self.launch(builder.stream, weights)
        return builder.end_building().graph_definition

    def graph(self, weights=None):
        graph, copy = cg.GraphDefinition(), cc.Module(COPY).get_kernel("copy")
        x, y = graph.input_array("x", [4], "int32"), graph.output_array("y", [4], "int32")
        four = cc.LaunchConfig(grid=1, block=4)
        node = graph.launch(four, copy, self.state, x).embed(self.captured(weights))
        node.launch(four, copy, y, self.state)
        return graph

    def export(self, path, graphs=None, **options):
        memory = {"saved": [self.weights], "scratch": [self.state], "code": [self.code]}
        cg.export(graphs or {"main": self.graph()}, path, **memory | options)
        return path


@pytest.fixture
def model(stream):
    return Model(stream)


@pytest.fixture
def file(stream, tmp_path):
    """The addresses are free again, so that this process can load it."""
    path = Model(stream).export(tmp_path / "model.graph")
    gc.collect()
    stream.sync()
    return path


def test_another_librarys_node_has_a_name_and_arguments_and_can_be_profiled(model, stream):
    graph = model.captured()
    (node,) = graph.nodes()
    assert node.kernel.name == "layer"
    assert node.args[0][:20] == struct.pack("PPi", model.weights.handle, model.state.handle, 4)
    model.state.fill(0, stream=stream)
    assert [each.label for each in graph.profile(stream).nodes] == ["kernel layer"]


def test_a_fresh_process_computes_the_same(file, python):
    assert python(RUN, file) == "1 4 9 16\n"


def test_a_variable_that_the_library_set_is_kept(model, tmp_path, python):
    address = driver.cuModuleGetGlobal(model.module, b"bias")[1]
    ok(driver.cuMemsetD32(address, 100, 1))
    assert python(RUN, model.export(tmp_path / "f")) == "100 103 108 115\n"


def test_an_address_in_a_variable_must_be_one_that_the_file_has(stream, tmp_path, python):
    source = LIBRARY.replace("+ bias", "+ *table + *own").replace(
        "= 1;", "= 1; __device__ int *table, *own = &bias;"
    )
    model, elsewhere = Model(stream, source), upload(stream, [7])
    stream.sync()

    def point_at(buffer):
        table = driver.cuModuleGetGlobal(model.module, b"table")[1]
        ok(driver.cuMemcpyHtoD(table, np.uint64([buffer.handle]), 8))

    point_at(elsewhere)
    with pytest.raises(ValueError, match=r"the variable table uses .* outside the saved memory"):
        model.export(tmp_path / "f")
    assert not (tmp_path / "f").exists()
    point_at(model.weights)
    assert python(RUN, model.export(tmp_path / "f")) == "3 6 11 18\n"


def test_of_two_kernels_with_one_name_neither_is_guessed(model, stream, tmp_path):
    twin = Model(stream, LIBRARY.replace("+ bias", "- bias"))
    with pytest.raises(ValueError, match="2 different modules"):
        model.export(tmp_path / "f", code=[model.code, twin.code])


def test_the_command_line_runs_draws_and_profiles_it(file, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4, np.int32))
    cupola("graph", "run", file, "x=in:x.npy", "y=out:y.npy", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [3, 4, 5, 6]
    assert "layer" in cupola("graph", "show", file).stdout
    assert "kernel layer" in cupola("graph", "profile", file, "x=in:x.npy", cwd=tmp_path).stdout


def test_the_command_line_takes_and_gives_bfloat16_as_float32(graph, tmp_path):
    x = graph.input_array("x", [4], "bfloat16")
    for name in ("y", "spare", "unused"):
        graph.memcpy(graph.output_array(name, [4], "bfloat16"), x, 8)
    graph.save(tmp_path / "f")
    run = "graph", "run", "f", "x=in:x.npy", "y=out:y.npy"
    np.save(tmp_path / "x.npy", np.float32([1.5, -256, 0, np.inf]))
    cupola(*run, cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [1.5, -256, 0, np.inf]
    np.save(tmp_path / "x.npy", np.float32([1, 257, 0, 0]))
    assert "element 1 of x.npy is not exactly" in cupola(*run, cwd=tmp_path, status=1).stderr


def test_shapes_and_types_are_fixed(file, stream):
    definition = cg.load(file)
    assert definition.inputs == {"x": ((4,), "int32"), "y": ((4,), "int32")}
    graph, y = definition.instantiate(), upload(stream, [0] * 4)
    with pytest.raises(ValueError, match=r"fixed shape \(4\), not \(2, 2\)"):
        graph.launch(stream, x=cc.Array.from_host(np.ones((2, 2), np.int32)), y=y)
    with pytest.raises(TypeError, match="int32"):
        graph.launch(stream, x=cc.Array.from_host(np.ones(4, np.float32)), y=y)
    with pytest.raises(ValueError, match="exactly 16 bytes"):
        graph.launch(stream, x=upload(stream, [0] * 5), y=y)


def test_graphs_of_one_file_share_their_state(model, tmp_path, python):
    graphs = {"step": model.captured(), "whole": model.graph(), "read": cg.GraphDefinition()}
    graphs["read"].memcpy(graphs["read"].output_array("y", [4], "int32"), model.state, 16)
    path = model.export(tmp_path / "f", graphs, saved=[model.weights, model.state], scratch=[])
    script = """
    import sys
    import cupola as cc
    from helpers import download, upload
    stream = cc.Device(0).create_stream()
    graphs = {name: each.instantiate() for name, each in cc.graph.load_all(sys.argv[1]).items()}
    y = upload(stream, [0] * 4)
    graphs["whole"].launch(stream, x=upload(stream, [1] * 4), y=y)
    graphs["step"].launch(stream)
    graphs["read"].launch(stream, y=y)
    print(*download(stream, y))
    """
    assert python(script, path) == "7 13 21 31\n"
    with pytest.raises(ValueError, match="read, step, whole: name one"):
        cg.load(path)


def test_an_executable_keeps_the_files_memory(file, stream):
    graph = cg.load(file).instantiate()
    gc.collect()
    y = upload(stream, [0] * 4)
    graph.launch(stream, x=upload(stream, [1] * 4), y=y)
    assert download(stream, y) == [3, 4, 5, 6]


def test_taken_addresses_are_refused_until_they_are_released(file):
    first = cg.load(file)
    with pytest.raises(RuntimeError, match="which are taken"):
        cg.load(file)
    del first
    assert len(cg.load(file).nodes()) == 3


def test_what_a_file_cannot_hold_is_refused_and_nothing_is_written(model, stream, tmp_path):
    outside, pinned = upload(stream, [0] * 4), cc.LegacyPinnedMemoryResource().allocate(16)
    with_callback = model.graph()
    with_callback.callback(lambda: None)
    for graph, options, cause in [
        (model.graph(outside.handle), {}, r"\(kernel layer\) uses the address .* outside"),
        (model.graph(pinned.handle), {}, r"\(kernel layer\) uses host memory"),
        (model.graph(), {"code": []}, r"\(kernel layer\) runs a kernel whose code was not seen"),
        (with_callback, {}, "needs the host"),
        (model.graph(), {"saved": [outside]}, "FixedMemoryResource"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.export(tmp_path / "f", {"main": graph}, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:], "damaged"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:200], "truncated"),
    ],
)
def test_a_damaged_file_is_refused(file, change, cause):
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(ValueError, match=cause):
        cg.load(file)


def test_cupolas_own_kernels_need_no_record_of_code(stream, kernels, tmp_path):
    graph = cg.GraphDefinition()
    graph.launch(ONE, kernels["nothing"])
    cg.export({"main": graph}, tmp_path / "f")
    cg.load(tmp_path / "f").instantiate().launch(stream)
    assert list(cg.load_all(tmp_path / "f")) == ["main"]


@pytest.mark.simulator(reason="the file was exported on the simulated GPU")
@pytest.mark.cuda(13, "its code is from that compiler")
def test_a_file_of_version_1_still_runs(data, python):
    assert python(RUN, data.parent / "fuzz/seeds/export/v1.graph") == "1 4 9 16\n"


@pytest.mark.hardware(reason="the file was exported on the simulated GPU")
def test_another_gpu_model_is_refused(data, device):
    with pytest.raises(ValueError, match="another GPU model"):
        cg.load(data.parent / "fuzz/seeds/export/v1.graph")
