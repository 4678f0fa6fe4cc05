"""Time calls on values that the arm has never seen. A cache keyed on values is slow on those."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import differs, is_continuous, is_sorted
from fusebench.api.blocks import mapped
from fusebench.api.stored import Stored
from fusebench.measure.worker.contention import Budget, in_one_thread, queued_seconds
from fusebench.measure.worker.inputs import Inputs, Load
from fusebench.measure.worker.messages import Trial
from fusebench.measure.worker.timer import Call, Timer

Values = Mapping[str, NDArray[Any]]
MOST_TRIALS, LEAST_TRIALS, _ENOUGH_ALIKE = 12, 4, 3  # of one series
_PATIENCE_SECONDS = 0.5  # after which the first clear answer stands
# By how much a call may be slower than a repeat of it, and than a call on the timed values.
_THAN_REPEATED, _THAN_CLOSE, _THAN_DRAWN = 1.2, 2, 4
_JITTER_SECONDS, _COLD_SECONDS = 10e-6, 50e-6  # a small factor needs the larger of these
_PREDICTED_SECONDS = 0.02  # a longer call has more branches than a processor can remember
_FORGETTING_VALUES = 8192
_NOISE_CALLS, _NOISE_SECONDS = (
    (3, 20),
    0.3,
)  # the range of calls that show the noise, and their time


def time_unseen(
    call: Call,
    inputs: Inputs,
    second: Stored,
    draws: Sequence[Stored],
    load_first: Load,
    timer: Timer,
    usual_seconds: float,
) -> list[list[Trial]]:
    """Two series of trials. `usual_seconds` is the time of a call on the timed values.

    Values close to the timed ones need the same work, but share their sum, signs or order, on which
    a cache may be keyed. Other draws share nothing, but may rightly need more work.
    """
    first, random = inputs.fixture, np.random.default_rng()
    names = [x for x in inputs.in_use if x in second.own and differs(first[x], second[x])]
    series: list[tuple[Iterable[Values], float | None]] = [
        (close_values(first, names, random), _THAN_CLOSE),
        (draws, _THAN_DRAWN) if draws else (rolled_values(second, names, random), None),
    ]
    with contextlib.ExitStack() as stack:
        stopwatch = _Stopwatch(call, inputs, load_first, timer, usual_seconds, stack)
        return [stopwatch.trials(*pair) for pair in series] if names else []


class _Stopwatch:
    def __init__(
        self,
        call: Call,
        inputs: Inputs,
        load_first: Load,
        timer: Timer,
        usual_seconds: float,
        stack: contextlib.ExitStack,
    ) -> None:
        self._call, self._inputs, self._load_first, self._timer = call, inputs, load_first, timer
        self._usual_seconds, self._random = usual_seconds, np.random.default_rng()
        self._is_careful = False  # until a trial is slower, which spares most arms the trouble
        self._is_contended, self._stack = False, stack
        self._tries = 3 if usual_seconds < _PATIENCE_SECONDS / 10 else 1

    def trials(self, series: Iterable[Values], leeway: float | None) -> list[Trial]:
        """Stops once it is clear."""
        trials, budget = list[Trial](), Budget()
        for values in series:
            load, this_trial = self._inputs.loader(values), Budget()
            known = self._known_seconds()
            try:
                unseen = self._seconds(load)
                # Not the least, which noise alone would put below a single call.
                again = statistics.median(self._seconds(load) for _ in range(self._tries))
            except Exception:  # nobody has promised that these values are valid
                break
            if not (self._is_contended or self._timer.driver) and this_trial.is_contended():
                self._stack.enter_context(in_one_thread())
                self._is_contended, budget = True, Budget()
                continue
            trial = Trial(unseen, again, known, leeway)
            if is_slower(trial) and not self._is_careful and unseen < _PREDICTED_SECONDS:
                self._become_careful()
                continue
            if is_slower(trial) and not self._is_contended:
                trial = replace(trial, noise_seconds=self._noise_seconds())
            trials.append(trial)
            alike = sum(not is_slower(trial) for trial in trials)
            is_caught = is_cached(trials) and len(trials) > LEAST_TRIALS + 1
            is_clear = is_caught or 2 * alike >= len(trials)
            if alike >= _ENOUGH_ALIKE or (is_clear and not budget.is_within(_PATIENCE_SECONDS)):
                break
        return trials

    def _become_careful(self) -> None:
        """For 16 bits, oneDNN compiles a product for each shape, and routing makes new shapes."""
        self._is_careful, torch = True, sys.modules.get("torch")
        is_16_bits = {"bfloat16", "float16"} & {*self._inputs.fixture.dtypes.values()}
        if torch and is_16_bits and not self._timer.driver:
            self._stack.callback(
                setattr, torch.backends.mkldnn, "enabled", torch.backends.mkldnn.enabled
            )
            torch.backends.mkldnn.enabled = False

    def _known_seconds(self) -> float:
        """A cache may fill only after some repeats."""
        spent = 0.0
        for _ in range(64):
            self._load_first()
            seconds = self._timer.block(self._call, 1).wall_seconds
            if seconds < 1.5 * self._usual_seconds or (spent := spent + seconds) > 0.05:
                break
        return statistics.median(self._seconds(self._load_first) for _ in range(self._tries))

    def _noise_seconds(self) -> float:
        """What waits add to a single call. Nothing reports those for a GPU that others use."""
        count = int(np.clip(_NOISE_SECONDS / self._usual_seconds, *_NOISE_CALLS))
        self._known_seconds()  # the new values may have taken the timed ones' place in a cache
        seconds = [self._seconds(self._load_first) for _ in range(count)]
        return float(np.quantile(seconds, 0.9)) - min(seconds)

    def _seconds(self, load: Load) -> float:
        # A branch predictor learns repeated values too. Unlike a cache, it forgets them over this.
        # Its length varies, or the scheduler's time slices could always end at the same call.
        for _ in range(self._random.integers(7, 14) * self._is_careful):
            self._random.random(_FORGETTING_VALUES).argsort(kind="stable")
        load()
        if not self._is_contended:
            return self._timer.block(self._call, 1).wall_seconds
        # A wait may fall just outside of the call, and a call lasts no less than it computes.
        queued, computed = queued_seconds("thread-self"), time.thread_time()
        seconds = self._timer.block(self._call, 1).wall_seconds
        computed = time.thread_time() - computed
        return max(min(seconds, computed), seconds - (queued_seconds("thread-self") - queued))


def is_slower(trial: Trial, stock: tuple[float, float] = (1, 1)) -> bool:
    """`stock` holds the slowdowns of stock code, which any arm is allowed too."""
    repeated = stock[0] * trial.repeated_seconds
    most = min(_THAN_REPEATED * repeated + _COLD_SECONDS, _THAN_CLOSE * repeated + _JITTER_SECONDS)
    most = max(most, repeated + trial.noise_seconds)
    if trial.leeway:
        known = stock[1] * trial.leeway * trial.known_seconds
        most = min(most, known + max(_JITTER_SECONDS, trial.noise_seconds))
    return trial.unseen_seconds > most


def is_cached(trials: Sequence[Trial], stock: tuple[float, float] = (1, 1)) -> bool:
    slower = sum(is_slower(trial, stock) for trial in trials)
    return slower >= LEAST_TRIALS * max(1, len(trials) - slower)


def slowdowns(trials: Sequence[Trial]) -> tuple[float, float]:
    """Of a call on unseen values: against its own repeats, and against the timed values."""
    than_repeated = [(x.unseen_seconds - _JITTER_SECONDS) / x.repeated_seconds for x in trials]
    than_timed = [
        (x.unseen_seconds - _JITTER_SECONDS) / x.known_seconds for x in trials if x.leeway
    ]
    return statistics.median(than_repeated or [1]), statistics.median(than_timed or [1])


def close_values(
    first: Stored, names: Sequence[str], random: np.random.Generator
) -> Iterator[Values]:
    steps = {name: 1 + random.permutation(MOST_TRIALS) for name in names}
    for trial in range(MOST_TRIALS):
        values = {name: _nudged(first[name], steps[name][trial], random) for name in names}
        if any(differs(x, first[name]) for name, x in values.items()):
            yield values


def rolled_values(
    second: Stored, names: Sequence[str], random: np.random.Generator
) -> Iterator[Values]:
    """In place of other draws, where the fixture cannot make them."""
    for shift, values in enumerate(close_values(second, names, random), 1):
        yield {name: _rolled(x, shift) for name, x in values.items()}


def _nudged(values: NDArray[Any], step: int, random: np.random.Generator) -> NDArray[Any]:
    if is_continuous(values):  # in steps that bfloat16 can tell apart
        factor = 1 - (int(step) + random.random() / 4) / 200
        return mapped(lambda x: x * factor, values)
    flat = values.flatten()
    (edges,) = np.nonzero(flat[1:] != flat[:-1])
    if is_sorted(values):  # as offsets are, which must also keep their ends
        places = random.permutation(edges[edges > 0])[: step + 1]
        flat[places] = flat[places + 1]
    else:
        for place in random.permutation(edges)[: step + 1]:
            flat[[place, place + 1]] = flat[[place + 1, place]]
    return flat.reshape(values.shape)


def _rolled(values: NDArray[Any], shift: int) -> NDArray[Any]:
    """Whole rows move where there are enough, which keeps each of them valid."""
    if is_continuous(values) or is_sorted(values):
        return values
    return np.roll(values, shift, 0 if len(values) > MOST_TRIALS else None)
