"""The inputs and the timed call, which are the same for every arm."""

from collections.abc import Callable

import torch
from torch import Tensor

from fusebench.workload import Arrays, Call
from fusebench.workloads.currents.parameters import Parameters

# Autograd imports 40 MiB of modules on first use, which should not count as a case's memory.
_leaf = torch.ones(1, requires_grad=True)
torch.autograd.grad(_leaf + 1, _leaf, _leaf)


class Inputs:
    def __init__(self, fixture: Arrays, parameters: Parameters, device: str) -> None:
        def tensor(name: str, dtype: str = parameters.dtype) -> Tensor:
            return torch.tensor(fixture[name], dtype=getattr(torch, dtype), device=device)

        self.neurons = len(fixture["upstream"]) // parameters.batch
        self.basis = tensor("basis")
        self.weights = tensor("weights", "float32").requires_grad_(parameters.backward)
        self.spikes = tensor("spikes")
        self.spikes.requires_grad_(parameters.backward and parameters.form == "recurrent")
        self.upstream = tensor("upstream") if parameters.backward else None


def timed_call(inputs: Inputs, forward: Callable[[], Tensor]) -> Call:
    leaves = {"spike_gradient": inputs.spikes, "weight_gradient": inputs.weights}
    leaves = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
    # Waking autograd's device thread costs more than some arms, and training pays for that
    # once per sequence, not once per time step.
    torch.autograd.set_multithreading_enabled(False)

    def call() -> dict[str, Tensor]:
        currents = forward()
        if not leaves:
            return {"currents": currents}
        gradients = torch.autograd.grad(currents, list(leaves.values()), inputs.upstream)
        return {"currents": currents, **dict(zip(leaves, gradients, strict=True))}

    call()  # whatever an arm builds on first use belongs to its set-up
    return call
