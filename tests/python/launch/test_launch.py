import pickle

import numpy as np
import pytest

import cupola as cc
from helpers import ONE, compile_kernel, download, upload


def test_saxpy(stream, kernels):
    x = np.arange(1000, dtype=np.float32)
    on_device = upload(stream, x, np.float32)
    config = cc.LaunchConfig.cover(x.size)
    cc.launch(stream, config, kernels["saxpy"], 2.0, on_device, on_device, on_device, x.size)
    assert download(stream, on_device, np.float32) == (3 * x).tolist()


def test_a_config_is_a_value():
    config = cc.LaunchConfig(grid=(2, np.int64(3)), block=4, shmem_size=8, priority=-1)
    assert (config.grid, config.cluster, config.block) == ((2, 3, 1), None, (4, 1, 1))
    assert {config} == {pickle.loads(pickle.dumps(config))}
    config.cluster = 2
    assert "grid=(2, 3, 1), cluster=(2, 1, 1)" in repr(config)


@pytest.mark.parametrize("grid", [None, 0, -1, 1.0, (), (1, 2, 3, 4), (1, 0), 2**32])
def test_a_bad_shape_is_refused(grid):
    with pytest.raises(ValueError, match="grid must be"):
        cc.LaunchConfig(grid=grid, block=1)


def test_launch_checks_its_own_arguments(stream, kernels):
    nothing = kernels["nothing"]
    cc.launch(stream, kernel=nothing, config=ONE)
    for arguments in [(None, ONE, nothing), (stream, 1, nothing), (stream, ONE, "k"), (stream,)]:
        with pytest.raises(TypeError, match=r"stream|config|kernel"):
            cc.launch(*arguments)


def test_a_cooperative_grid_can_wait_for_itself(stream):
    kernel = compile_kernel("""
        #include <cooperative_groups.h>
        __global__ void k(int* count, int* seen) {
          atomicAdd(count, 1);
          cooperative_groups::this_grid().sync();
          atomicMin(seen, *count);
        }""")
    count, seen = upload(stream, [0]), upload(stream, [999])
    cc.launch(stream, cc.LaunchConfig(grid=4, block=32, is_cooperative=True), kernel, count, seen)
    assert download(stream, seen) == [128]


def test_blocks_know_their_cluster(stream):
    kernel = compile_kernel("""
        #include <cooperative_groups.h>
        __global__ void k(int* ranks) {
          ranks[blockIdx.x] = cooperative_groups::this_cluster().block_rank();
        }""")
    ranks = upload(stream, [9] * 6)
    config = cc.LaunchConfig(3, 2, 1, cluster_scheduling_policy_preference="spread")
    cc.launch(stream, config, kernel, ranks)
    assert download(stream, ranks) == [0, 1] * 3


def test_priority_and_programmatic_launches_run(stream, kernels):
    value = upload(stream, [0])
    config = cc.LaunchConfig(grid=1, block=1, priority=-1, programmatic_stream_serialization=True)
    cc.launch(stream, config, kernels["add"], value, 5)
    assert download(stream, value) == [5]


@pytest.mark.cuda(12.5, "finding a kernel's library")
def test_a_kernel_describes_itself(device, kernels):
    saxpy = kernels["saxpy"]
    assert saxpy.signature == "saxpy(float, float const*, float const*, float*, unsigned long)"
    assert saxpy.arguments_info == [(0, 4), (8, 8), (16, 8), (24, 8), (32, 8)]
    assert saxpy.num_arguments == 5
    assert kernels["shared_sum"].attributes[device].shared_size_bytes == 8192
    assert saxpy.attributes.max_threads_per_block == 1024
    assert cc.Kernel.from_handle(saxpy.handle).signature == saxpy.signature


def test_occupancy(device, stream, kernels):
    occupancy, properties = kernels["saxpy"].occupancy, device.properties
    threads = properties.max_threads_per_multiprocessor
    assert occupancy.max_active_blocks_per_multiprocessor(256, 0) == threads // 256
    most = properties.max_shared_memory_per_block_optin
    assert occupancy.max_active_blocks_per_multiprocessor(256, most) == 1
    best = occupancy.max_potential_block_size(0, 128)
    assert best == (properties.multiprocessor_count * threads // 128, 128)
    assert occupancy.max_potential_block_size(lambda block: 0, 128) == best
    assert (
        occupancy.max_potential_block_size(lambda block: most + block // 64, 0).max_block_size == 32
    )
    assert occupancy.available_dynamic_shared_memory_per_block(8, 256) > 16 * 1024
    config = cc.LaunchConfig(grid=2, cluster=2, block=32)
    assert occupancy.max_active_clusters(config, stream=stream) >= 1
    assert occupancy.max_potential_cluster_size(config, stream=stream) >= 2
