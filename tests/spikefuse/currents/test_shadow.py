import pytest
import torch
from tests.support.currents import assert_agree, random_problem

from spikefuse.currents import Shadow, recurrent_currents


def edit_in_place(model, shadow):
    with torch.no_grad():
        model.weights[::2] *= -3


def load_state(model, shadow):
    model.load_state_dict({"weights": model.weights.detach().flip(0)})


def step_twice(model, shadow):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    optimizer.step()
    optimizer.step()


def step_a_fused_optimizer(model, shadow):
    torch.optim.Adam(model.parameters(), lr=0.1, fused=True).step()


def replace_storage(model, shadow):
    model.weights.data = model.weights.detach() * 2


def write_unseen_and_invalidate(model, shadow):
    model.weights.data.neg_()
    shadow.invalidate()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    "change",
    [
        edit_in_place,
        load_state,
        step_twice,
        step_a_fused_optimizer,
        replace_storage,
        write_unseen_and_invalidate,
    ],
)
def test_the_next_pass_sees_a_change_of_the_masters(device, dtype, change):
    problem = random_problem(dtype=dtype)
    spikes, weights, basis = problem.operands(device)
    model = torch.nn.ParameterDict({"weights": torch.nn.Parameter(weights.detach())})
    connectivity = problem.connectivity(device)
    shadow = Shadow(model.weights, connectivity)

    def one_pass():
        spikes.grad = model.weights.grad = None
        currents = recurrent_currents(spikes, shadow, basis, connectivity, fused=True)
        currents.backward(problem.upstream.to(device))
        return currents, spikes.grad, model.weights.grad

    one_pass()
    change(model, shadow)
    assert not torch.equal(problem.weights, model.weights.cpu())
    problem.weights = model.weights.detach().cpu()
    assert_agree(one_pass(), problem.answers())


def test_unchanged_masters_are_copied_once():
    problem = random_problem()
    shadow, fills = Shadow(problem.weights, problem.connectivity()), []
    for _ in range(3):
        shadow.copy("layout", 1, torch.float32, lambda *tensors: fills.append(tensors), 0)
    assert len(fills) == 1


def test_a_change_between_forward_and_backward_is_an_error(device):
    problem = random_problem()
    spikes, weights, basis = problem.operands(device)
    connectivity = problem.connectivity(device)
    shadow = Shadow(weights, connectivity)
    currents = recurrent_currents(spikes, shadow, basis, connectivity, fused=True)
    with torch.no_grad():
        weights += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        currents.sum().backward()
