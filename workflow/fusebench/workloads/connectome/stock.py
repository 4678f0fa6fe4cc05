"""The model in stock torch. State is flat: a cell is trial * neurons + neuron."""

from collections.abc import Callable

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import graphed
from fusebench.workloads.connectome.model import model_of
from fusebench.workloads.connectome.parameters import Parameters


def prepare_eager(inputs: Arrays, parameters: Parameters) -> Callable[[Tensor], Arrays]:
    return _Eager(inputs, parameters).run


def prepare_graph(inputs: Arrays, parameters: Parameters) -> Callable[[Tensor], Arrays]:
    return Windowed(inputs, parameters).run


class _Brains:
    def __init__(self, inputs: Arrays, parameters: Parameters) -> None:
        self.model, self.fields = model_of(inputs), parameters.fields
        self.trials, self.neurons = parameters.trials, inputs["neuron_count"]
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
        self.cells = self.trials * self.neurons
        self.pause = torch.full((self.cells,), self.model.refractory_steps, device=self.device)
        self.pause[self.driven] = 1

    def sent(self, cells: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """For each edge of these spikes: step * cells + the cell that it reaches, and its count."""
        sources = cells % self.neurons
        degrees = self.degrees[sources]
        spike = torch.repeat_interleave(degrees)
        edges = (self.starts[sources] - degrees.cumsum(0) + degrees)[spike]
        edges += torch.arange(len(spike), device=self.device)
        slots = (steps * self.cells + cells - sources)[spike] + self.targets[edges]
        return slots, self.counts[edges]

    def outputs(self, cells: Tensor, steps: Tensor, v: Tensor, g: Tensor) -> Arrays:
        events = torch.stack([cells // self.neurons, steps, cells % self.neurons], dim=1).int()
        shape = (self.trials, self.neurons)
        ordered = events[torch.argsort(events[:, 0], stable=True)]
        found = {"spikes": ordered, "v": v.view(shape), "g": g.view(shape)}
        return {name: found[name] for name in self.fields}


class _Eager(_Brains):
    """Few neurons rest or are reached, so those are listed."""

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
        return self.outputs(*self._joined(fired[delay:]), v, g)

    def _arrivals(self, fired: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """For each step of the next window, the cells that are reached and what they get."""
        slots, counts = self.sent(*self._joined(fired))
        reached, places = torch.unique(slots, return_inverse=True)
        sums = counts.new_zeros(len(reached)).index_add_(0, places, counts)
        lengths = torch.bincount(reached // self.cells, minlength=len(fired)).tolist()
        volts = sums.mul_(self.k["synapse"])
        return list(zip((reached % self.cells).split(lengths), volts.split(lengths), strict=True))

    def _joined(self, fired: list[Tensor]) -> tuple[Tensor, Tensor]:
        lengths = torch.tensor([len(cells) for cells in fired], device=self.device)
        return torch.cat(fired), torch.repeat_interleave(lengths)


class Windowed(_Brains):
    """A delay window has fixed shapes and buffers, so that it can be one CUDA graph."""

    def __init__(self, inputs: Arrays, parameters: Parameters) -> None:
        super().__init__(inputs, parameters)
        self.delay = self.model.delay_steps
        self.v, self.g, self.scratch = self.counts.new_zeros(3, self.cells)
        self.arrivals = self.counts.new_zeros(self.delay, self.cells)
        self.kicks = self.counts.new_zeros(self.delay, len(self.driven))
        self.fired = torch.zeros_like(self.arrivals, dtype=torch.bool)
        self.wake = torch.zeros_like(self.pause, dtype=torch.int8)  # from the window's start
        self.wakes = (self.pause + torch.arange(self.delay, device=self.device)[:, None]).char()
        self.whole_window = graphed(lambda: self._advance(self.delay), self.device.type)

    @torch.inference_mode()
    def run(self, kicks: Tensor) -> Arrays:
        self._rest()
        found = []
        for number, kicked in enumerate(kicks.flatten(1).split(self.delay)):
            self.kicks[: len(kicked)] = kicked
            if len(kicked) == self.delay:
                self.whole_window()
            else:
                self._advance(len(kicked))
            steps, cells = self.fired[: len(kicked)].nonzero(as_tuple=True)
            self.arrivals.view(-1).index_add_(0, *self.sent(cells, steps))
            found.append((cells, steps + number * self.delay))
        cells, steps = map(torch.cat, zip(*found, strict=True))
        return self.outputs(cells, steps, self.v.clone(), self.g.clone())

    def _rest(self) -> None:
        self.v.fill_(self.k["rest"])
        for buffer in (self.g, self.wake, self.arrivals):
            buffer.zero_()

    def _advance(self, steps: int) -> None:
        k, v, g, wake = self.k, self.v, self.g, self.wake
        self.arrivals.mul_(k["synapse"])
        self.kicks.mul_(k["kick"])
        for step in range(steps):
            v.mul_(k["cv"]).add_(torch.mul(g, k["cg"], out=self.scratch)).add_(k["c0"])
            g.mul_(k["gd"]).add_(self.arrivals[step])
            fired = torch.gt(v, k["threshold"], out=self.fired[step])
            torch.where(fired, self.wakes[step], wake, out=wake)
            v.index_add_(0, self.driven, self.kicks[step])
            resting = wake > step
            v.masked_fill_(resting, k["reset"])
            g.masked_fill_(resting, 0)
        wake.sub_(steps).clamp_(min=0)
        self.arrivals.zero_()
