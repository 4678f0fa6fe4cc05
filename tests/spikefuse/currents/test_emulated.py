"""The CUDA kernels and their driver, run on the CPU, and what a loop uses of each backend."""

from dataclasses import replace

import pytest
import torch
from tests.support.currents import assert_agree, random_problem
from tests.support.emulator.tensors import emulated

from spikefuse.currents import recurrent_currents
from spikefuse.currents.cuda import CudaBackend
from spikefuse.currents.selection import select_backend

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
BATCHES = [1, 3, 8, 9]


def plain_float64(problem):
    operands = {name: getattr(problem, name).double() for name in ("spikes", "basis", "upstream")}
    weights = problem.weights.to(problem.spikes.dtype).double()
    return [x.detach() for x in replace(problem, weights=weights, **operands).solve("cpu", False)]


def fused_backend(connectivity, dtype):
    return select_backend(connectivity, True, dtype, torch.float32, 4)


def test_a_small_network_runs_the_cuda_driver_on_several_tiles():
    connectivity = random_problem().connectivity()
    with emulated():
        backend = fused_backend(connectivity, torch.float32)
        assert isinstance(backend, CudaBackend)
        tiles = backend._dense.tiles
    assert len(tiles.tile_chunks) - 1 > len(tiles.part_tiles) > 1


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("index_dtype", [torch.uint32, torch.int64], ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_currents_and_both_gradients(dtype, index_dtype, batch, shadow):
    problem = random_problem(columns=1100, batch=batch, rate=0.3, dtype=dtype)  # two spans
    problem.spikes *= torch.arange(1100) % 4 - 1  # counts, and negative values that are silence
    with emulated():
        results = problem.solve("cpu", True, shadow, index_dtype=index_dtype)
    assert_agree(results, plain_float64(problem))


@pytest.mark.parametrize("batch", [1, 3, 9])
def test_a_hub_row_is_shared_between_threads_and_blocks(batch):
    problem = random_problem(neurons=700, columns=40, edges=9001, batch=batch)
    problem.columns[:7000], problem.spikes[:, 17] = 17, 1
    with emulated():
        results = problem.solve("cpu", True)
    assert_agree(results, plain_float64(problem), atol=2e-4)


def test_tiles_with_more_pairs_than_a_block_has_threads():
    problem = random_problem(neurons=3000, edges=30_001, batch=9)
    with emulated(shared_bytes=64 << 10):
        results = problem.solve("cpu", True)
    assert_agree(results, plain_float64(problem), atol=2e-4)


@pytest.mark.parametrize("shape", [{"edges": 0}, {"batch": 0}, {"rate": 0}], ids=str)
def test_nothing_to_do(shape):
    problem = random_problem(**shape)
    with emulated():
        results = problem.solve("cpu", True, shadow=True)
    assert_agree(results, problem.answers())


@pytest.mark.parametrize("wanted", [0, 1], ids=["spikes", "weights"])
def test_one_gradient_alone(wanted):
    problem = random_problem()
    operands = problem.operands()
    operands[1 - wanted].requires_grad_(False)
    with emulated():
        recurrent_currents(*operands, problem.connectivity(), fused=True).backward(problem.upstream)
    assert_agree([operands[wanted].grad], [plain_float64(problem)[1 + wanted]])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_csr_weights_are_rounded_as_torch_rounds(torch_kernels, dtype):
    # Every value of the 16-bit type, the tie above it, and the neighbours of that tie.
    narrow = torch.bfloat16 if dtype is torch.float32 else dtype
    values = torch.arange(-(2**15), 2**15).short().view(narrow).double()
    ties = torch.cat([(values[1:] + values[:-1]) / 2, torch.tensor([65520, 3.4e38])]).float()
    masters = torch.cat([values.float(), ties, ties.nextafter(2 * ties), ties.nextafter(0 * ties)])
    connectivity = random_problem(edges=len(masters)).connectivity(torch_kernels)
    found = fused_backend(connectivity, dtype).csr_weights(masters.to(torch_kernels))
    expected = masters[connectivity.csr.edge_ids.cpu().long()].to(dtype)
    torch.testing.assert_close(
        found.cpu().float(), expected.float(), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_adder_accumulates_the_upstream_of_each_call(torch_kernels, dtype, batch):
    problem = random_problem(batch=batch, dtype=dtype)
    connectivity = problem.connectivity(torch_kernels)
    backend = fused_backend(connectivity, dtype)
    width = backend.width(batch)
    sums = torch.ones(-(-batch // width), connectivity.column_count, width, device=torch_kernels)
    upstream = torch.zeros(batch, problem.neurons, 4, dtype=dtype, device=torch_kernels)
    masters, basis = problem.weights.to(torch_kernels), problem.basis.to(torch_kernels)
    add = backend.spike_gradient_adder(masters, basis, upstream, sums)
    expected = 1
    for seed in (1, 2, 3):
        problem.upstream = random_problem(batch=batch, dtype=dtype, seed=seed).upstream
        upstream.copy_(problem.upstream.view_as(upstream))
        add()
        expected = expected + plain_float64(problem)[1]
        assert_agree([sums.transpose(1, 2).flatten(0, 1)[:batch]], [expected])
