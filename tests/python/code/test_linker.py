import dataclasses
import shutil
import subprocess

import pytest

import cupola as cc
from helpers import ONE, download, upload

CALLER = """
    __device__ int twice(int);
    __device__ int spare;
    extern "C" __global__ void k(int* x, float add) { *x = twice(*x) + add; }
    extern "C" __global__ void divide(float* x) { x[0] = sqrtf(x[0] / x[1]) * x[2] + x[3]; }
    template <int N> __global__ void set(int* x) { *x = N; }"""
CALLEE = "__device__ int twice(int x) { return 2 * x; }"


def unit(source, target, names=(), **options):
    options = {"arch": "sm_90", "relocatable_device_code": True, **options}
    return cc.Program(source, "c++", options).compile(target, names)


def run(stream, code):
    x = upload(stream, [20])
    cc.launch(stream, ONE, code.get_kernel("k"), x, 2)  # An int, for a float: the types were kept.
    return download(stream, x)


@pytest.mark.parametrize("caller", ["ptx", "cubin", "ltoir"])
@pytest.mark.parametrize("callee", ["ptx", "cubin", "ltoir"])
def test_any_mix_links_and_runs(stream, caller, callee):
    arch = stream.device.arch
    inputs = unit(CALLER, caller, ["set<3>"], arch=arch), unit(CALLEE, callee, arch=arch)
    code = cc.Linker(*inputs).link("cubin")
    assert run(stream, code) == [42]
    assert code.get_kernel("set<3>").signature == "set<3>(int*)"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc to make the inputs")
@pytest.mark.parametrize("kind", ["fatbin", "object", "library"])
@pytest.mark.cuda(13, "the wheels of CUDA 12 have no nvcc")
def test_what_nvcc_makes_can_be_linked(stream, tmp_path, kind):
    (tmp_path / "callee.cu").write_text(CALLEE)
    arch = stream.device.arch
    mode = {"fatbin": "--fatbin", "object": "-c", "library": "--lib"}[kind]
    command = [
        "nvcc",
        mode,
        "-rdc=true",
        "-lineinfo",
        f"-arch=sm_{arch}",
        "callee.cu",
        "-o",
        "made",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    callee = getattr(cc.ObjectCode, f"from_{kind}")(tmp_path / "made")
    assert run(stream, cc.Linker(unit(CALLER, "ptx", arch=arch), callee).link("cubin")) == [42]


def test_ptx_source_is_a_program(stream):
    ptx = unit(CALLER + CALLEE, "ptx", arch=stream.device.arch).code.decode()
    program = cc.Program(ptx, "ptx", cc.ProgramOptions(max_register_count=32))
    assert program.backend == "nvJitLink"
    assert run(stream, program.compile("cubin")) == [42]


@pytest.mark.cuda(13, "older linkers print it instead")
def test_an_undefined_symbol_is_in_the_error_and_the_log():
    linker = cc.Linker(unit(CALLER, "ptx"), options={"arch": "sm_90"})
    with pytest.raises(cc.LinkerError, match="twice"):
        linker.link("cubin")
    assert "twice" in linker.get_error_log()
    with pytest.raises(ValueError, match="At least one"):
        cc.Linker()


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
@pytest.mark.parametrize("name", ["a.cu", "a_name_too_long_to_be_held_inside_its_string.cu"])
@pytest.mark.cuda(13, "older linkers print it instead")
def test_an_error_names_the_input_at_fault(kind, name):
    inputs = unit(CALLER, kind, name=name), unit("__device__ int other;", kind, name="b.cu")
    with pytest.raises(cc.LinkerError, match=f"Undefined reference to '_Z5twicei' in '{name}'"):
        cc.Linker(*inputs, options={"arch": "sm_90"}).link("cubin")


@pytest.fixture(scope="module")
def link():
    inputs = unit(CALLER, "ltoir"), unit(CALLEE, "ltoir")

    def link(target="ptx", **options):
        linker = cc.Linker(*inputs, options=cc.LinkerOptions(**{"arch": "sm_90", **options}))
        return linker.link(target).code, linker.get_info_log()

    return link


def test_link_time_optimisation_inlines(link):
    assert b"call" not in link()[0]
    with pytest.raises(cc.LinkerError, match="LTO"):
        link("cubin", link_time_optimization=False)


@pytest.mark.parametrize(
    ("name", "when_true", "when_false"),
    [
        ("ftz", b".ftz", b"sqrt.rn.f32"),
        ("prec_div", b"div.rn", b"div.full"),
        ("prec_sqrt", b"sqrt.rn", b"sqrt.approx"),
        ("fma", b"fma.rn", b"mul.rn"),
    ],
)
def test_floating_point_options_take_effect(name, when_true, when_false):
    for value, expected in ((True, when_true), (False, when_false)):
        inputs = unit(CALLER + CALLEE, "ltoir", **{name: value})
        linker = cc.Linker(inputs, options={"arch": "sm_90", name: value})
        assert expected in linker.link("ptx").code


@pytest.mark.cuda(13, "older linkers lack some")
def test_other_options_take_effect(link, monkeypatch):
    monkeypatch.delenv("CUPOLA_EMBED_PTX", raising=False)
    plain, quiet = link("cubin")
    assert b"divide" in plain
    assert b"divide" not in link("cubin", kernels_used="k")[0]
    assert b"spare" in link(variables_used=["spare"], optimize_unused_variables=True)[0]
    assert b"spare" not in link(optimize_unused_variables=True)[0]
    bare = unit(CALLER + CALLEE, "ptx")  # Line numbers in the input would survive by themselves.
    for name, section in (("lineinfo", b".debug_line"), ("debug", b".nv_debug_info_reg_sass")):
        for on in (True, False):
            linked = cc.Linker(bare, options={"arch": "90", name: on}).link("cubin")
            assert (section in linked.code) == on, name
    # A link that the driver's cache answers logs nothing.
    assert "registers" in link("cubin", ptxas_options="-v", no_cache=True)[1]
    assert len(link("cubin", verbose=True, no_cache=True)[1]) > len(quiet)
    assert len(link("cubin", time=True, no_cache=True)[1]) > len(quiet)
    assert link("cubin", optimization_level=0)[0] != plain


@pytest.mark.parametrize("field", dataclasses.fields(cc.LinkerOptions)[2:], ids=lambda f: f.name)
@pytest.mark.cuda(13, "older linkers lack some")
def test_every_option_reaches_the_linker_or_is_refused(link, field):
    def flags(value):
        return cc.LinkerOptions(**{field.name: value}).as_bytes()

    kind = field.type.split()[0]
    value = {"bool": True, "int": 3, "Texts": "k"}[kind]
    value = {"ptxas_options": "-O2", "max_register_count": 32}.get(field.name, value)
    assert flags(None) == []
    if kind == "bool":
        assert all(flag.endswith(b"=0") for flag in flags(False))
    if kind == "Texts":
        assert flags([value, value]) == flags((value, value)) == 2 * flags(value)

    if field.name in ("numba_debug", "ptx"):
        with pytest.raises((ValueError, cc.LinkerError), match=r"(?i)numba_debug|option"):
            link("cubin", **{field.name: True})
    else:
        assert len(flags(value)) == 1
        assert link("cubin", **{field.name: value})[0].startswith(b"\x7fELF")


@pytest.mark.cuda(13, "incremental links")
def test_an_incremental_link_can_be_finished_later(stream):
    arch = stream.device.arch
    partial = cc.Linker(unit(CALLER, "cubin", arch=arch), options={"incremental": True}).link(
        "cubin"
    )
    assert run(stream, cc.Linker(partial, unit(CALLEE, "cubin", arch=arch)).link("cubin")) == [42]


def test_an_arch_of_one_digit_does_not_end_the_process():
    code = cc.Program("__global__ void k() {}", "c++", {"arch": "sm_90"}).compile("ptx")
    with pytest.raises(ValueError, match="no arch"):
        cc.Linker(code, options={"arch": "sm_9"}).link("cubin")


@pytest.mark.hardware("the simulator refuses a device-side launch itself")
def test_code_that_launches_kernels_says_what_to_link(stream):
    source = "__global__ void child() {}\n__global__ void k() { child<<<1, 1>>>(); }"
    code = cc.Program(source, "c++", {"relocatable_device_code": True}).compile("cubin")
    with pytest.raises(cc.CUDAError, match="libcudadevrt"):
        cc.launch(stream, cc.LaunchConfig(grid=1, block=1), code.get_kernel("k"))
