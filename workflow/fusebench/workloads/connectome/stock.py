"""The model in stock torch."""

from collections.abc import Callable

import torch
from torch import Tensor

from fusebench.workload import Arrays
from fusebench.workloads.connectome.parameters import Parameters
from spikefuse.connectome import Model


def prepare_eager(inputs: Arrays, parameters: Parameters) -> Callable[[Tensor], Arrays]:
    return _Eager(inputs, parameters).run


class _Eager:
    """State is flat, as trial * neurons + neuron. Few neurons rest, so those are listed."""

    def __init__(self, inputs: Arrays, parameters: Parameters) -> None:
        self.model, self.trials, self.neurons = Model(), parameters.trials, inputs["neuron_count"]
        self.k = {
            name: float(value)
            for name, value in self.model.coefficients(parameters.precision)._asdict().items()
        }
        sources = inputs["sources"]
        self.dtype, self.device = getattr(torch, parameters.precision), sources.device
        order = torch.argsort(sources, stable=True)
        self.targets, self.counts = inputs["targets"][order], inputs["counts"][order].to(self.dtype)
        self.degrees = torch.bincount(sources, minlength=self.neurons)
        self.starts = self.degrees.cumsum(0) - self.degrees
        offsets = self.neurons * torch.arange(self.trials, device=self.device)
        self.driven = (offsets[:, None] + inputs["driven"]).flatten()
        size = (self.trials * self.neurons,)
        self.pause = torch.full(size, self.model.refractory_steps, device=self.device)
        self.pause[self.driven] = 1

    @torch.inference_mode()
    def run(self, kicks: Tensor) -> Arrays:
        k, delay = self.k, self.model.delay_steps
        v = torch.full_like(self.pause, k["rest"], dtype=self.dtype)
        g, scratch, wake = torch.zeros_like(v), torch.empty_like(v), torch.zeros_like(self.pause)
        resting, fired = self.driven[:0], [self.driven[:0]] * delay
        for step, kicked in enumerate(kicks.flatten(1)):
            if step % delay == 0:
                arrivals = self._arrivals(fired[-delay:])
            v.mul_(k["cv"]).add_(torch.mul(g, k["cg"], out=scratch)).add_(k["c0"])
            g.mul_(k["gd"]).index_add_(0, *arrivals[step % delay])
            resting = resting[wake[resting] > step]
            fired.append(now := (v > k["threshold"]).nonzero().flatten())
            wake[now] = step + self.pause[now]
            resting = torch.cat([resting, now])
            v[self.driven[kicked]] += k["kick"]
            # This undoes all that reached a resting neuron, whose v cannot have neared threshold.
            v.index_fill_(0, resting, k["reset"])
            g.index_fill_(0, resting, 0)
        cells, steps = self._joined(fired[delay:])
        events = torch.stack([cells // self.neurons, steps, cells % self.neurons], dim=1).int()
        shape = (self.trials, self.neurons)
        ordered = events[torch.argsort(events[:, 0], stable=True)]
        return {"spikes": ordered, "v": v.view(shape), "g": g.view(shape)}

    def _arrivals(self, fired: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """For each step of the next window, the cells that are reached and what they get."""
        cells, steps = self._joined(fired)
        sources, size = cells % self.neurons, len(self.pause)
        degrees = self.degrees[sources]
        spike = torch.repeat_interleave(degrees)
        edges = (self.starts[sources] - degrees.cumsum(0) + degrees)[spike]
        edges += torch.arange(len(spike), device=self.device)
        slots = (steps * size + cells - sources)[spike] + self.targets[edges]
        reached, places = torch.unique(slots, return_inverse=True)
        sums = self.counts.new_zeros(len(reached)).index_add_(0, places, self.counts[edges])
        lengths = torch.bincount(reached // size, minlength=len(fired)).tolist()
        volts = sums.mul_(self.k["synapse"])
        return list(zip((reached % size).split(lengths), volts.split(lengths), strict=True))

    def _joined(self, fired: list[Tensor]) -> tuple[Tensor, Tensor]:
        lengths = torch.tensor([len(cells) for cells in fired], device=self.device)
        return torch.cat(fired), torch.repeat_interleave(lengths)
