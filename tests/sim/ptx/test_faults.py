import re

import numpy as np
import pytest

from .device import DriverError, build

pytestmark = pytest.mark.simulator(reason="a GPU misses these, hangs, or spoils the whole process")


def fault_of(body, prelude="", **launch):
    """Runs `body` with `x`, which has 100 zeros."""
    module = build(f"{prelude}\nKERNEL(int* x) {{ {body} }}")
    with pytest.raises(DriverError) as raised:
        module.run(np.zeros(100, np.int32), **launch)
    return raised.value


def test_an_overrun_names_the_kernel_thread_address_and_allocation():
    fault = fault_of("x[blockIdx.x * 64 + threadIdx.x] = 1;", grid=2, block=64)
    assert fault.code == "ILLEGAL_ADDRESS"
    assert re.search(
        r"kernel: block \(1, 0, 0\), thread \(36, 0, 0\), \S*kernel.cu:\d+: "
        r"invalid 4-byte write at 0x[0-9a-f]+: .*400",
        fault.log,
    )


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("x[0] = x[-1];", "ILLEGAL_ADDRESS", "invalid 4-byte read"),
        ("*(int*)(long long)x[0] = 1;", "ILLEGAL_ADDRESS", "write at 0x0"),
        ("atomicAdd(x + 100, 1);", "ILLEGAL_ADDRESS", "atomic"),
        ("*(int*)((char*)x + 2) = 1;", "MISALIGNED_ADDRESS", "misaligned 4-byte write"),
        ("*(int4*)x = *(int4*)(x + 6);", "MISALIGNED_ADDRESS", "misaligned 16-byte read"),
        (
            "__shared__ volatile int s[8]; s[x[0] + 8] = 1;",
            "ILLEGAL_ADDRESS",
            "offset 32 of the 32 bytes of the block's shared memory",
        ),
        ("__shared__ volatile int s[8]; s[x[0] - 1] = 1;", "ILLEGAL_ADDRESS", "offset -4 of"),
        (
            "volatile int a[8]; a[x[0] + 999] = 1; x[1] = a[x[2]];",
            "ILLEGAL_ADDRESS",
            "local memory",
        ),
        (
            "int a = 0; int* volatile p = x[0] ? x : &a; atomicAdd(p, 1);",
            "INVALID_ADDRESS_SPACE",
            "local memory allows no",
        ),
        (
            "auto p = (volatile int*)malloc(8); *p = 1; free((void*)p); x[0] = *p;",
            "ILLEGAL_ADDRESS",
            "invalid 4-byte read",
        ),
        ("free(x);", "ILLEGAL_ADDRESS", "not a live result of malloc"),
        ("((void (*)())x)();", "INVALID_PC", "not a device function"),
        ("x[0] = __shfl_sync(2, x[1], 1);", "ILLEGAL_INSTRUCTION", "not in its own member mask"),
        ("__trap();", "LAUNCH_FAILED", "trap"),
    ],
)
def test_a_mistake_fails_the_launch(body, code, words):
    fault = fault_of(body)
    assert fault.code == code
    assert words in fault.log


def test_endless_recursion_overflows_the_stack():
    prelude = (
        "__device__ __noinline__ int dive(int* x) { return *x ? 0 : dive(x + x[1]) ^ x[2]++; }"
    )
    fault = fault_of("x[0] = dive(x);", prelude)
    assert fault.code == "HARDWARE_STACK_ERROR"
    assert "stack overflow in a call to _Z4divePi" in fault.log


def test_a_failed_assertion_prints_and_fails_the_launch(capfd):
    assert fault_of("assert(threadIdx.x != 3);", block=8).code == "ASSERT"
    printed = capfd.readouterr().err
    assert "block: [0,0,0], thread: [3,0,0] Assertion `threadIdx.x != 3` failed." in printed


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('asm volatile("bar.sync 1, 96;");', "barrier 1 can never complete: 2 of 3 warps"),
        (
            'if (threadIdx.x < 32) __syncthreads(); else asm volatile("bar.sync 1;");',
            "barrier 0 can never complete: 1 of 2 warps",
        ),
        ("if (threadIdx.x % 2) __syncwarp(); else __syncthreads();", "can never complete"),
    ],
)
def test_a_barrier_that_can_never_complete_is_reported(body, words):
    assert words in fault_of(body, block=64).log


@pytest.mark.usefixtures("toolkit_headers")
def test_a_grid_sync_that_a_block_skips_is_reported():
    body = "if (blockIdx.x != 2) cooperative_groups::this_grid().sync();"
    fault = fault_of(body, "#include <cooperative_groups.h>", grid=4, block=32, cooperative=True)
    assert "grid.sync() can never complete" in fault.log
