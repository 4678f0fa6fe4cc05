"""The launches for a stretch of steps, in either direction. None waits for the device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.currents.backend import stored
from spikefuse.glif.history import History
from spikefuse.glif.kernels import Kernels, blocks
from spikefuse.glif.tape import Tape
from spikefuse.glif.wiring import Wiring


class Live(NamedTuple):
    """The last members of `Advance` in cell.h. A replay has none of them."""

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
        advance = kernels.bind("glif_advance", (blocks(self.wiring.neurons), self.batch, 1))
        words = [_at(x) for x in (*state, live.counts, live.penalty)]
        shadows = {
            number: kernels.backends[number].csr_weights(masters)
            for number, masters in enumerate(tape.weights)
            if len(masters)
        }
        deliveries = [
            self._walker("glif_deliver", number, (shadow, kernels.table, state[1]), tape)
            for number, shadow in shadows.items()
        ]
        for place, step in enumerate(stretch):
            taped = self._tape_words(tape, step, voltages[place] if voltages else None)
            advance(*taped, *words, _at(live.spikes, step), _at(live.forced, step))
            for deliver in deliveries:
                deliver(step)

    def step_back(
        self,
        stretch: range,
        gradients: Gradients,
        tape: Tape,
        voltages: Sequence[Tensor],
        upstream: Upstream,
    ) -> None:
        kernels, neurons, slots = self.kernels, self.wiring.neurons, self.wiring.slots
        (state, pending, by_slot, of_counts), (sums, penalty, final) = gradients, upstream[2:5]
        groups, _, width = pending.shape
        arrivals = torch.empty_like(state[1], dtype=kernels.storage)
        step_back = kernels.bind("glif_step_back", (blocks(neurons * width), groups, 1))
        words = [*map(_at, (*state, arrivals, pending)), slots, width, _at(sums), _at(penalty)]
        add_spike_gradient = None
        if len(tape.weights[0]):
            operands = (tape.weights[0], kernels.basis, arrivals, pending)
            add_spike_gradient = kernels.backends[0].spike_gradient_adder(*operands)
        count_adders = [
            self._count_gradient_adder(number, tape.weights[number], arrivals, gradient)
            for number, gradient in of_counts.items()
            if len(tape.weights[number])
        ]
        lessons = [
            self._walker("glif_learn", number, (kernels.basis, arrivals, gradient), tape)
            for number, gradient in by_slot.items()
            if len(gradient)
        ]
        for step, voltage in zip(reversed(stretch), reversed(voltages), strict=True):
            # One step at a time: the gradient of a sum is a broadcast view, and must stay small.
            now = [x if x is None else stored(x[step].to(kernels.storage)) for x in upstream[:2]]
            slot = self.steps - 1 - step
            late = _at(final) + 4 * slot * neurons if final is not None and slot < slots else 0
            step_back(*self._tape_words(tape, step, voltage), *words, late, *map(_at, now))
            if kernels.storage != self.dtype:
                arrivals.copy_(arrivals.to(self.dtype))
            if add_spike_gradient:
                add_spike_gradient()
            for of_step in (*count_adders, *lessons):
                of_step(step)

    def _count_gradient_adder(
        self, number: int, masters: Tensor, arrivals: Tensor, gradient: Tensor
    ) -> Callable[[int], None]:
        """An input's counts get the same dense gradient as the recurrent spikes."""
        sums, backend = torch.empty_like(gradient[0]), self.kernels.backends[number]
        add = backend.spike_gradient_adder(masters, self.kernels.basis, arrivals, sums)

        def write(step: int) -> None:
            sums.zero_()
            add()
            gradient[step] = sums

        return write

    def unsorted(self, number: int, by_slot: Tensor) -> Tensor:
        gradient = torch.empty_like(by_slot)
        operands = (self.wiring.pathways[number].csr.edge_ids, by_slot, gradient)
        unsort = self.kernels.bind("glif_unsort", (blocks(len(by_slot)), 1, 1), number)
        unsort(*map(_at, operands), len(by_slot))
        return gradient

    def _tape_words(self, tape: Tape, step: int, voltage: Tensor | None) -> tuple[int, ...]:
        """`Tape` of cell.h."""
        tables = (self.kernels.settings.data_ptr(), self.kernels.cells.data_ptr())
        bits = (self._row_bits, _at(tape.fired), _at(tape.blocked), self.history.window(step + 1))
        return *tables, self.batch, self.wiring.neurons, *bits, _at(voltage)

    def _walker(
        self, name: str, number: int, operands: tuple[Tensor, ...], tape: Tape
    ) -> Callable[[int], None]:
        """Launches `Deliver` or `Learn` of pathway.h for a step. The caller keeps the operands."""
        launch = self.kernels.bind_walk(name, self.batch, number)
        pathway = self.wiring.pathways[number]
        words = [x.data_ptr() for x in (*operands, pathway.csr.offsets, pathway.csr.words)]
        words += [pathway.csr.type_bits, self.batch, self.wiring.neurons, pathway.column_count]
        if not number:
            words += [0, 0, _at(tape.fired), self._row_bits]
            return lambda step: launch(*words, self.history.window(step))
        counts = tape.counts[number - 1]
        if counts.is_floating_point():
            return lambda step: launch(*words, _at(counts, step), 0, 0, 0, 0)
        return lambda step: launch(*words, 0, _at(counts, step), 0, 0, 0)


def _at(tensor: Tensor | None, row: int = 0) -> int:
    """The address of a row, or null."""
    if tensor is None:
        return 0
    return tensor.data_ptr() + (row and row * tensor.stride(0) * tensor.element_size())
