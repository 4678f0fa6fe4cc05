"""The operation's results, on every backend."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.currents import Problem, assert_agree, random_problem

from spikefuse.currents import input_currents, recurrent_currents

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
pytestmark = pytest.mark.parametrize("fused", [False, True], ids=["plain", "fused"])


@pytest.mark.parametrize("index_dtype", [torch.uint32, torch.int64])
@pytest.mark.parametrize("dtype", DTYPES)
def test_four_edges_worked_out_on_paper(device, fused, dtype, index_dtype):
    problem = Problem(
        targets=torch.tensor([1, 0, 1, 1]),
        columns=torch.tensor([2, 0, 0, 2]),
        types=torch.tensor([0, 1, 0, 1]),
        neurons=2,
        spikes=torch.tensor([[1, 0, 0], [2, 0, 3]], dtype=dtype),
        weights=torch.tensor([2, -1, 0.5, 4]),
        basis=torch.tensor([[1, 0.5], [-0.25, 2]], dtype=dtype),
        upstream=torch.arange(1, 9, dtype=dtype).view(4, 2),
    )
    currents, by_spike, by_weight = problem.solve(device, fused, index_dtype=index_dtype)
    assert currents.tolist() == [[0.25, -2], [0.5, 0.25], [0.5, -4], [4, 27.5]]
    assert by_spike.tolist() == [[-1.25, 0, 39], [-5.25, 0, 79]]
    assert by_weight.tolist() == [33, 25.25, 27, 42.75]
    assert (currents.dtype, by_spike.dtype, by_weight.dtype) == (dtype, dtype, torch.float32)


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch", [1, 2, 5, 8, 9, 17, 33])
def test_batches_and_dtypes(device, fused, batch, dtype, shadow):
    problem = random_problem(batch=batch, dtype=dtype)
    assert_agree(problem.solve(device, fused, shadow), problem.answers())


@pytest.mark.parametrize("receptors", [1, 3, 6, 20])
@pytest.mark.parametrize("batch", [1, 9])
def test_any_receptor_count(device, fused, receptors, batch):
    problem = random_problem(receptors=receptors, batch=batch)
    assert_agree(problem.solve(device, fused), problem.answers())


@given(
    neurons=st.integers(1, 70),
    columns=st.sampled_from([1, 31, 33, 1023, 1025, 4097]),
    edges=st.integers(0, 600),
    batch=st.integers(0, 19),
    types=st.integers(1, 300),
    rate=st.sampled_from([0, 0.01, 0.5, 1]),
    seed=st.integers(0, 999),
)
def test_any_shape(device, fused, neurons, columns, edges, batch, types, rate, seed):
    problem = random_problem(neurons, columns, edges, batch, types=types, rate=rate, seed=seed)
    assert_agree(problem.solve(device, fused), problem.answers())


@pytest.mark.parametrize("index_dtype", [torch.uint32, torch.int64])
@pytest.mark.parametrize("batch", [1, 4, 19])
def test_a_network_of_many_tiles(device, fused, batch, index_dtype):
    problem = random_problem(20_011, 60_033, 200_003, batch, types=121, rate=0.01)
    results = problem.solve(device, fused, shadow=True, index_dtype=index_dtype)
    assert_agree(results, problem.answers(), atol=2e-4)  # the largest hub adds up 5,000 edges


def test_few_columns_with_many_edges_each(device, fused):
    problem = random_problem(5000, 10, 40_000, batch=2, rate=0.5)
    assert_agree(problem.solve(device, fused), problem.answers(), atol=2e-4)


def test_no_edges(device, fused):
    currents, by_spike, by_weight = random_problem(edges=0).solve(device, fused, shadow=True)
    assert (currents.shape, by_spike.shape, by_weight.shape) == ((369, 4), (3, 369), (0,))
    assert not currents.any() and not by_spike.any()


def test_empty_batch(device, fused):
    currents, by_spike, by_weight = random_problem(batch=0).solve(device, fused)
    assert (currents.shape, by_spike.shape, by_weight.shape) == ((0, 4), (0, 369), (4097,))
    assert not by_weight.any()


def test_silent_columns_still_get_a_spike_gradient(device, fused):
    problem = random_problem(rate=0)
    currents, by_spike, by_weight = results = problem.solve(device, fused)
    assert by_spike.any() and not currents.any() and not by_weight.any()
    assert_agree(results, problem.answers())


def test_counts_scale_and_negative_activity_is_silence(device, fused):
    problem = random_problem()
    problem.spikes = (torch.arange(3 * 369).view(3, 369) % 7 - 3).float()
    assert_agree(problem.solve(device, fused), problem.answers())


def test_repeated_edges_add_and_keep_their_own_gradients(device, fused):
    problem = random_problem(neurons=1, columns=1, edges=3, batch=1, receptors=1, types=2)
    problem.types, problem.basis = torch.tensor([0, 1, 0]), torch.tensor([[1.0], [10.0]])
    problem.weights = torch.tensor([1.0, 2.0, 4.0])
    problem.spikes, problem.upstream = torch.tensor([[3.0]]), torch.tensor([[1.0]])
    assert [x.flatten().tolist() for x in problem.solve(device, fused)] == [[75], [25], [3, 30, 3]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_sums_in_float32(device, fused, dtype):
    # A running sum of ones stops growing at 2,048 in float16 and at 256 in bfloat16.
    problem = random_problem(1, 1, 4096, batch=1, receptors=1, types=1, dtype=dtype)
    for tensor in (problem.spikes, problem.weights, problem.basis, problem.upstream):
        tensor.fill_(1)
    currents, by_spike, _ = problem.solve(device, fused)
    assert currents.item() == by_spike.item() == 4096


@pytest.mark.parametrize("batch", [1, 4, 9])
def test_a_nan_upstream_reaches_only_the_columns_wired_to_it(device, fused, batch):
    problem = random_problem(batch=batch, rate=1)
    problem.upstream[100, 2] = torch.nan
    answers = problem.answers()
    assert 0 < answers[1].isnan().sum() < 100
    assert_agree(problem.solve(device, fused), answers)


def test_strided_and_misaligned_operands(device, fused):
    def misaligned(tensor):
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)

    problem = random_problem()
    spikes, weights, basis = problem.operands(device)
    strided = (spikes.T.contiguous().T, weights.repeat_interleave(2)[::2], misaligned(basis))
    currents = recurrent_currents(*strided, problem.connectivity(device), fused=fused)
    upstream = misaligned(problem.upstream.to(device))
    gradients = torch.autograd.grad(currents, (spikes, weights), upstream)
    assert_agree((currents, *gradients), problem.answers())


@pytest.mark.parametrize("frozen", [0, 1])
def test_one_gradient_alone(device, fused, frozen):
    problem = random_problem()
    operands = problem.operands(device)
    operands[frozen].requires_grad_(False)
    currents = recurrent_currents(*operands, problem.connectivity(device), fused=fused)
    currents.backward(problem.upstream.to(device))
    assert operands[frozen].grad is None
    assert_agree([operands[1 - frozen].grad], [problem.answers()[2 - frozen]])


def test_input_counts_get_their_gradient_and_a_basis_that_wants_one_is_refused(device, fused):
    problem = random_problem()
    problem.spikes *= 3
    counts, weights, basis = problem.operands(device)
    operands = {"counts": counts, "weights": weights, "basis": basis}
    currents = input_currents(**operands, connectivity=problem.connectivity(device), fused=fused)
    currents.backward(problem.upstream.to(device))
    assert_agree((currents, counts.grad, weights.grad), problem.answers())
    with pytest.raises(ValueError, match="`basis` is a constant"):
        input_currents(counts, weights, basis.requires_grad_(), problem.connectivity(device))


def test_gradients_add_up_over_time_steps(device, fused):
    problem = random_problem()
    operands, connectivity = problem.operands(device), problem.connectivity(device)
    steps = [recurrent_currents(*operands, connectivity, fused=fused) for _ in range(3)]
    sum(steps).backward(problem.upstream.to(device))
    assert_agree([x.grad / 3 for x in operands[:2]], problem.answers()[1:])
