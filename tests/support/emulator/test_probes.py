"""The emulator's own behaviour, on which the tests of kernels rely."""

from pathlib import Path

import numpy as np
import pytest
from tests.support.emulator import load

from spikefuse.runtime import LaunchError, MissingKernelError, Source

ONE = (1, 1, 1)


def launch(name, grid, threads, arguments, shared_bytes=0):
    kernel = load(Source(Path(__file__).with_name("probes.cu"))).kernel(name)
    kernel.launch(grid, threads, arguments, 0, shared_bytes)


def test_a_struct_of_forty_words_arrives_whole():
    out, values = np.zeros(39, np.int64), [-(3**power) for power in range(39)]
    launch("copy_words", ONE, 64, (out.ctypes.data, *values))
    assert out.tolist() == values


def test_each_block_of_a_grid_runs_once():
    out = np.zeros(36, np.int64)
    for grid in ((7, 5, 1), (0, 5, 1), (7, 0, 1)):
        launch("count_blocks", grid, 33, (out.ctypes.data,))
    assert out.tolist() == [33] * 35 + [0]


def test_warps_diverge_and_a_barrier_ignores_threads_that_returned():
    out = np.zeros(96, np.int64)
    launch("diverge", ONE, 128, (out.ctypes.data,))
    expected = [32 * warp + max((lane ^ 1) - warp, 0) for warp in range(3) for lane in range(32)]
    assert out.tolist() == expected[::-1]


def test_each_block_finds_nans_in_shared_memory():
    out = np.zeros(20, np.float32)
    launch("read_unwritten", (10, 1, 1), 1, (out.ctypes.data,), 16)
    assert np.isnan(out).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("copy_words", ONE, 64, [0] * 39), "320 bytes of arguments, not 312"),
        (("copy_words", ONE, 64, [0] * 41), "320 bytes of arguments, not 328"),
        (("copy_words", ONE, 65, [0] * 40), "1 to 64 threads, not 65"),
        (("write_shared", (1, 65536, 1), 1, [0], 16), "out of range"),
        (("write_shared", ONE, 1, [0], 228 << 10), "do not fit"),
        (("write_shared", ONE, 1, [4], 64), "beyond its dynamic shared memory"),
        (("deadlock", ONE, 32, []), "wait for each other"),
    ],
)
def test_a_bad_launch_is_an_error(call, cause):
    with pytest.raises(LaunchError, match=cause):
        launch(*call)


def test_a_misaligned_vector_is_an_error():
    out = np.zeros(8, np.float32)
    with pytest.raises(LaunchError, match="misaligned"):
        launch("store_vector", ONE, 1, (out.ctypes.data + 4,))


def test_a_missing_kernel_is_named():
    with pytest.raises(MissingKernelError, match="absent"):
        launch("absent", ONE, 1, ())
