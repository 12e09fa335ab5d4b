import numpy as np
import pytest

import cupola as cc
from helpers import ONE, download, upload

HEAD = """
target triple = "nvptx64-unknown-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-\
f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""
APPLY = (
    HEAD
    + """
declare float @FUNCTION(float)
define void @apply(float* %p) {
  %x = load float, float* %p
  %y = call float @FUNCTION(float %x)
  store float %y, float* %p
  ret void
}
@llvm.used = appending global [1 x i8*] [i8* bitcast (void (float*)* @apply to i8*)]
!nvvm.annotations = !{!1}
!1 = !{void (float*)* @apply, !"kernel", i32 1}
"""
)
TIMES = HEAD + "define float @FUNCTION(float %x) {\n %y = fmul float %x, FACTOR\n ret float %y\n}"


def applied(stream, code):
    value = upload(stream, [16], np.float32)
    cc.launch(stream, ONE, code.get_kernel("apply"), value)
    return download(stream, value, np.float32)[0]


def test_libdevice_is_linked_in(stream):
    program = cc.Program(APPLY.replace("FUNCTION", "__nv_sqrtf"), "nvvm", {"use_libdevice": True})
    assert program.backend == "NVVM"
    assert applied(stream, program.compile("ptx")) == 4


def test_the_cache_follows_extra_sources(stream):
    cache = cc.utils.InMemoryProgramCache()
    for factor in (2.0, 0.5, 2.0):
        options = {"extra_sources": [("times", TIMES.replace("FACTOR", str(factor)))]}
        assert (
            applied(stream, cc.Program(APPLY, "nvvm", options).compile("ptx", cache=cache))
            == 16 * factor
        )
    assert len(cache) == 2


def test_lto_ir_links_with_cxx(stream):
    helper = 'extern "C" __device__ float FUNCTION(float x) { return x + 1; }'
    parts = [
        cc.Program(APPLY, "nvvm").compile("ltoir"),
        cc.Program(helper, "c++", {"link_time_optimization": True}).compile("ltoir"),
    ]
    assert (
        applied(stream, cc.Linker(*parts, options={"link_time_optimization": True}).link("cubin"))
        == 17
    )


def test_mistakes_are_named(device):
    with pytest.raises(cc.CUDAError, match="expected"):
        cc.Program(HEAD + "define nonsense", "nvvm").compile("ptx")
    with pytest.raises(ValueError, match="include-path"):
        cc.Program(APPLY, "nvvm", {"include_path": "."}).compile("ptx")
