"""Streams, graphs, memory and very large tensors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tests.support.currents import assert_agree, random_problem

from spikefuse.currents import Connectivity, Shadow, recurrent_currents

pytestmark = pytest.mark.gpu


class Step:
    def __init__(self, problem, device="cuda"):
        self.connectivity = problem.connectivity(device)
        self.spikes, self.weights, self.basis = problem.operands(device)
        self.shadow = Shadow(self.weights, self.connectivity)
        self.upstream = problem.upstream.to(device)

    def __call__(self, fused=True):
        operands = (self.spikes, self.shadow, self.basis, self.connectivity)
        currents = recurrent_currents(*operands, fused=fused)
        gradients = torch.autograd.grad(currents, (self.spikes, self.weights), self.upstream)
        return currents.detach(), *gradients


def test_work_is_ordered_on_the_callers_stream():
    problem = random_problem(batch=9)
    step = Step(problem)
    step()
    problem.spikes, problem.upstream = 1 - problem.spikes, -problem.upstream
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would read the old inputs
        step.spikes.data.neg_().add_(1)
        step.upstream.neg_()
        results = [result.cpu() for result in step()]
    assert_agree(results, problem.answers())


@pytest.mark.parametrize("edges", [1, 3, 127, 128, 4097, 100_001])
def test_outputs_owe_nothing_to_what_their_memory_held(edges):
    problem = random_problem(edges=edges, batch=9)
    step = Step(problem)
    for _ in range(3):
        for result in step():
            result.fill_(torch.nan)  # the allocator hands these blocks out again
    assert_agree(step(), problem.answers())


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_kernel_may_be_the_first_work_of_its_thread():
    """Each pass here begins by reordering the weights, with memory that torch has cached."""
    problem = random_problem()
    step = Step(problem)
    step()

    def forward():
        return recurrent_currents(
            step.spikes, step.shadow, step.basis, step.connectivity, fused=True
        )

    def backward():
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(currents, step.spikes, step.upstream)[0]

    step.weights.requires_grad_(False)
    step.shadow.invalidate()
    currents = on_a_new_thread(forward)
    assert_agree([currents, on_a_new_thread(backward)], problem.answers()[:2])


def test_a_pass_never_waits_for_the_gpu():
    step = Step(random_problem(batch=9))
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(step()) == 3
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("batch", [1, 9])
@pytest.mark.pooled
def test_a_graph_replays_with_new_spikes_and_weights(batch, dtype):
    problem = random_problem(batch=batch, dtype=dtype)
    step = Step(problem)
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    for seed in (1, 2):
        fresh = random_problem(batch=batch, dtype=dtype, seed=seed)
        problem.spikes, problem.weights = fresh.spikes, fresh.weights
        with torch.no_grad():
            step.spikes.copy_(fresh.spikes)
            step.weights.copy_(fresh.weights)
        graph.replay()
        assert_agree(results, problem.answers())
    assert_agree(step(), problem.answers())


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize(("fused", "cause"), [(True, "one backward pass"), (False, "fused=True")])
@pytest.mark.pooled
def test_a_capture_that_cannot_work_says_what_to_do(fused, cause):
    step = Step(random_problem())
    with torch.no_grad():
        recurrent_currents(step.spikes, step.shadow, step.basis, step.connectivity, fused=fused)
    with pytest.raises(RuntimeError, match=cause), torch.cuda.graph(torch.cuda.CUDAGraph()):
        step(fused)


@pytest.mark.pooled
def test_close_returns_all_device_memory():
    problem = random_problem(edges=100_000)
    spikes, weights, basis = problem.operands("cuda")
    before = torch.cuda.memory_allocated()
    connectivity = problem.connectivity("cuda")
    shadow = Shadow(weights, connectivity)
    loss = recurrent_currents(spikes, shadow, basis, connectivity, fused=True).sum()
    # Autograd's own thread would drop its hold on the gradients at some later moment.
    with torch.autograd.set_multithreading_enabled(False):
        torch.autograd.grad(loss, (spikes, weights))
    del loss
    assert torch.cuda.memory_allocated() > before + 8 * 100_000
    connectivity.close()
    assert torch.cuda.memory_allocated() <= before


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_gpu_that_is_not_the_current_one():
    problem = random_problem()
    assert_agree(Step(problem, "cuda:1")(), problem.answers())
    assert torch.cuda.current_device() == 0


def test_flat_offsets_beyond_32_bits():
    batch, columns = 1025, 2**22
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free GPU memory")
    last = columns - 1
    connectivity = Connectivity(
        [1], [last], [0], neuron_count=2, column_count=columns, type_count=1, device="cuda"
    )
    spikes = torch.zeros((batch, columns), dtype=torch.float16, device="cuda")
    spikes[-1, last] = 3
    weights = torch.tensor([2.0], device="cuda", requires_grad=True)
    basis = spikes.new_ones((1, 4))
    currents = recurrent_currents(spikes.requires_grad_(), weights, basis, connectivity, fused=True)
    by_spike, by_weight = torch.autograd.grad(currents.sum(), (spikes, weights))
    assert currents[-1].tolist() == [6] * 4 and not currents[:-1].any()
    assert by_spike[:, last].tolist() == [8] * batch and not by_spike[-1, :last].any()
    assert by_weight.item() == 12
    del spikes, currents, by_spike
    torch.cuda.empty_cache()


def test_a_network_whose_sums_outgrow_l2():
    problem = random_problem(neurons=200_003, columns=500_009, edges=8_000_001, batch=2, types=1)
    problem.targets = torch.randperm(8_000_001, generator=torch.manual_seed(0)) % 200_003
    problem.columns = torch.arange(8_000_001) % 500_009
    step = Step(problem)
    assert_agree(step(), problem.answers())
    assert step.connectivity.derived("tiles", None)[0].in_l2
