"""The spike gradient whose tiles lie in L2."""

import pytest
import torch
from tests.support.currents import assert_agree, random_problem
from tests.support.emulator import GPUS

from spikefuse.currents import dense, tiles
from spikefuse.currents.selection import select_backend

pytestmark = pytest.mark.parametrize("torch_kernels", GPUS, indirect=True)


@pytest.fixture
def small_caches(monkeypatch):
    """Tiles of 8 pairs in shared memory, or of 256 in L2."""
    monkeypatch.setattr(dense, "_TILE_BYTES", 512)
    monkeypatch.setattr(dense, "_SUM_BYTES_IN_L2", 512)
    monkeypatch.setattr(dense, "_TILE_BYTES_IN_L2", 8192)
    monkeypatch.setattr(tiles, "_READS_PER_ATOMIC", 100)


def backend_in_l2(connectivity, dtype=torch.float32):
    backend = select_backend(connectivity, True, dtype, torch.float32, 4)
    assert backend._dense.tiles.in_l2
    return backend


@pytest.mark.parametrize("batch", [1, 3, 8, 19])
@pytest.mark.parametrize(
    ("dtype", "index_dtype"),
    [(torch.float32, torch.uint32), (torch.float16, torch.uint32), (torch.bfloat16, torch.int64)],
    ids=str,
)
def test_both_gradients(torch_kernels, small_caches, dtype, index_dtype, batch):
    problem = random_problem(edges=5003, batch=batch, dtype=dtype)
    backend_in_l2(problem.connectivity(torch_kernels, index_dtype=index_dtype), dtype)
    results = problem.solve(torch_kernels, True, index_dtype=index_dtype)
    assert_agree(results, problem.answers())


@pytest.mark.parametrize("share", [1, 3, 1000])
def test_a_share_may_end_anywhere(torch_kernels, small_caches, monkeypatch, share):
    monkeypatch.setattr(dense, "_CHUNKS_PER_SHARE", share)
    problem = random_problem(batch=8)
    backend_in_l2(problem.connectivity(torch_kernels))
    assert_agree(problem.solve(torch_kernels, True, shadow=True), problem.answers())


def test_a_nan_reaches_only_the_columns_of_its_target(torch_kernels, small_caches):
    problem = random_problem(batch=8)
    problem.upstream[0] = torch.nan
    backend_in_l2(problem.connectivity(torch_kernels))
    expected = problem.answers()[1]
    assert expected[0].isnan().any() and not expected[0].isnan().all()
    assert_agree([problem.solve(torch_kernels, True)[1]], [expected])


@pytest.mark.parametrize("batch", [1, 9])
def test_the_adder_adds_to_what_is_there(torch_kernels, small_caches, batch):
    problem = random_problem(batch=batch)
    backend = backend_in_l2(connectivity := problem.connectivity(torch_kernels))
    width = backend.width(batch)
    sums = torch.ones(-(-batch // width), connectivity.column_count, width, device=torch_kernels)
    upstream = problem.upstream.view(batch, -1, 4)
    operands = [x.to(torch_kernels) for x in (problem.weights, problem.basis, upstream)]
    add = backend.spike_gradient_adder(*operands, sums)
    add()
    add()
    assert_agree([sums.transpose(1, 2).flatten(0, 1)[:batch]], [1 + 2 * problem.answers()[1]])
