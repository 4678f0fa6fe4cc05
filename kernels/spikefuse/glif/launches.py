"""The two passes over a sequence, as launches that never wait for the device."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.currents.backend import stored
from spikefuse.glif.history import History
from spikefuse.glif.kernels import Kernels, blocks
from spikefuse.glif.state import Sequence, State, Totals
from spikefuse.glif.wiring import Wiring


class Tape(NamedTuple):
    """All that the backward pass needs of the forward pass, beside the weights and the inputs."""

    fired: Tensor
    blocked: Tensor | None
    voltages: Tensor | None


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


class Passes:
    """The weights are rounded and reordered anew for each pass, so no copy can be stale."""

    def __init__(self, wiring: Wiring, dtype: torch.dtype, steps: int, batch: int) -> None:
        self._wiring, self._dtype, self._steps, self._batch = wiring, dtype, steps, batch
        self._kernels = Kernels.of(wiring, dtype)
        self._history = History(steps, wiring.neurons, wiring.slots)
        self._row_bits = self._history.row_bits
        self._cells = (batch, wiring.neurons)

    def as_read(self, counts: Tensor) -> Tensor:
        """An input population's counts, as the kernels read them."""
        return stored(counts.to(self._dtype).to(self._kernels.storage))

    def forward(
        self, weights: list[Tensor], sequence: Sequence, start: State, taping: bool
    ) -> tuple[Totals, Tape]:
        kernels, device = self._kernels, self._wiring.device
        spikes, voltages = (
            torch.empty((self._steps, *self._cells), dtype=kernels.storage, device=device)
            if wanted
            else None
            for wanted in (sequence.record_spikes, sequence.record_voltages or taping)
        )
        blocked = self._history.blank(self._batch, device) if taping else None
        tape = Tape(self._history.starting_from(start.spikes), blocked, voltages)
        state = [stored(x).clone() for x in start[1:]]
        voltage, rise = state[:2]
        counts, penalty = torch.zeros_like(voltage), torch.zeros_like(voltage)
        forced = None if sequence.forced is None else stored(sequence.forced)

        advance = kernels.bind("glif_advance", (blocks(self._wiring.neurons), self._batch, 1))
        words = [x.data_ptr() for x in (*state, counts, penalty)]
        shadows = {
            number: kernels.backends[number].csr_weights(stored(masters))
            for number, masters in enumerate(weights)
            if len(masters)
        }
        deliveries = [
            self._walker(
                "glif_deliver", number, (shadow, kernels.table, rise), tape, sequence.counts
            )
            for number, shadow in shadows.items()
        ]
        for step in range(self._steps):
            advance(*self._tape_words(tape, step), *words, _at(spikes, step), _at(forced, step))
            for deliver in deliveries:
                deliver(step)

        end = State(self._history.final_spikes(tape.fired).float(), *state)
        recorded = (spikes, voltages if sequence.record_voltages else None)
        spikes, voltages = (x if x is None else x.to(self._dtype) for x in recorded)
        return Totals(spikes, voltages, counts, penalty, end), tape

    def backward(
        self,
        recurrent_weights: Tensor,
        counts: tuple[Tensor | None, ...],
        tape: Tape,
        upstream: Upstream,
        learning: tuple[bool, ...],
    ) -> list[Tensor | None]:
        """The gradients of the first four fields of the initial state, then of each pathway."""
        kernels, wiring = self._kernels, self._wiring
        by_receptor = (*self._cells, wiring.receptors)
        state = [
            kernels.table.new_zeros(shape) if given is None else stored(given).clone()
            for given, shape in zip(
                upstream[5:], (self._cells, by_receptor, by_receptor), strict=True
            )
        ]
        by_slot = {
            number: kernels.table.new_zeros(pathway.edge_count)
            for number, pathway in enumerate(wiring.pathways)
            if learning[number]
        }
        of_spikes = self._run_back(recurrent_weights, counts, tape, upstream, state, by_slot)
        of_weights = (
            self._unsorted(number, by_slot.pop(number)) if wanted else None
            for number, wanted in enumerate(learning)
        )
        return [of_spikes, *state, *of_weights]

    def _run_back(
        self,
        weights: Tensor,
        counts: tuple[Tensor | None, ...],
        tape: Tape,
        upstream: Upstream,
        state: list[Tensor],
        by_slot: dict[int, Tensor],
    ) -> Tensor:
        """Updates `state` and `by_slot`, and returns the gradient of the initial spikes."""
        kernels, backend = self._kernels, self._kernels.backends[0]
        neurons, slots, width = self._wiring.neurons, self._wiring.slots, backend.width(self._batch)
        groups = -(-self._batch // width)
        pending = kernels.table.new_zeros((groups, slots * neurons, width))
        arrivals = torch.empty_like(state[1], dtype=kernels.storage)
        sums, penalty, final = (x if x is None else stored(x) for x in upstream[2:5])

        step_back = kernels.bind("glif_step_back", (blocks(neurons * width), groups, 1))
        words = [x.data_ptr() for x in (*state, arrivals, pending)]
        words += [slots, width, _at(sums), _at(penalty)]
        add_spike_gradient = None
        if len(weights):
            operands = (weights, kernels.basis, arrivals, pending)
            add_spike_gradient = backend.spike_gradient_adder(*operands)
        lessons = [
            self._walker("glif_learn", number, (kernels.basis, arrivals, gradient), tape, counts)
            for number, gradient in by_slot.items()
            if len(gradient)
        ]
        for slot, step in enumerate(reversed(range(self._steps))):
            # One step at a time: the gradient of a sum is a broadcast view, and must stay small.
            now = [x if x is None else stored(x[step].to(kernels.storage)) for x in upstream[:2]]
            late = _at(final) + 4 * slot * neurons if final is not None and slot < slots else 0
            step_back(*self._tape_words(tape, step), *words, late, *map(_at, now))
            if kernels.storage != self._dtype:
                arrivals.copy_(arrivals.to(self._dtype))
            if add_spike_gradient:
                add_spike_gradient()
            for learn in lessons:
                learn(step)

        share = self._wiring.constants.options.recurrent_dampening_factor
        of_spikes = pending.transpose(1, 2).flatten(0, 1)[: self._batch] * share
        if final is not None and self._steps < slots:
            of_spikes[:, : -self._steps * neurons] += final[:, self._steps * neurons :]
        return of_spikes

    def _tape_words(self, tape: Tape, step: int) -> tuple[int, ...]:
        """`Tape` of cell.h."""
        tables = (self._kernels.settings.data_ptr(), self._kernels.cells.data_ptr())
        bits = (self._row_bits, _at(tape.fired), _at(tape.blocked), self._history.window(step + 1))
        return *tables, *self._cells, *bits, _at(tape.voltages, step)

    def _walker(
        self,
        name: str,
        number: int,
        operands: tuple[Tensor, ...],
        tape: Tape,
        counts: tuple[Tensor | None, ...],
    ) -> Callable[[int], None]:
        """Launches `Deliver` or `Learn` of pathway.h for a step. The caller keeps the operands."""
        launch = self._kernels.bind_walk(name, self._batch, number)
        pathway = self._wiring.pathways[number]
        words = [x.data_ptr() for x in (*operands, pathway.csr.offsets, pathway.csr.words)]
        words += [pathway.csr.type_bits, *self._cells, pathway.column_count]
        if number:
            return lambda step: launch(*words, _at(counts[number - 1], step), 0, 0, 0)
        words += [0, _at(tape.fired), self._row_bits]
        return lambda step: launch(*words, self._history.window(step))

    def _unsorted(self, number: int, by_slot: Tensor) -> Tensor:
        gradient = torch.empty_like(by_slot)
        operands = (self._wiring.pathways[number].csr.edge_ids, by_slot, gradient)
        unsort = self._kernels.bind("glif_unsort", (blocks(len(by_slot)), 1, 1), number)
        unsort(*map(_at, operands), len(by_slot))
        return gradient


def _at(tensor: Tensor | None, row: int = 0) -> int:
    """The address of a row, or null."""
    if tensor is None:
        return 0
    return tensor.data_ptr() + row * tensor.stride(0) * tensor.element_size()
