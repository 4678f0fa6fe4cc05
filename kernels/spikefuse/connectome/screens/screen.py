"""The conditions of a screen, and their runs in batches."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spikefuse.arguments import require_instance, require_integer, require_known, require_real
from spikefuse.choices import Fused
from spikefuse.connectome.experiment import (
    Experiment,
    Stimulus,
    chosen_places,
    distinct_values,
    kick_odds,
    stimuli,
)
from spikefuse.connectome.model import Model
from spikefuse.connectome.runner import Runner
from spikefuse.connectome.screens.rows import Batch, Rows, Setting
from spikefuse.connectome.screens.saving import save
from spikefuse.connectome.simulation import MAX_TRIALS
from spikefuse.connectome.spikes import Origin
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.subsets import Conditions, Counts, Outcome
from spikefuse.engine.subsets.sets import Integers, keys_of
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.stepping.events import LOW_HALF

MAX_SETTINGS = 10_000  # rates times values of the constants
Choice = str | Iterable[int | str]
_BATCH_SECONDS, _BATCH_ROWS, _BATCH_CONDITIONS, _GROWTH = 2, 2_000_000, 16_384, 8
_FIRST_WORK = {"cuda": 2e11, "cpu": 2e9, "plain": 0}  # neurons times steps of the first batch
_KEPT_CONTROLS = 64
_NO_STIMULUS = Experiment(name="control")


class _Control(NamedTuple):
    counts: Counts  # of the neurons that fired
    guess: Any  # the neurons that were stepped
    size: int  # about how many neurons a trial steps


class Screen:
    """For each rate and each combination of constants: the control, then each neuron in turn.

    Every trial has the spikes that `simulate` gives for that experiment, model and seed.
    """

    def __init__(
        self,
        network: Network | Connectome,
        experiment: Experiment = _NO_STIMULUS,
        *,
        silence_each: Choice | None = None,
        activate_each: Choice | None = None,
        top: int | None = None,
        rates_hz: float | Sequence[float] | None = None,
        each_rate_hz: float | None = None,
        model: Model | None = None,
        constants: Mapping[str, float | Sequence[float]] | None = None,
        trials: int = 30,
        duration_s: float = 1,
        keep: Choice | None = None,
        part: tuple[int, int] = (1, 1),
        seed: int = 0,
        precision: str = "float32",
        device: str = "auto",
        threads: int | None = None,
        fused: Fused = "auto",
    ) -> None:
        require_instance("experiment", experiment, Experiment)
        if (silence_each is None) == (activate_each is None):
            raise InputError("a screen takes either `silence_each` or `activate_each`")
        if each_rate_hz is not None and activate_each is None:
            raise InputError("`each_rate_hz` is for `activate_each`")
        if model is not None:
            require_instance("model", model, Model)
        self.connectome = network if isinstance(network, Connectome) else Connectome(network)
        self.kind = "silence" if activate_each is None else "activate"
        self.trials = require_integer("trials", trials, 1, MAX_TRIALS)
        self.whole_trials = self.simulated_trials = 0  # so far
        self._experiment, self._each_rate_hz, self._duration_s = (
            experiment,
            each_rate_hz,
            duration_s,
        )
        self._options, self._placing = (seed, precision, threads), (device, fused)
        self._controls: dict[int, _Control] = {}
        rates = distinct_values("rates_hz", experiment.rate_hz if rates_hz is None else rates_hz)
        self._settings = _settings(self.connectome, model, constants or {}, rates)
        for setting in self._settings:  # so that a bad one is refused before any has run
            setting.model.steps(duration_s)
            self._stimulus(setting)
            self._odds(setting)
        if not (isinstance(part, tuple | list) and len(part) == 2):
            raise InputError(f"`part` is a pair, as (2, 5) is the second of five, not {part!r:.60}")
        parts = require_integer("the number of parts", part[1], 1, 1_000_000)
        self._part = require_integer("part", part[0], 1, parts), parts
        kept = None if keep is None else np.sort(chosen_places(self.connectome, "keep", keep))
        runner = self._runner(self._settings[0], self.trials)
        self.device = runner.device
        chosen = self._chosen(activate_each if silence_each is None else silence_each, top)
        self._perturbed = chosen[self._part[0] - 1 :: parts]
        about = {
            "kind": self.kind,
            "rates_hz": rates,
            "each_rate_hz": each_rate_hz,
            "constants": {
                x: distinct_values(x, constants[x]) for x in self._settings[0].varied if constants
            },
            "perturbed": len(chosen),
            "perturbed_sha256": hashlib.sha256(chosen.astype("<i8").data).hexdigest(),
            "keep": None if kept is None else self.connectome.ids[kept].tolist(),
            "part": self._part,
        }
        steps = range(runner.model.steps(duration_s))
        origin = Origin.of([replace(experiment, rate_hz=rates[0])], runner)
        metadata = origin.metadata(steps, self.trials, screen=about)
        self._rows = Rows(self.connectome, self.kind, self.trials, len(rates) > 1, kept, metadata)

    def __len__(self) -> int:
        """The conditions of this part. Only the first part has the controls."""
        return len(self._settings) * (len(self._perturbed) + (self._part[0] == 1))

    def table(self) -> pa.Table:
        """All rates, in memory."""
        return pa.concat_tables([self.empty().rates, *(x.rates for x in self.batches())])

    def save(
        self,
        path: str | Path,
        spikes: str | Path | None = None,
        *,
        overwrite: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Streams the rates to a file, and goes on where an earlier call for that file ended.

        `progress` gets the conditions that are done, and their number in all.
        """
        paths = [Path(path), *([] if spikes is None else [Path(spikes)])]
        save(self, paths, overwrite, progress or (lambda done, total: None))

    def empty(self) -> Batch:
        """A batch of no conditions, whose tables have the columns and the metadata."""
        none = np.zeros(0, np.int64)
        return self._rows.batch(0, self._settings[0], none, Counts.summed([]), (none, none))

    def batches(self, start: int = 0, spikes: bool = False) -> Iterator[Batch]:
        """Of the conditions from that number on. Each takes a few seconds and little memory."""
        controls = int(self._part[0] == 1)
        each = len(self._perturbed) + controls
        for number in range(start // max(each, 1), len(self._settings) * bool(each)):
            done = max(start - number * each, 0)
            if done < controls:
                yield self._control_batch(number, number * each + 1, spikes)
            yield from self._perturbed_batches(
                number, number * each + controls, max(done - controls, 0), spikes
            )
            del self._controls[number]

    def _control_batch(self, number: int, stop: int, spikes: bool) -> Batch:
        setting, control = self._settings[number], self._control(number)
        conditions = Conditions.of([self._stimulus(setting)])
        found = self._run(setting, conditions, True, control.guess).spikes() if spikes else None
        return self._rows.batch(stop, setting, np.array([-1]), control.counts, found)

    def _perturbed_batches(
        self, number: int, earlier: int, first: int, spikes: bool
    ) -> Iterator[Batch]:
        setting, control, all_neurons = (
            self._settings[number],
            self._control(number),
            self._perturbed,
        )
        stimulus, fired = self._stimulus(setting), control.counts
        # Silencing a neuron that never fires changes nothing.
        runs = np.isin(all_neurons, fired.keys) | (self.kind == "activate") | spikes
        before = np.append(0, runs.cumsum())
        work = (control.size + 32) * self.trials * setting.model.steps(self._duration_s)
        size = _FIRST_WORK[self._runner(setting, self.trials).where] / work
        if spikes or self.kind == "activate":  # the control says little about their cost
            size = 1
        most = _BATCH_ROWS / (len(fired.keys) + len(control.guess) + len(stimulus.silenced) + 16)
        most = max(int(min(most * min(32 / self.trials, 1), _BATCH_CONDITIONS)), 1)
        while first < len(all_neurons):
            end = int(before.searchsorted(before[first] + max(int(size), 1), "right")) - 1
            some, began = slice(first, first := min(end, first + most)), time.monotonic()
            neurons, which = all_neurons[some], np.flatnonzero(runs[some])
            conditions = Conditions.variants(stimulus, neurons[which], self._odds(setting))
            found = (
                self._run(setting, conditions, spikes, control.guess) if len(which) else Outcome()
            )
            # The control's neurons have a row even if they now stay silent.
            copied = ~runs[some, None]
            usual = keys_of(np.arange(len(neurons))[:, None], fired.keys)
            sums = (fired.spikes * copied).ravel(), (fired.squares * copied).ravel()
            parts = [Counts(usual.ravel(), *sums)]
            for own in found.counts:
                parts.append(own._replace(keys=keys_of(which[own.keys >> 32], own.keys & LOW_HALF)))
            events = found.spikes() if spikes else None
            batch = self._rows.batch(
                earlier + first, setting, neurons, Counts.summed(parts), events
            )
            rows, seconds = len(batch.rates) + len(batch.spikes or ()), time.monotonic() - began
            if len(which):
                size = len(which) * min(_GROWTH, _BATCH_SECONDS / seconds, 2 * _BATCH_ROWS / rows)
            yield batch

    def _chosen(self, choice: Any, top: int | None) -> Integers:
        keyword = choice.strip().lower() if isinstance(choice, str) else ""
        if keyword in ("all", "active"):
            chosen = np.arange(self.connectome.neurons)
        elif not len(chosen := chosen_places(self.connectome, f"{self.kind}_each", choice)):
            raise InputError(f"`{self.kind}_each` has no neuron")
        if keyword != "active" and top is None:
            return chosen
        most = None if top is None else require_integer("top", top, 1, 2**31)
        totals = np.zeros(self.connectome.neurons)
        for number in range(len(self._settings)):
            counts = self._control(number).counts
            totals[counts.keys] += counts.spikes
            if number >= _KEPT_CONTROLS:
                del self._controls[number]
        if not totals[chosen].any():
            raise InputError(
                "no such neuron fires in the control, so none is `active` or at the top"
            )
        chosen = np.flatnonzero(totals) if keyword == "active" else chosen
        return chosen[np.argsort(-totals[chosen], kind="stable")[:most]]

    def _control(self, number: int) -> _Control:
        if number not in self._controls:
            setting = self._settings[number]
            found = self._run(setting, Conditions.of([self._stimulus(setting)]), False, ())
            guess = () if found.left else found.guess
            size = self.connectome.neurons if found.left else len(guess)
            self._controls[number] = _Control(Counts.summed(found.counts), guess, size)
        return self._controls[number]

    def _run(self, setting: Setting, conditions: Conditions, spikes: bool, guess: Any) -> Outcome:
        runner = self._runner(setting, conditions.count * self.trials)
        steps = setting.model.steps(self._duration_s)
        found = runner.from_rest(conditions, self.trials, steps, True, spikes, guess)
        self.simulated_trials += conditions.count * self.trials
        self.whole_trials += len(found.left)
        return found

    def _runner(self, setting: Setting, runs: int) -> Runner:
        runner = Runner(self.connectome, setting.model, *self._options)
        runner.place(*self._placing, runs, from_rest=True)
        return runner

    def _stimulus(self, setting: Setting) -> Stimulus:
        experiment = replace(self._experiment, rate_hz=setting.rate_hz)
        return stimuli([experiment], self.connectome, setting.model)[0]

    def _odds(self, setting: Setting) -> int | None:
        if self.kind == "silence":
            return None
        rate_hz = setting.rate_hz if self._each_rate_hz is None else self._each_rate_hz
        if require_real("each_rate_hz", rate_hz) < 0:
            raise InputError("`each_rate_hz` cannot be negative")
        return kick_odds(rate_hz, setting.model)


def _settings(
    connectome: Connectome, model: Model | None, constants: Mapping[str, Any], rates: list[float]
) -> list[Setting]:
    require_known(constants, [field.name for field in fields(Model)])
    values = {name: distinct_values(name, x) for name, x in constants.items()}
    if np.prod([len(rates), *map(len, values.values())], dtype=float) > MAX_SETTINGS:
        raise InputError(f"a screen may have {MAX_SETTINGS:,} combinations of rates and constants")
    found = []
    for point in (dict(zip(values, x, strict=True)) for x in itertools.product(*values.values())):
        own = connectome.model(**point) if model is None else replace(model, **point)
        connectome.require_suited(own)
        varied = {name: x for name, x in point.items() if len(values[name]) > 1}
        found += [Setting(own, varied, rate_hz) for rate_hz in rates]
    return found
