"""The launches for a stretch of steps, in either direction. None waits for the device."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.currents.backend import stored
from spikefuse.glif.history import History
from spikefuse.glif.kernels import Kernels, Launch, blocks
from spikefuse.glif.tape import Tape
from spikefuse.glif.walks import Walk, walks
from spikefuse.glif.wiring import Wiring
from spikefuse.runtime import struct_packer

_HEADER = Path(__file__).with_name("pathway.h")
_Tape = struct_packer(_HEADER, "Tape")
_Advance = struct_packer(_HEADER, "Advance")
_StepBack = struct_packer(_HEADER, "StepBack")
_Deliver = struct_packer(_HEADER, "Deliver")
_Learn = struct_packer(_HEADER, "Learn")
_Unsort = struct_packer(_HEADER, "Unsort")


class Live(NamedTuple):
    """The outputs and forced spikes of the forward pass. A recomputation has none of them."""

    counts: Tensor | None = None
    penalty: Tensor | None = None
    spikes: Tensor | None = None
    forced: Tensor | None = None


class Upstream(NamedTuple):
    """The gradients of `Totals`. Those that the loss does not reach are None."""

    spikes: Tensor | None
    voltages: Tensor | None
    counts: Tensor | None
    penalty: Tensor | None
    final_spikes: Tensor | None
    voltage: Tensor | None
    rise: Tensor | None
    current: Tensor | None


class Gradients(NamedTuple):
    """What the steps back update in place."""

    state: list[Tensor]  # of voltage, rise and current
    pending: Tensor  # of the spikes, as `StepBack` in cell.h has it
    by_slot: dict[int, Tensor]  # of the weights of each pathway that trains, in CSR order
    of_counts: dict[int, Tensor]  # by pathway: [steps, batch / width, sources, width]


class Launches:
    """The weights are rounded and reordered anew for each stretch, so no copy can be stale."""

    def __init__(self, wiring: Wiring, dtype: torch.dtype, steps: int, batch: int) -> None:
        self.wiring, self.dtype, self.steps, self.batch = wiring, dtype, steps, batch
        self.kernels = Kernels.of(wiring, dtype)
        self.history = History(steps, wiring.neurons, wiring.slots)
        self._row_bits = self.history.row_bits
        self.width = self.kernels.backends[0].width(batch)  # of `pending` in cell.h
        self._cell_grid = (blocks(wiring.neurons * self.width), -(-batch // self.width), 1)

    def as_read(self, counts: Tensor) -> Tensor:
        """An input population's counts, as the kernels read them. Bytes need no copy."""
        if counts.dtype in (torch.uint8, torch.bool):
            return stored(counts)
        return stored(counts.to(self.dtype).to(self.kernels.storage))

    def new_values(self, *steps: int) -> Tensor:
        """One for each cell, in the kernels' own type."""
        shape = (*steps, self.batch, self.wiring.neurons)
        return torch.empty(shape, dtype=self.kernels.storage, device=self.wiring.device)

    def advance(
        self,
        stretch: range,
        state: list[Tensor],
        tape: Tape,
        voltages: Sequence[Tensor],
        live: Live,
    ) -> None:
        """Updates `state`, and fills `voltages` unless there are none."""
        kernels = self.kernels
        advance = kernels.bind("glif_advance")
        tape_at = self._tape_packer(tape)
        voltage, rise, current, adaptation, refractory = map(_at, state)
        counts, penalty = _at(live.counts), _at(live.penalty)
        weights = {
            number: kernels.backends[number].csr_weights(masters)
            for number, masters in enumerate(tape.weights)
            if len(masters)
        }
        table, deliveries = _at(kernels.table), self._bound_walks("glif_deliver", tape, weights)
        for place, step in enumerate(stretch):
            job = _Advance(
                tape=tape_at(step, voltages[place] if voltages else None),
                width=self.width,
                voltage=voltage,
                rise=rise,
                current=current,
                adaptation=adaptation,
                refractory=refractory,
                counts=counts,
                penalty=penalty,
                spikes=_at(live.spikes, step),
                forced=_at(live.forced, step),
            )
            advance(self._cell_grid, job)
            for deliver, (_, size, pathways) in deliveries:
                job = _Deliver(table=table, rise=rise, step=step, pathways=pathways)
                deliver((size, 1, 1), job)

    def passes(self, stretch: range) -> list[range]:
        """The steps of each launch of the backward pass."""
        size = self.kernels.lead + 1
        return [stretch[first : first + size] for first in range(0, len(stretch), size)]

    def step_back(
        self,
        stretch: range,
        gradients: Gradients,
        tape: Tape,
        voltages: Sequence[Tensor],
        upstream: Upstream,
    ) -> None:
        """`voltages` has a tensor for each of the stretch's `passes`."""
        kernels, lead = self.kernels, self.kernels.lead
        rise = gradients.state[1]
        arrivals = rise.new_empty((lead + 1, *rise.shape), dtype=kernels.storage)
        step_back, tape_at = kernels.bind("glif_step_back"), self._tape_packer(tape)
        through_edges = self._edge_gradients(arrivals, gradients, tape)
        of_voltage, of_rise, of_current = map(_at, gradients.state)

        def run(steps: range, voltages: Tensor | None) -> None:
            # A few steps at a time: the gradient of a sum is a broadcast view, and must stay small.
            now = [
                x if x is None else stored(x[steps.start : steps.stop].to(kernels.storage))
                for x in upstream[:2]
            ]
            job = _StepBack(
                tape=tape_at(steps.stop - 1, voltages),
                steps=len(steps),
                voltage=of_voltage,
                rise=of_rise,
                current=of_current,
                arrivals=arrivals,
                pending=gradients.pending,
                slots=self.wiring.slots,
                width=self.width,
                counts=upstream.counts,
                penalty=upstream.penalty,
                final_spikes=upstream.final_spikes,
                steps_done=self.steps - steps.stop,
                spikes=now[0],
                voltages=now[1],
            )
            step_back(self._cell_grid, job)
            if kernels.storage != self.dtype:
                arrivals.copy_(arrivals.to(self.dtype))
            end = steps.stop - lead if steps else self.steps
            if arrived := range(max(0, steps.start - lead), end):
                # The first row of `pending` is now that of the step before these.
                through_edges(arrived, steps.start - arrived[-1])

        if lead and stretch.stop == self.steps:
            run(range(self.steps, self.steps), None)
        for steps, own in zip(reversed(self.passes(stretch)), reversed(voltages), strict=True):
            run(steps, own)

    def _edge_gradients(
        self, arrivals: Tensor, gradients: Gradients, tape: Tape
    ) -> Callable[[range, int], None]:
        """The result takes the steps in `arrivals`, and the latest one's first row of `pending`."""
        add_spike_gradient, basis = None, _at(self.kernels.basis)
        if len(tape.weights[0]):
            add_spike_gradient = self.kernels.spike_gradient_adder(
                self.wiring.pathways[0], tape.weights[0], arrivals, gradients.pending
            )
        learners = self._bound_walks("glif_learn", tape, gradients.by_slot)
        count_writers = [
            self._count_gradient_writer(number, tape.weights[number], arrivals, gradient)
            for number, gradient in gradients.of_counts.items()
            if len(tape.weights[number])
        ]

        def run(steps: range, row: int) -> None:
            if add_spike_gradient:
                add_spike_gradient(len(steps), row)
            for place, (learn, (_, size, pathways)) in enumerate(learners):
                job = _Learn(
                    basis=basis,
                    arrivals=arrivals,
                    latest_step=steps[-1],
                    overlaps=add_spike_gradient is not None and place == 0,
                    pathways=pathways,
                )
                learn((size * len(steps), 1, 1), job)
            for write in count_writers:
                write(steps)

        return run

    def _count_gradient_writer(
        self, number: int, masters: Tensor, arrivals: Tensor, gradient: Tensor
    ) -> Callable[[range], None]:
        """An input's counts get the dense gradient of `currents`, one step at a time."""
        upstream, sums = torch.empty_like(arrivals[0]), torch.empty_like(gradient[0])
        backend = self.kernels.backends[number]
        add = backend.spike_gradient_adder(masters, self.kernels.basis, upstream, sums)

        def write(steps: range) -> None:
            for place, step in enumerate(reversed(steps)):
                upstream.copy_(arrivals[place])
                sums.zero_()
                add()
                gradient[step] = sums

        return write

    def unsorted(self, number: int, by_slot: Tensor) -> Tensor:
        gradient = torch.empty_like(by_slot)
        edge_ids = self.wiring.pathways[number].csr.edge_ids
        job = _Unsort(edge_ids=edge_ids, by_slot=by_slot, gradient=gradient, edges=len(by_slot))
        self.kernels.bind("glif_unsort", number)((blocks(len(by_slot)), 1, 1), job)
        return gradient

    def _tape_packer(self, tape: Tape) -> Callable[[int, Tensor | None], bytes]:
        """Makes the `Tape` of cell.h from a step and its voltages."""
        settings, cells = _at(self.kernels.settings), _at(self.kernels.cells)
        fired, blocked, neurons = _at(tape.fired), _at(tape.blocked), self.wiring.neurons
        return lambda step, voltages: _Tape(
            settings=settings,
            cells=cells,
            batch=self.batch,
            neurons=neurons,
            row_bits=self._row_bits,
            fired=fired,
            blocked=blocked,
            first_bit=self.history.window(step + 1),
            voltages=voltages,
        )

    def _bound_walks(
        self, name: str, tape: Tape, by_slot: dict[int, Tensor]
    ) -> list[tuple[Launch, Walk]]:
        """The caller must keep `by_slot` alive."""
        found = walks(self.wiring, self.kernels, self.history, tape, by_slot)
        return [(self.kernels.bind(name, walk.number), walk) for walk in found]


def _at(tensor: Tensor | None, row: int = 0) -> int:
    """The address of a row, or null."""
    if tensor is None:
        return 0
    return tensor.data_ptr() + (row and row * tensor.stride(0) * tensor.element_size())
