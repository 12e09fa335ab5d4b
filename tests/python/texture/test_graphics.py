"""OpenGL through EGL, which needs no display."""

import ctypes
from ctypes import POINTER, byref, c_int, c_ssize_t, c_uint, c_void_p

import numpy as np
import pytest

import cupola as cc

ARRAY_BUFFER, DYNAMIC_DRAW, TEXTURE_2D, R32F, RED, FLOAT = (
    0x8892,
    0x88E8,
    0x0DE1,
    0x822E,
    0x1903,
    0x1406,
)
PLATFORM_DEVICE, OPENGL_API = 0x313F, 0x30A2
needs_opengl = pytest.mark.hardware("it has no OpenGL")


@pytest.fixture(scope="module")
def gl(device):
    """Calls a function of OpenGL by its name."""
    try:
        egl = ctypes.CDLL("libEGL.so.1")
        ctypes.CDLL("libEGL_nvidia.so.0")
    except OSError as error:
        pytest.skip(f"NVIDIA's EGL is not installed: {error}")
    egl.eglGetProcAddress.restype = c_void_p

    def call(name, *arguments, result=c_int):
        types = [
            POINTER(c_uint)
            if hasattr(each, "_obj")
            else c_int
            if isinstance(each, int)
            else type(each)
            for each in arguments
        ]
        return ctypes.CFUNCTYPE(result, *types)(egl.eglGetProcAddress(name.encode()))(*arguments)

    devices, count = (c_void_p * 16)(), c_uint()
    call("eglQueryDevicesEXT", 16, devices, byref(count))
    null = c_void_p()
    display = c_void_p(
        call(
            "eglGetPlatformDisplayEXT", PLATFORM_DEVICE, c_void_p(devices[0]), null, result=c_void_p
        )
    )
    if (
        not count.value
        or not egl.eglInitialize(display, null, null)
        or not egl.eglBindAPI(OPENGL_API)
    ):
        pytest.skip("EGL finds no device with OpenGL")
    context = c_void_p(call("eglCreateContext", display, null, null, null, result=c_void_p))
    assert egl.eglMakeCurrent(display, null, null, context)
    return call


def address(array):
    return c_void_p(array.ctypes.data)


@needs_opengl
def test_a_buffer_goes_to_cuda_and_back(gl, stream):
    name, values = c_uint(), np.arange(4, dtype=np.int32)
    gl("glGenBuffers", 1, byref(name))
    gl("glBindBuffer", ARRAY_BUFFER, name)
    gl("glBufferData", ARRAY_BUFFER, c_ssize_t(16), address(values), DYNAMIC_DRAW)
    with cc.GraphicsResource.from_gl_buffer(name.value) as resource:
        with resource.map(stream=stream) as memory:
            part = memory.slice(0, 16)
            assert part.copy_to(np.empty_like(values), stream=stream).tolist() == [0, 1, 2, 3]
            part.fill(np.int32(7), stream=stream.device.create_stream())
        assert not resource.is_mapped
        with pytest.raises(RuntimeError):
            part.fill(0, stream=stream)
    gl("glGetBufferSubData", ARRAY_BUFFER, c_ssize_t(0), c_ssize_t(16), address(values))
    assert values.tolist() == [7] * 4


@needs_opengl
def test_an_image_goes_to_cuda_and_back(gl, stream):
    name, values = c_uint(), np.float32([[1, 2], [3, 4]])
    gl("glGenTextures", 1, byref(name))
    gl("glBindTexture", TEXTURE_2D, name)
    gl("glTexStorage2D", TEXTURE_2D, 1, R32F, 2, 2)
    with cc.GraphicsResource.from_gl_image(name.value, TEXTURE_2D) as resource:
        resource.map_image(stream=stream).copy_from(values, stream=stream)
    seen = np.zeros_like(values)
    gl("glGetTexImage", TEXTURE_2D, 0, RED, FLOAT, address(seen))
    assert np.array_equal(seen, values)


def test_with_no_opengl_context_it_is_refused_by_name(python, device):
    script = """
    import cupola as cc, pytest
    with pytest.raises(cc.CUDAError, match="cuGraphicsGLRegisterBuffer"):
        cc.GraphicsResource.from_gl_buffer(1, flags=["read_only"])
    with pytest.raises(ValueError, match="write_discard"):
        cc.GraphicsResource.from_gl_buffer(1, flags="write_only")
    """
    python(script)
