"""Small current problems, and their answers from dense float64 algebra."""

from dataclasses import dataclass

import torch

from spikefuse.currents import Connectivity, Shadow, recurrent_currents

# One rounding to the dtype; float32 also carries the error of its sums.
RTOL = {torch.float32: 1e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7, torch.float64: 1e-12}


@dataclass
class Problem:
    targets: torch.Tensor
    columns: torch.Tensor
    types: torch.Tensor
    neurons: int
    spikes: torch.Tensor
    weights: torch.Tensor
    basis: torch.Tensor
    upstream: torch.Tensor

    def connectivity(self, device="cpu", **options):
        return Connectivity(
            self.targets,
            self.columns,
            self.types,
            neuron_count=self.neurons,
            column_count=self.spikes.shape[1],
            type_count=len(self.basis),
            device=device,
            **options,
        )

    def operands(self, device="cpu"):
        spikes, weights = (x.to(device, copy=True) for x in (self.spikes, self.weights))
        return spikes.requires_grad_(), weights.requires_grad_(), self.basis.to(device)

    def solve(self, device, fused, shadow=False, **options):
        connectivity = self.connectivity(device, **options)
        spikes, weights, basis = self.operands(device)
        given = Shadow(weights, connectivity) if shadow else weights
        currents = recurrent_currents(spikes, given, basis, connectivity, fused=fused)
        return currents, *torch.autograd.grad(currents, (spikes, weights), self.upstream.to(device))

    def answers(self):
        receptors = self.basis.shape[1]
        weights = self.weights.to(self.spikes.dtype).double()
        activity = self.spikes.double().clamp(min=0)[:, self.columns]
        basis = self.basis.double()[self.types]
        upstream = self.upstream.double().view(len(self.spikes), self.neurons, receptors)
        h = (upstream[:, self.targets] * basis).sum(2)
        charges = (activity * weights)[:, :, None] * basis
        currents = torch.zeros_like(upstream).index_add_(1, self.targets, charges)
        spike_gradient = torch.zeros_like(self.spikes.double())
        spike_gradient.index_add_(1, self.columns, weights * h)
        return currents.view(-1, receptors), spike_gradient, (activity * h).sum(0)


def random_problem(
    neurons=123,
    columns=369,
    edges=4097,
    batch=3,
    receptors=4,
    types=7,
    rate=0.1,
    dtype=torch.float32,
    seed=0,
):
    random = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*shape, generator=random)

    def indices(limit):  # cubing makes hubs, and leaves some rows empty
        return (torch.rand(edges, generator=random) ** 3 * limit).long()

    return Problem(
        targets=indices(neurons),
        columns=indices(columns),
        types=indices(types),
        neurons=neurons,
        spikes=(torch.rand(batch, columns, generator=random) < rate).to(dtype),
        weights=0.1 * normal(edges),
        basis=normal(types, receptors).to(dtype),
        upstream=normal(batch * neurons, receptors).to(dtype),
    )


def assert_agree(results, answers, atol=5e-5):
    for result, answer in zip(results, answers, strict=True):
        torch.testing.assert_close(
            result.cpu().double(), answer, rtol=RTOL[result.dtype], atol=atol, equal_nan=True
        )
