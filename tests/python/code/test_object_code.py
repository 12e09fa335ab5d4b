import copy
import ctypes
import gc
import multiprocessing
import pickle
import struct
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import cupola as cc
from helpers import ONE, download, live, upload

SCALE = "template <class T> __global__ void scale(T* x, T a) { *x *= a; }"
KINDS = ["cubin", "ptx", "ltoir", "fatbin", "object", "library"]
TRAVELS = [
    *(lambda c, p=p: pickle.loads(pickle.dumps(c, p)) for p in range(pickle.HIGHEST_PROTOCOL + 1)),
    lambda c: cloudpickle.loads(cloudpickle.dumps(c)),
    lambda c: cc.ObjectCode.deserialize(c.serialize()),
    copy.copy,
    copy.deepcopy,
]


def values_of(code):
    return code.code, code.code_type, code.name, code.symbol_mapping


def run_scale(code):
    stream = cc.Device().create_stream()
    x = upload(stream, [1.5], np.float32)
    cc.launch(stream, ONE, code.get_kernel("scale<float>"), x, 2)
    return download(stream, x, np.float32)


@pytest.fixture(scope="module")
def scale(device):
    return cc.Program(SCALE, "c++").compile("cubin", ["scale<float>"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("travel", TRAVELS)
def test_every_kind_travels_whole(kind, travel):
    code = getattr(cc.ObjectCode, f"from_{kind}")(
        b"any\0bytes", name="é", symbol_mapping={"a": b"b"}
    )
    arrived = travel(code)
    assert values_of(arrived) == values_of(code) == (b"any\0bytes", kind, "é", {"a": b"b"})
    assert arrived != code


@pytest.mark.parametrize("travel", TRAVELS[-4:])
def test_templates_and_checks_survive(scale, travel):
    assert run_scale(travel(scale)) == [3]


def test_a_spawned_worker_runs_it(scale):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        kernel_name = pool.submit(eval, "c.get_kernel('scale<float>').signature", {"c": scale})
        assert kernel_name.result() == "scale<float>(float*, float)"


def test_a_path_travels_as_its_contents(scale, tmp_path):
    path = tmp_path / "scale.cubin"
    with pytest.raises(FileNotFoundError, match=r"scale\.cubin"):
        cc.ObjectCode.from_cubin(path)
    path.write_bytes(scale.code)
    code = cc.ObjectCode.from_cubin(path, symbol_mapping=scale.symbol_mapping)
    assert code.code == str(path)
    sent = pickle.dumps(code)
    path.unlink()
    assert run_scale(pickle.loads(sent)) == run_scale(code) == [3]


def test_what_each_release_stored_still_runs(device, data):
    assert run_scale(cc.ObjectCode.load(data / "golden/code-v1.cupola")) == [3]
    assert run_scale(pickle.loads((data / "golden/code-v1.pickle").read_bytes())) == [3]


def test_a_cache_that_an_earlier_release_filled_is_read(data, tmp_path):
    entry = tmp_path / "a4bdf4e564564cf8bbea0d63a05165e3.cupola-entry"  # The hash of b"key".
    entry.write_bytes((data / "golden/cache-v1.cupola-entry").read_bytes())
    code = cc.ObjectCode.load(data / "golden/code-v1.cupola").code
    assert cc.utils.FileStreamProgramCache(tmp_path)[b"key"] == code


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda b: b"", "is empty"),
        (lambda b: b[:20], "truncated"),
        (lambda b: b[:-1], "truncated"),
        (lambda b: b + b"\n", "longer than"),
        (lambda b: b[:99] + b"?" + b[100:], "checksum"),
        (lambda b: b.replace(b"\n", b"\r\n"), "not a Cupola code file"),
        (lambda b: b[:28] + struct.pack("I", 2) + b[32:], "version 2, newer"),
        (lambda b: b[:32] + struct.pack("Q", 2**60) + b[40:], "over the limit"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(data, tmp_path, damage, cause):
    path = tmp_path / "damaged.cupola"
    path.write_bytes(damage((data / "golden/code-v1.cupola").read_bytes()))
    with pytest.raises(ValueError, match=rf"damaged\.cupola.*{cause}"):
        cc.ObjectCode.load(path)


def test_a_huge_file_is_refused_without_being_read(data, tmp_path):
    path = tmp_path / "huge.cupola"
    with path.open("wb") as file:
        file.write((data / "golden/code-v1.cupola").read_bytes())
        file.truncate(2**40)
    with pytest.raises(ValueError, match="longer than"):
        cc.ObjectCode.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, python):
    (tmp_path / "out").mkdir()
    path = tmp_path / "out/code.cupola"
    path.write_text("old")
    script = """
        import resource, pytest, cupola as cc
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        with pytest.raises(OSError, match="cannot write"):
            cc.ObjectCode.from_object(bytes(1000)).save(sys.argv[1])
    """
    python(script, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_unusable_code_fails_when_it_is_loaded(scale):
    with pytest.raises(ValueError, match="truncated"):
        cc.ObjectCode.from_cubin(scale.code[:-100]).get_kernel("k")
    with pytest.raises(cc.CUDAError):
        cc.ObjectCode.from_cubin(b"not a cubin at all").get_kernel("k")
    with pytest.raises(RuntimeError, match='Unsupported code type "ltoir"'):
        cc.ObjectCode.from_ltoir(b"x").get_kernel("k")


def test_threads_load_it_once(scale):
    code = copy.copy(scale)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: code.get_kernel("scale<float>").handle, range(32)))) == 1


def test_a_kernel_outlives_its_code_object_and_cannot_be_pickled(scale, stream):
    code = copy.copy(scale)
    kernel, watched = code.get_kernel(b"scale<float>"), weakref.ref(code)
    with pytest.warns(UserWarning, match="does not belong"):
        assert cc.Kernel.from_handle(kernel.handle, scale) == kernel
    del code
    gc.collect()
    cc.collect()
    assert watched() is None
    x = upload(stream, [2], np.float32)
    cc.launch(stream, ONE, kernel, x, 2)
    assert download(stream, x, np.float32) == [4]
    with pytest.raises(TypeError):
        pickle.dumps(kernel)


def test_globals_are_read_and_written_and_never_inherited(stream):
    source = (
        "__device__ int total = 1; __constant__ int step; __global__ void k() { total += step; }"
    )
    sent = pickle.dumps(cc.Program(source, "c++").compile("cubin"))
    for _ in range(2):
        code = pickle.loads(sent)
        code.get_global("step").copy_from(np.int32(5), stream=stream)
        cc.launch(stream, ONE, code.get_kernel("k"))
        assert download(stream, code.get_global("total")) == [6]
        del code
    with pytest.raises(cc.CUDAError, match="no variable named 'absent'"):
        pickle.loads(sent).get_global("absent")


@pytest.mark.simulator("it counts the driver's libraries")
def test_dropped_modules_do_not_pile_up(device):
    before = live("library")
    for n in range(40):
        source = f'extern "C" __global__ void k{n}() {{}}'
        cc.Program(source, "c++").compile("ptx").get_kernel(f"k{n}")
    assert ctypes.CDLL("libcuda.so.1").cupolaSimLiveObjects(b"library") <= before + 9
    assert live("library") == before
