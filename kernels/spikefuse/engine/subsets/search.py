"""Grow each set until no neuron outside it can have fired."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine.subsets.launches import WANTED_CELLS, Launcher, Round
from spikefuse.engine.subsets.sets import Conditions, Counts, Integers, Sets, keys_of
from spikefuse.stepping.events import LOW_HALF, Events, joined

_MOST_TRIALS = 32  # of a set, whose bound loosens with each
_SHORTEST, _LONGER = 300, 4  # steps of the first stage, and the factor to the next
_SETTLED = 0.25  # the growth up to which a set is taken to be nearly complete
# A search that has cost so many runs of the largest set, or so many rounds, loses to the whole.
_MOST_REPEATS, _MOST_ROUNDS = 4, 48
_WIRING = 0.2  # of a trial, for finding the synapses within its set
_IGNITED = 2000  # members, to which a set does not grow for the sake of a few trials


@dataclass
class Outcome:
    counts: list[Counts] = field(default_factory=list)
    events: dict[int, Events] = field(default_factory=dict)  # by condition * trials + trial
    left: list[int] = field(default_factory=list)  # likewise, the trials that it gave up
    guess: Any = ()  # the members of a last set, for a search of similar conditions

    def spikes(self) -> tuple[Events, Integers]:
        """In the order of the runs, and how many each has."""
        parts = [self.events[run] for run in range(len(self.events))]
        return joined(parts), np.array([len(x) for x in parts])


def search(
    launcher: Launcher,
    conditions: Conditions,
    trials: int,
    steps: int,
    most_members: int,
    guess: Any = (),
    records: bool = False,
) -> Outcome:
    """Short stages find most members at little cost. Only the last one, of all steps, is a proof.

    `guess` has neurons that will probably be members, which changes only the time.
    """
    most = min(most_members, launcher.most_members(steps))
    found, first = Outcome(), Sets.first(conditions, trials, _MOST_TRIALS, guess)
    fits = first.sizes <= most
    found.left += first.where(~fits).places(trials).tolist()
    stages = [steps]
    while stages[0] // _LONGER >= _SHORTEST:
        stages.insert(0, stages[0] // _LONGER)
    waiting: list[list[Sets]] = [[] for _ in stages]

    def put(stage: int, sets: Sets) -> None:
        waiting[stage] += [sets] * bool(len(sets))

    put(-1 if len(guess) else 0, first.where(fits))
    while any(waiting):
        stage = next(at for at, x in enumerate(waiting) if x)
        length, is_last = stages[stage], stage == len(stages) - 1
        all_sets, waiting[stage] = Sets.joined(waiting[stage]), []
        for sets in _batches(launcher, all_sets, length, records and is_last):
            roles = sets.roles(conditions)
            result = launcher.run(sets, roles, length, is_last, records and is_last)
            if result is None:
                found.left += sets.places(trials).tolist()
                continue
            if is_last:
                _keep(found, sets, result, trials, steps)
            if is_last and not result.unsure.any():
                continue
            repeats = result.unsure > 0 if is_last else np.ones(len(sets.runs), bool)
            then = _next(sets, result, repeats, length / steps, most)
            put(stage + (not is_last), then.settled)
            put(max(stage - is_last, 0), then.growing)
            put(stage, then.parted)
            found.left += then.given_up.places(trials).tolist()
    return found


def _batches(launcher: Launcher, sets: Sets, steps: int, records: bool) -> Iterator[Sets]:
    loads = launcher.loads(sets, steps, records)
    if loads.sum() <= 1:
        yield sets
        return
    if (loads > 1).any():
        sets = sets.divided(np.minimum(np.ceil(loads).astype(np.int64), sets.trials).clip(1))
        loads = launcher.loads(sets, steps, records)
    first, ends = 0, loads.cumsum()
    while first < len(sets):
        end = max(int(ends.searchsorted(ends[first] - loads[first] + 1, "right")), first + 1)
        yield sets.taken(np.arange(first, end))
        first = end


class _Next(NamedTuple):
    settled: Sets  # have grown a little
    growing: Sets  # have grown much
    parted: Sets  # one for each trial, as they were
    given_up: Sets


def _next(sets: Sets, result: Round, repeats: NDArray[np.bool_], share: float, most: int) -> _Next:
    """For the runs that repeat, after a round of that share of their steps."""
    needed = np.bincount(result.needed >> 32, minlength=len(sets))
    work = sets.sizes * (share + _WIRING / sets.trials)
    cost = np.maximum(work / (_MOST_REPEATS * max(most, 1)), 1 / _MOST_ROUNDS)
    sets = replace(sets, runs=sets.runs[repeats], spent=sets.spent + cost)
    is_full, is_settled = sets.sizes + needed > most, needed <= _SETTLED * sets.sizes
    # A few trials may have ignited, which must not slow the others.
    owners = sets.runs >> 32
    has_quiet = np.bincount(owners, result.unsure[repeats] < needed[owners] / 16, len(sets)) > 0
    has_quiet |= 2 * sets.sizes <= WANTED_CELLS  # the trials of a piece are not told apart
    ignites = ~is_settled & (sets.sizes + needed > _IGNITED)
    parts = (is_full | ignites) & has_quiet & (sets.trials > 1)
    gives_up = ~parts & (is_full | (sets.spent > 1)) & (sets.trials > 0)
    goes_on, grown = ~parts & ~gives_up & (sets.trials > 0), _grown(sets, result, most)
    return _Next(
        grown.where(goes_on & is_settled),
        grown.where(goes_on & ~is_settled),
        sets.where(parts).divided(sets.trials[parts]),
        sets.where(gives_up),
    )


def _grown(sets: Sets, result: Round, most: int) -> Sets:
    has_room = sets.sizes + np.bincount(result.near >> 32, minlength=len(sets)) <= most
    if has_room.all():
        return sets.grown(result.near)
    parts = result.near[has_room[result.near >> 32]], result.needed[~has_room[result.needed >> 32]]
    return sets.grown(np.sort(np.concatenate(parts)))


def _keep(found: Outcome, sets: Sets, result: Round, trials: int, steps: int) -> None:
    """The results of the runs that are proved."""
    assert result.tallies is not None
    fired = np.flatnonzero(result.tallies[:, 0])
    keys, (spikes, squares) = sets.keys[fired], result.tallies[fired].T
    keys = keys_of(sets.condition[keys >> 32], keys & LOW_HALF)
    found.counts.append(Counts(keys, spikes, squares.astype(float)))
    found.guess = sets.keys[: sets.sizes[0]] & LOW_HALF
    if (log := result.log) is None:
        return
    origins = np.arange(len(sets.runs) + 1) * steps << 32
    ends, places = log.searchsorted(origins).tolist(), sets.places(trials).tolist()
    for run in np.flatnonzero(result.unsure == 0).tolist():
        found.events[places[run]] = log[ends[run] : ends[run + 1]] - origins[run]
