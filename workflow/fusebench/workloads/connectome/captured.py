"""The quickest stock torch: compiled windows of fixed shapes, so that a run is one CUDA graph."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import compiled, graphed
from fusebench.workloads.connectome.parameters import Parameters
from fusebench.workloads.connectome.stock import Windowed

_MOST_WINDOWS = 1024  # of one graph
_SPARE = 1.25  # times the longest list of an earlier run
_ALIGNMENT = 16  # of a window's kicks, which torch.compile would otherwise copy


def prepare_compiled(inputs: Arrays, parameters: Parameters) -> Callable[[Tensor], Arrays]:
    return Captured(inputs, parameters).run


class _Log(NamedTuple):
    """Each by window."""

    cells: Tensor  # that fired, and then -1
    bits: Tensor  # for each of those, the steps on which it did
    edges: Tensor  # that their spikes took


class Captured(Windowed):
    """A run that overflows the lists is made again as in `Windowed`, which shows their length."""

    def __init__(self, inputs: Arrays, parameters: Parameters) -> None:
        super().__init__(inputs, parameters)
        windows, self.last_steps = divmod(parameters.steps, self.delay)
        self.lengths = [len(x) for x in torch.arange(windows).split(_MOST_WINDOWS)]
        width = -(-len(self.driven) // _ALIGNMENT) * _ALIGNMENT
        self.given = self.fired.new_zeros(self.lengths[0], self.delay, width)
        self.kick_places = torch.full_like(self.pause, -1, dtype=torch.int32)
        self.kick_places[self.driven] = torch.arange(len(self.driven), device=self.device).int()
        self.sums = self.arrivals.view(-1)
        self.most_cells = self.most_edges = 0
        self.graphs: dict[int, Callable[[], _Log]] = {}
        self.step = compiled(self._step, emulate_precision_casts=True)  # an FMA would move spikes
        self.deliver = torch.compile(self._deliver, fullgraph=True, dynamic=False)

    def run(self, kicks: Tensor) -> Arrays:
        if self.graphs and (found := self._replayed(kicks.flatten(1))):
            return found
        found = super().run(kicks)
        self._capture(found["spikes"].long())
        return found

    def _replayed(self, kicks: Tensor) -> Arrays | None:
        self._rest()
        *parts, last = kicks.split([*(x * self.delay for x in self.lengths), self.last_steps])
        logs = []
        for length, part in zip(self.lengths, parts, strict=True):
            self.given[:length, :, : len(self.driven)] = part.unflatten(0, (length, self.delay))
            logs.append([x.clone() for x in self.graphs[length]()])
        log = _Log(*map(torch.cat, zip(*logs, strict=True)))
        self.kicks[: len(last)] = last
        self._advance(len(last))
        if (log.cells[:, -1] >= 0).any() | (log.edges > self.most_edges).any():
            return None

        windows, places = log.bits.nonzero(as_tuple=True)
        turns = torch.arange(self.delay, device=self.device, dtype=torch.int32)
        fired, steps = (log.bits[windows, places, None] >> turns & 1).nonzero(as_tuple=True)
        cells, steps = log.cells[windows, places][fired], steps + windows[fired] * self.delay
        late_steps, late_cells = self.fired[: len(last)].nonzero(as_tuple=True)
        steps = torch.cat([steps, late_steps + len(kicks) - len(last)])
        order = torch.argsort(steps, stable=True)
        cells = torch.cat([cells, late_cells])
        return self.outputs(cells[order], steps[order], self.v.clone(), self.g.clone())

    def _capture(self, spikes: Tensor) -> None:
        windows, degrees = spikes[:, 1] // self.delay, self.degrees[spikes[:, 2]]
        cells, edges = (torch.bincount(windows, x, minlength=1).max() for x in (None, degrees))
        self.most_cells = max(self.most_cells, int(_SPARE * cells) + 2)
        self.most_edges = max(self.most_edges, int(_SPARE * edges) + 2)
        self.slots = self.pause.new_zeros(self.most_edges)
        self.graphs = {
            length: graphed(functools.partial(self._windows, length), self.device.type)
            for length in {*self.lengths}
        }

    def _windows(self, count: int) -> _Log:
        logs = []
        for kicks in self.given[:count]:
            bits = self.step(kicks)
            cells = bits.nonzero_static(size=self.most_cells)[:, 0]
            logs.append((cells, *self.deliver(cells, bits)))
        return _Log(*map(torch.stack, zip(*logs, strict=True)))

    def _step(self, kicks: Tensor) -> Tensor:
        """A window as one elementwise function. Returns a bit for each cell's spikes."""
        k, v, g, wake = self.k, self.v, self.g, self.wake.int()
        is_driven, places = self.kick_places >= 0, self.kick_places.clamp(min=0)
        pause = torch.where(is_driven, 1, self.model.refractory_steps).int()
        bits = torch.zeros_like(wake)
        for step in range(self.delay):
            v = v * k["cv"] + g * k["cg"] + k["c0"]
            g = g * k["gd"] + self.arrivals[step] * k["synapse"]
            fires = v > k["threshold"]
            bits |= fires.int() << step
            wake = torch.where(fires, pause + step, wake)
            v = torch.where(is_driven & kicks[step][places], v + k["kick"], v)
            v, g = v.masked_fill(wake > step, k["reset"]), g.masked_fill(wake > step, 0)
        self.v.copy_(v)
        self.g.copy_(g)
        self.wake.copy_((wake - self.delay).clamp(min=0))
        return bits

    def _deliver(self, cells: Tensor, all_bits: Tensor) -> tuple[Tensor, Tensor]:
        """With a thread for each edge of each spike. Only the last window's sums are cleared."""
        bits, sources = torch.where(cells >= 0, all_bits[cells], 0), cells % self.neurons
        degrees = self.degrees[sources]
        lengths = degrees * sum(bits >> step & 1 for step in range(self.delay))
        ends, places = lengths.cumsum(0), torch.arange(len(self.slots), device=self.device)
        owner = torch.bucketize(places, ends, right=True).clamp(max=len(cells) - 1)
        is_used = places < ends[-1]
        place, degree = (places - (ends - lengths)[owner]).int(), degrees[owner].clamp(min=1).int()
        edge = torch.where(is_used, self.starts[sources[owner]] + place % degree, 0)
        own_bits, earlier = bits[owner], place // degree
        step = torch.zeros_like(owner)  # of the cell's spike that has so many earlier ones
        for turn in range(self.delay):
            earlier = earlier - (own_bits >> turn & 1)
            step += earlier >= 0
        slots = step * self.cells + (cells - sources)[owner] + self.targets[edge]
        slots = torch.where(is_used, slots, places % len(self.sums))  # zeros, which must not queue
        self.sums.index_put_((self.slots,), self.sums.new_zeros(()))
        self.sums.index_put_((slots,), torch.where(is_used, self.counts[edge], 0), accumulate=True)
        self.slots.copy_(slots)
        return bits, ends[-1]
