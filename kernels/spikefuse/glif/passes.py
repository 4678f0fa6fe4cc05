"""The two passes over a sequence, stretch by stretch."""

import torch
from torch import Tensor

from spikefuse.currents.backend import stored
from spikefuse.glif.launches import Gradients, Launches, Live, Upstream
from spikefuse.glif.state import Sequence, State, Totals
from spikefuse.glif.tape import Tape, lean_stretches


def stretches_of(launches: Launches, sequence: Sequence, start: State, lean: bool) -> list[range]:
    """The forward pass keeps the voltages of the last, and the backward pass replays the rest."""
    if not lean or sequence.record_voltages:
        return [range(sequence.steps)]
    voltage_bytes = start.voltage.numel() * launches.kernels.storage.itemsize
    return lean_stretches(sequence.steps, sum(x.nbytes for x in start[1:]) // voltage_bytes)


def forward(
    launches: Launches,
    weights: list[Tensor],
    sequence: Sequence,
    start: State,
    stretches: list[range],
    taping: bool,
) -> tuple[Totals, Tape]:
    history, (*earlier, last) = launches.history, stretches
    tape = Tape(
        fired=history.starting_from(start.spikes),
        blocked=history.blank(launches.batch, start.voltage.device) if taping else None,
        weights=list(map(stored, weights)),
        counts=list(map(launches.as_read, sequence.counts)),
        voltages=[launches.new_values(len(last))] if sequence.record_voltages or taping else [],
        starts=[],
    )
    state = _copy(list(start[1:]))
    counts, penalty = torch.zeros_like(state[0]), torch.zeros_like(state[0])
    spikes = launches.new_values(sequence.steps) if sequence.record_spikes else None
    live = Live(
        counts, penalty, spikes, None if sequence.forced is None else stored(sequence.forced)
    )

    for stretch in earlier:
        tape.starts.append(_copy(state) if stretch.start else list(start[1:]))
        launches.advance(stretch, state, tape, (), live)
    launches.advance(last, state, tape, tape.voltages[0].unbind() if tape.voltages else (), live)

    end = State(history.final_spikes(tape.fired).float(), *state)
    recorded = (spikes, tape.voltages[0] if sequence.record_voltages else None)
    spikes, voltages = (x if x is None else x.to(sequence.dtype) for x in recorded)
    return Totals(spikes, voltages, counts, penalty, end), tape


def backward(
    launches: Launches,
    tape: Tape,
    upstream: Upstream,
    stretches: list[range],
    learning: tuple[bool, ...],
    encoded: tuple[bool, ...],
) -> list[Tensor | None]:
    """The gradients of the first four fields of the initial state, of the weights of each pathway
    that is `learning`, and of the counts of each input that is `encoded`."""
    whole = (x if x is None else stored(x) for x in upstream[2:])
    upstream = Upstream(upstream.spikes, upstream.voltages, *whole)
    gradients = _first_gradients(launches, upstream, learning, encoded)
    for stretch in reversed(stretches):
        launches.step_back(stretch, gradients, tape, _voltages(launches, tape, stretch), upstream)

    wiring, steps, final = launches.wiring, launches.steps, upstream.final_spikes
    share = wiring.constants.options.recurrent_dampening_factor
    pending = gradients.pending[:, : wiring.slots].flatten(1, 2)
    of_spikes = pending.transpose(1, 2).flatten(0, 1)[: launches.batch] * share
    if final is not None and steps < wiring.slots:
        of_spikes[:, : -steps * wiring.neurons] += final[:, steps * wiring.neurons :]
    of_weights = (
        launches.unsorted(number, gradients.by_slot.pop(number)) if wanted else None
        for number, wanted in enumerate(learning)
    )
    of_counts = (
        gradients.of_counts.pop(number).mT.flatten(1, 2)[:, : launches.batch] if wanted else None
        for number, wanted in enumerate(encoded, 1)
    )
    return [of_spikes, *gradients.state, *of_weights, *of_counts]


def _first_gradients(
    launches: Launches, upstream: Upstream, learning: tuple[bool, ...], encoded: tuple[bool, ...]
) -> Gradients:
    wiring, batch, zeros = launches.wiring, launches.batch, launches.kernels.table.new_zeros
    shapes = State.shapes(batch, wiring.neurons, wiring.slots, wiring.receptors)
    rows, width = wiring.slots + launches.kernels.lead, launches.width

    def of_counts(number: int) -> Tensor:
        own = launches.kernels.backends[number].width(batch)
        return zeros((launches.steps, -(-batch // own), wiring.pathways[number].column_count, own))

    return Gradients(
        state=[
            zeros(shape) if given is None else given.clone()
            for given, shape in zip(upstream[5:], shapes[1:4], strict=True)
        ],
        pending=zeros((-(-batch // width), rows, wiring.neurons, width)),
        by_slot={
            number: zeros(pathway.edge_count)
            for number, pathway in enumerate(wiring.pathways)
            if learning[number]
        },
        of_counts={number: of_counts(number) for number, wanted in enumerate(encoded, 1) if wanted},
    )


def _voltages(launches: Launches, tape: Tape, stretch: range) -> list[Tensor]:
    """Takes the stretch off the tape. A replay follows the taped spikes, and draws no others."""
    lengths = list(map(len, launches.passes(stretch)))
    if tape.voltages:
        return list(tape.voltages.pop().split(lengths))
    state = _copy(tape.starts.pop())
    # Small tensors can take the memory that the later, shorter stretches have left.
    voltages = list(map(launches.new_values, lengths))
    launches.advance(stretch, state, tape, [x for own in voltages for x in own.unbind()], Live())
    return voltages


def _copy(state: list[Tensor]) -> list[Tensor]:
    return [stored(x).clone() for x in state]
