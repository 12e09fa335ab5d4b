import dataclasses
import io
import sys
import threading

import numpy as np
import pytest

import cupola as cc
from helpers import ONE, compile_kernel, download, upload

SOURCE = '// caf\xe9\nextern "C" __global__ void k(int* x) { *x = 7; }\n'


def ptx_of(source, **options):
    return cc.Program(source, "c++", {"arch": "sm_90", **options}).compile("ptx").code.decode()


@pytest.mark.parametrize(
    "saved",
    [
        *(SOURCE.encode(e) for e in ("utf-8-sig", "latin-1", "utf-16")),
        ("\ufeff" + SOURCE).encode("utf-16-be"),
        "\ufeff" + SOURCE,
        SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("\n", "\r"),
        (SOURCE + "// \U0001f600").encode("utf-16"),
    ],
)
def test_source_compiles_however_it_was_saved(saved):
    assert ".entry k(" in ptx_of(saved)


@pytest.mark.parametrize(
    "saved",
    ["int a;\n\0" + SOURCE, SOURCE.encode("utf-32"), SOURCE.encode("utf-16-le"), b"\x7fELF\0\1\2"],
)
def test_source_with_a_nul_is_refused(saved):
    with pytest.raises(ValueError, match=r"NUL byte on line \d"):
        ptx_of(saved)


def test_a_header_that_is_no_text_is_named(tmp_path):
    (tmp_path / "wide.h").write_text("#define A 1\n", "utf-32")
    with pytest.raises(cc.NVRTCError, match=r"wide\.h has a NUL byte"):
        ptx_of('#include "wide.h"', include_path=tmp_path)


def test_errors_and_warnings_reach_the_log():
    logs = io.StringIO()
    options = cc.ProgramOptions(name="mine.cu", arch="90")
    cc.Program("__global__ void k() { int unused; }", "c++", options).compile("cubin", logs=logs)
    assert "mine.cu(1): warning" in logs.getvalue()
    with pytest.raises(cc.NVRTCError, match=r"mine\.cu\(2\): error") as raised:
        cc.Program(b"\nint x = y; // \xe9", "c++", options).compile("cubin", logs=logs)
    assert raised.value.log in logs.getvalue()


@pytest.mark.cuda(13, "an older CUB does not compile under NVRTC")
def test_the_toolkits_headers_need_no_include_path(stream):
    kernel = compile_kernel("""
        #include <cuda_fp16.h>
        #include <cuda/std/limits>
        #include <cooperative_groups.h>
        #include <cub/block/block_reduce.cuh>
        __global__ void k(float* out, __half x) {
          const float sum = cub::BlockReduce<float, 64>().Sum(x);
          if (cooperative_groups::this_thread_block().thread_rank() == 0)
            *out = sum + cuda::std::numeric_limits<signed char>::max();
        }""")
    out = upload(stream, [0])
    cc.launch(stream, cc.LaunchConfig(grid=1, block=64), kernel, out, 0.5)
    assert download(stream, out, np.float32) == [159]
    with pytest.raises(cc.NVRTCError, match=r"cuda_fp16\.h"):
        ptx_of("#include <cuda_fp16.h>", use_bundled_headers=False)


def test_kernels_are_found_by_expression_symbol_or_unique_name(stream):
    source = """
        template <int N> __global__ void set(int* x) { *x = N; }
        __global__ void twin(int*) {}  __global__ void twin(float*) {}  __global__ void lone() {}"""
    code = cc.Program(source, "c++").compile("cubin", ["set<2 + 1>"])
    value = upload(stream, [0])
    cc.launch(stream, ONE, code.get_kernel("set<2 + 1>"), value)
    assert download(stream, value) == [3]
    assert code.get_kernel(code.symbol_mapping["set<2 + 1>"]) == code.get_kernel("set<3>")
    assert code.get_kernel("lone").num_arguments == 0
    with pytest.raises(cc.CUDAError, match=r"several kernels named 'twin'.*twin\(float\*\)"):
        code.get_kernel("twin")
    with pytest.raises(cc.CUDAError, match=r"no kernel named 'absent'.*lone"):
        code.get_kernel("absent")


def test_options_change_the_code():
    source = 'extern "C" __global__ void k(float* x) { *x = VALUE / *x; }'
    assert "div.rn.f32" in ptx_of(source, define_macro="VALUE=3")
    assert "div.approx.ftz" in ptx_of(source, define_macro=[("VALUE", "3")], use_fast_math=True)
    assert "div.full.f32" in ptx_of(source, define_macro=("VALUE", "3"), prec_div=False)
    assert ".target sm_80" in ptx_of("", arch="compute_80")
    with pytest.raises(cc.NVRTCError, match="too old"):
        ptx_of('static_assert(__cplusplus > 201703, "too old");', std="c++17")


def sample_for(field, folder):
    texts = {"arch": "sm_80", "std": "c++20", "optimization_info": "inline", "ofast_compile": "min"}
    texts |= {"ptxas_options": "-O2", "define_macro": "A", "undefine_macro": "A"}
    texts |= {"frandom_seed": "1", "pch_dir": folder, "include_path": folder}
    texts |= {"extra_flags": "--restrict", "compiler": "nvrtc", "headers": {"a.h": ""}}
    texts |= {"extra_sources": {"a": ""}}
    if field.type.startswith(("Text", "Macros", "Files")):
        (folder / "pre_include").touch()
        return texts.get(field.name, folder / field.name)
    return {"bool": True, "int": 32, "Numbers": 177}[field.type.split()[0]]


@pytest.mark.parametrize("field", dataclasses.fields(cc.ProgramOptions), ids=lambda f: f.name)
@pytest.mark.cuda(13, "older compilers lack some")
def test_every_option_reaches_nvrtc_or_is_refused(field, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = sample_for(field, tmp_path)

    def flags(value):
        return cc.ProgramOptions(**{field.name: value}).as_bytes("nvrtc")

    def build():
        options = cc.ProgramOptions(**{"arch": "sm_100", field.name: value})
        target = "ltoir" if field.name in ("link_time_optimization", "gen_opt_lto") else "ptx"
        return cc.Program(SOURCE, "c++", options).compile(target)

    assert flags(None) == []
    if value is True:
        assert all(flag.endswith(b"=false") for flag in flags(False))
    refusals = {"extra_sources": ValueError, "use_libdevice": ValueError}
    refusals |= {"numba_debug": cc.NVRTCError}
    if field.name in refusals:
        with pytest.raises(refusals[field.name], match=field.name.split("_")[0]):
            build()
        return
    assert len(flags(value)) == (
        field.name not in ("name", "use_bundled_headers", "headers", "compiler")
    )
    if field.type.startswith(("Texts", "Macros", "Numbers")):
        assert flags([value]) == flags((value,)) == flags(value)
    if field.name != "use_pch":  # It needs a header that was precompiled; see below.
        assert build().code
    with pytest.raises(TypeError, match=field.name):
        flags(1.5)


@pytest.mark.cuda(12.8, "precompiled headers")
def test_a_precompiled_header_is_made_and_used(tmp_path):
    source, path, logs = "#include <cuda_fp16.h>\n" + SOURCE, tmp_path / "half.pch", io.StringIO()
    maker = cc.Program(source, "c++", {"arch": "90", "create_pch": path})
    assert maker.pch_status is None
    maker.compile("ptx")
    assert maker.pch_status == cc.typing.PCHStatusType.CREATED
    cc.Program(source, "c++", {"arch": "90", "use_pch": path}).compile("ptx", logs=logs)
    assert "using precompiled header" in logs.getvalue()


@pytest.mark.parametrize(
    ("code_type", "options", "target", "error", "text"),
    [
        ("c", {}, "ptx", RuntimeError, "code_type"),
        ("nvvm", {}, "fatbin", ValueError, "fatbin"),
        ("c++", {}, "exe", ValueError, "choose from"),
        ("c++", {}, "fatbin", ValueError, "target_type"),
        ("c++", {"arch": "compute_90"}, "cubin", ValueError, "real architecture"),
        ("c++", {"link_time_optimization": True}, "cubin", ValueError, "ltoir"),
        ("c++", {"arch": "sm_1"}, "ptx", cc.NVRTCError, "gpu-architecture"),
        ("ptx", {"std": "c++20"}, "cubin", ValueError, "std has no meaning"),
    ],
)
def test_impossible_requests_are_refused(code_type, options, target, error, text):
    with pytest.raises(error, match=text):
        cc.Program("", code_type, {"arch": "sm_90", **options}).compile(target)


def test_ptx_too_new_for_the_driver_says_so(device):
    ptx = b".version 99.0\n.target sm_75\n.address_size 64\n.entry k() { ret; }"
    with pytest.raises(cc.CUDAError, match=r"PTX 99\.0, too new for this driver"):
        cc.ObjectCode.from_ptx(ptx).get_kernel("k")


@pytest.mark.simulator("a GPU does not read a cubin's PTX")
@pytest.mark.cuda(13, "it edits the version of PTX 9.0")
def test_ptx_too_new_inside_a_binary_says_so(device):
    cubin = cc.Program('extern "C" __global__ void k() {}', "c++").compile("cubin").code
    later = cubin.replace(b"\0.version 9.", b".version 99.")
    with pytest.raises(cc.CUDAError, match="holds PTX, too new for this driver"):
        cc.ObjectCode.from_cubin(later).get_kernel("k")


@pytest.mark.parametrize(("arch", "target"), [("sm_75", "cubin"), ("sm_121", "ptx")])
@pytest.mark.cuda(12.9, "sm_121")
def test_code_for_another_gpu_names_both(device, arch, target):
    code = cc.Program(SOURCE, "c++", {"arch": arch}).compile(target)
    with pytest.raises(cc.CUDAError, match=f"built for {arch}, but device 0 is sm_{device.arch}"):
        code.get_kernel("k")


def test_compile_all_keeps_order_and_shows_progress(capfd):
    source = "template <int N> __global__ void k() {}"
    jobs = [(cc.Program(source, "c++", {"arch": "90"}), [f"k<{n}>"]) for n in range(5)]
    codes = cc.compile_all(jobs, "ptx", progress=True)
    assert [list(code.symbol_mapping) for code in codes] == [names for _, names in jobs]
    assert "compiled 5 of 5" in capfd.readouterr().err
    with pytest.raises(cc.NVRTCError, match="oops"):
        cc.compile_all([*jobs, cc.Program("oops", "c++", {"arch": "90"})])
    assert capfd.readouterr().err == "", "not a terminal"


def test_other_threads_run_during_a_compile():
    program = cc.Program("#include <cuda/std/tuple>", "c++", {"arch": "90"})
    compiling = threading.Thread(target=program.compile, args=["ptx"])
    # The new thread keeps the GIL until it gives it up by itself, which is the compile's to do.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        compiling.start()
        assert compiling.is_alive()
    finally:
        sys.setswitchinterval(interval)
        compiling.join()
