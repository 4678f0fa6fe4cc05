"""Which neurons are activated and which are silenced."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_real
from spikefuse.connectome.model import Model
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.circuits import Condition
from spikefuse.errors import InputError
from spikefuse.io import select_neurons
from spikefuse.stepping.philox import kicks

_SETS = ("activate", "activate2", "silence")
_MOST_SHOWN = 200


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Neurons go by their ids. An activated one has no refractory period, even at 0 Hz."""

    name: str = "experiment"
    activate: Sequence[int | str] = ()
    rate_hz: float = 150
    activate2: Sequence[int | str] = ()
    rate2_hz: float = 0
    silence: Sequence[int | str] = ()  # they still receive and spike, but reach nobody

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"an experiment's name is text, not {self.name!r:.60}")
        for key in _SETS:
            object.__setattr__(self, key, _distinct_ids(key, getattr(self, key)))
        for key in ("rate_hz", "rate2_hz"):
            if require_real(key, getattr(self, key)) < 0:
                raise InputError(f"`{key}` cannot be negative")
        both = sorted(map(str, {*self.activate} & {*self.activate2}))
        if both and self.rate_hz != self.rate2_hz:
            raise InputError(f"these ids are activated at two rates: {', '.join(both)}")


@dataclass(frozen=True)
class Stimulus(Condition):
    """An experiment in terms of one connectome's neurons."""

    def kicks(self, seed: int, trial: int, start: int, stop: int) -> NDArray[np.bool_]:
        """[step, driven neuron]"""
        return kicks(self.driven, self.odds, seed, trial, start, stop)

    def mask(self, neurons: int, which: str) -> NDArray[np.bool_]:
        chosen = np.zeros(neurons, bool)
        chosen[getattr(self, which)] = True
        return chosen


def stimuli(
    experiments: Sequence[Experiment], connectome: Connectome, model: Model
) -> list[Stimulus]:
    """Raises one error that lists the unknown ids of all the experiments."""
    names = Counter(experiment.name for experiment in experiments)
    if not names or max(names.values()) > 1:
        raise InputError("there must be at least one experiment, and each needs a name of its own")
    place = connectome.places

    def stimulus(experiment: Experiment) -> Stimulus:
        first, second, silenced = (
            list(map(place.__getitem__, getattr(experiment, key))) for key in _SETS
        )
        driven, listed = np.unique(np.array(first + second, np.int32), return_index=True)
        rates = ((first, experiment.rate_hz), (second, experiment.rate2_hz))
        odds = np.array([kick_odds(rate_hz, model) if ids else 0 for ids, rate_hz in rates])
        return Stimulus(
            driven, odds[(listed >= len(first)).astype(int)], np.array(sorted(silenced), np.int32)
        )

    try:
        return [stimulus(experiment) for experiment in experiments]
    except KeyError:
        wanted = (x for one in experiments for key in _SETS for x in getattr(one, key))
        raise _unknown(wanted, place) from None


def chosen_places(
    connectome: Connectome, key: str, choice: str | Iterable[int | str], distinct: bool = False
) -> NDArray[np.int64]:
    """Of a list of ids, or of a text as `select_neurons` takes it. `distinct` refuses repeats."""
    if isinstance(choice, str):
        choice = select_neurons(connectome, choice, connectome.places)
    given = list(choice) if isinstance(choice, Iterator) else choice
    ids = _distinct_ids(key, given)
    if distinct and len(ids) < len(list(given)):
        raise InputError(f"`{key}` has an id more than once")
    try:
        return np.fromiter(map(connectome.places.__getitem__, ids), np.int64, len(ids))
    except KeyError:
        raise _unknown(ids, connectome.places) from None


def _unknown(wanted: Iterable[str], known: Collection[str]) -> InputError:
    unknown = list(dict.fromkeys(name for name in wanted if name not in known))
    spelled = {name.casefold(): name for name in known}.get(unknown[0].casefold())
    advice = f"Its ids look like {next(iter(known))}. They change between releases of a "
    advice += "connectome, and a spreadsheet rounds long ones"
    if all(part in known for name in unknown for part in name.split() or [name]):
        advice = "Separate ids by commas, not by spaces"
    elif spelled:
        advice = f"It has {spelled}, and letter case counts"
    elif os.path.isfile(unknown[0]):  # noqa: PTH113 (a Path raises for a long name)
        advice = f"To read the ids in that file, write @{unknown[0]}"
    shown = ", ".join(unknown[:_MOST_SHOWN]) + " and more" * (len(unknown) > _MOST_SHOWN)
    return InputError(f"{len(unknown):,} id(s) are not in the network: {shown}. {advice}")


def kick_odds(rate_hz: float, model: Model) -> int:
    if (chance := rate_hz * model.dt_s) > 1 + 1e-9:
        raise InputError(f"{rate_hz:g} Hz is more than one kick in each step")
    return round(min(1, chance) * 2**32)


def distinct_values(name: str, given: Any) -> list[float]:
    """Of one number, or of a list."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    values = [require_real(name, x) for x in (given if is_list else [given])]
    if not values or len(set(values)) < len(values):
        raise InputError(f"`{name}` needs at least one value, and none twice")
    return values


def rate_ending(rate_hz: float) -> str:
    """Of the name of an experiment that runs at several rates."""
    return f", {shortest(rate_hz)} Hz"


def shortest(value: float) -> str:
    return repr(value).removesuffix(".0")


def _distinct_ids(key: str, ids: object) -> tuple[str, ...]:
    if isinstance(ids, str | bytes | dict) or not isinstance(ids, Iterable):
        raise InputError(f"`{key}` is a list of ids, not {ids!r:.60}")
    given = list(ids)
    for name in given:
        if isinstance(name, bool) or not isinstance(name, Integral | str):
            raise InputError(f"`{key}` has {name!r:.60}; an id is an integer or text")
    return tuple(dict.fromkeys(str(name).strip() for name in given))
