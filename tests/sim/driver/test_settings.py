import pytest

pytestmark = pytest.mark.simulator(reason="these are the simulator's settings")


def test_devices_are_named_as_simulated(program):
    assert program("""
        cu.cuInit(0)
        print(cu.cuDeviceGetCount(), cu.cuDeviceGetName(21, 1)[:-1].decode())
    """) == ["2 Cupola Simulated GPU"]


@pytest.mark.parametrize("visible", ["2,0", "GPU-c0907a00-5100-4000-8000-000000000002,0"])
def test_visible_devices_keep_their_identity(program, visible):
    source = "cu.cuInit(0); print(cu.cuDeviceGetCount(), cu.cuDeviceGetPCIBusId(13, 0)[:12])"
    lines = program(source, CUPOLA_SIM_DEVICES="3", CUDA_VISIBLE_DEVICES=visible)
    assert lines == ["2 b'0000:03:00.0'"]


def test_memory_runs_out_and_comes_back(program):
    source = """
        start()
        memory = cu.cuMemAllocAsync(6 * MIB, 0)
        print(attempt.cuMemAlloc(4 * MIB))
        cu.cuMemFreeAsync(memory, 0)
        print(attempt.cuMemAlloc(5 * MIB), [size // MIB for size in cu.cuMemGetInfo()])
    """
    assert program(source, CUPOLA_SIM_MEMORY="8M") == ["OUT_OF_MEMORY", "SUCCESS [3, 8]"]


@pytest.mark.parametrize(
    "wait", ["cu.cuStreamSynchronize(stream)", "soon(lambda: ask.cuStreamQuery(stream) == [])"]
)
def test_lazy_work_runs_only_when_it_is_waited_for(program, wait):
    source = f"""
        start()
        store, stream, pinned = functions().store, new_stream(), cu.cuMemAllocHost(8)
        words = (ctypes.c_int * 2).from_address(pinned)
        launch(store, stream, pinned, 1)
        launch(store, new_stream(), pinned + 4, 2)
        time.sleep(0.1)
        print(*words)
        {wait}
        print(*words)
    """
    assert program(source, CUPOLA_SIM_LAZY="1") == ["0 0", "1 0"]


@pytest.mark.parametrize(
    ("release", "expected"), [("12.4", "12040 False"), ("12.8", "12080 True"), ("", "13000 True")]
)
def test_a_release_offers_only_its_own_functions(program, release, expected):
    source = """
        version, found = cu.cuDriverGetVersion(), ctypes.c_void_p()
        look_up = lambda name, version: simulator.cuGetProcAddress_v2(
            name, ctypes.byref(found), version, ctypes.c_uint64(), None)
        assert look_up(b"cuInit", version + 10) != 0
        look_up(b"cuMemcpyBatchAsync", version)
        print(version, bool(found))
    """
    assert program(source, CUPOLA_SIM_CUDA=release) == [expected]


@pytest.mark.parametrize(("setting", "expected"), [("0", "1"), ("1", "2")])
def test_a_device_that_reads_pageable_memory_reads_it_late(program, setting, expected):
    source = """
        start()
        memory, word = cu.cuMemAlloc(4), ctypes.c_int(1)
        simulator.cuMemcpyHtoDAsync_v2(ctypes.c_uint64(int(memory)), ctypes.byref(word), 4, None)
        word.value = 2
        simulator.cuCtxSynchronize()
        simulator.cuMemcpyDtoH_v2(ctypes.byref(word), ctypes.c_uint64(int(memory)), 4)
        print(word.value)
    """
    assert program(source, CUPOLA_SIM_PAGEABLE=setting, CUPOLA_SIM_LAZY="1") == [expected]


@pytest.mark.parametrize("code", ["2", "CUDA_ERROR_OUT_OF_MEMORY"])
def test_the_nth_call_fails_once(program, code):
    source = "start(); print(*(attempt.cuMemAlloc(4) for _ in range(3)))"
    lines = program(source, CUPOLA_SIM_FAIL=f"cuMemAlloc:2:{code}")
    assert lines == ["SUCCESS OUT_OF_MEMORY SUCCESS"]


def test_a_failure_can_be_armed_from_inside(program):
    assert program("""
        start()
        simulator.cupolaSimFailCall(b"*", 2, 999)
        for _ in range(2):
            print(attempt.cuEventCreate(0), simulator.cupolaSimFailurePending())
        print(simulator.cupolaSimLiveObjects(b"event"))
    """) == ["SUCCESS 1", "UNKNOWN 0", "1"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEVICES", "many"),
        ("DEVICES", "17"),
        ("MEMORY", "0"),
        ("MEMORY", "8X"),
        ("LAZY", "yes"),
        ("POOLS", "no"),
        ("CUDA", "12.7"),
        ("FAIL", "cuMemAlloc"),
        ("FAIL", "cuMemAloc:1:2"),
        ("FAIL", "cuMemAlloc:0:2"),
        ("FAIL", "cuMemAlloc:1:0"),
    ],
)
def test_a_bad_setting_is_named(program, name, value):
    result, message = program("print(attempt.cuInit(0))", **{f"CUPOLA_SIM_{name}": value})
    assert result == "INVALID_VALUE"
    assert message.startswith(f"cupola simulator: CUPOLA_SIM_{name} is '{value}': ")
