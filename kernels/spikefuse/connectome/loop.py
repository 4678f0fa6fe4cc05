"""A brain in a closed loop: short runs, between which inputs are set and outputs are read."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse import runtime
from spikefuse.arguments import require_seed, require_threads
from spikefuse.choices import choose
from spikefuse.connectome.experiment import chosen_places
from spikefuse.connectome.fused import STEERED, WATCHED, circuit_of
from spikefuse.connectome.model import Model
from spikefuse.connectome.runner import connectome_and_model
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.circuits.delivery import DRIVEN, ODDS_SHIFT, SILENCED
from spikefuse.engine.description import indices, numbers
from spikefuse.engine.steering import Steered
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.stepping.clock import MAX_STEPS, MILLI, next_steps
from spikefuse.stepping.events import LOW_HALF
from spikefuse.stepping.precision import real_type

_MOST_MV = 1e30  # which a float32 still holds


class ClosedLoop:
    """One trial from rest. With constant rates, its spikes are those of trial 0 of `simulate`."""

    def __init__(
        self,
        network: Network | Connectome,
        *,
        model: Model | None = None,
        seed: int = 0,
        precision: str = "float32",
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self._connectome, self._model = connectome_and_model(network, model)
        self._real, options = real_type(precision), (require_threads(threads), require_seed(seed))
        self._k = self._model.coefficients(precision)
        setup = circuit_of(self._connectome, self._model, precision, True), STEERED, WATCHED
        where = choose(lambda x: [Steered.source_for(*setup, x == "cuda")], device, True)
        self._steered = Steered(*setup, runtime.find_gpu(0) if where == "cuda" else None, *options)
        self._step, self._interrupted = 0, False
        self._kicks = np.zeros(0, np.int64)  # that are given, as port << 32 | step
        self._traced, self._traces = 0, np.zeros((0, 0))

    @property
    def t_s(self) -> float:
        return self._step * self._model.dt_s

    def neurons(self, ids: str | Iterable[int | str]) -> "Neurons":
        """A list of ids, or `@file` or `column=value` as in the command."""
        places = chosen_places(self._connectome, "ids", ids, distinct=True)
        return Neurons(self, self._connectome.ids[places], self._steered.open(places))

    def run(self, duration_s: float) -> None:
        if self._interrupted:
            raise InputError("a run was interrupted, so the loop cannot go on; start a new one")
        steps = next_steps(self._step, duration_s, self._model.dt_ms)
        self._steered.reserve(self._traced, len(steps))
        self._interrupted = True
        self._traces = self._steered.run(steps)
        self._step, self._interrupted = steps.stop, False

    def __reduce__(self) -> Any:
        raise TypeError("a ClosedLoop cannot be copied or pickled")

    def _give(self, ports: NDArray[np.int64], times_s: NDArray[Any]) -> None:
        ahead = np.floor(times_s / self._model.dt_s + 1e-6)
        if len(ahead) and not 0 <= ahead.min() <= ahead.max() < MAX_STEPS - self._step:
            raise InputError("`times_s` count from now, and must lie within a simulation's limit")
        old = self._kicks[self._kicks & LOW_HALF >= self._step]
        kicks = np.sort(np.append(old, ports << 32 | ahead.astype(np.int64) + self._step))
        if (kicks[1:] == kicks[:-1]).any():
            raise InputError(f"a neuron has two spikes within one step of {self._model.dt_ms:g} ms")
        self._kicks = kicks
        self._steered.give(kicks >> 32, kicks & LOW_HALF)


class Neurons:
    """Some neurons of a loop. A setting is one value for all or one for each, and lasts."""

    __slots__ = ("_loop", "_odds_per_hz", "_ports", "_steered", "ids")  # `rate_hz = 5` must fail

    def __init__(self, loop: ClosedLoop, ids: NDArray[Any], ports: NDArray[np.int64]) -> None:
        self.ids, self._loop, self._steered, self._ports = ids, loop, loop._steered, ports
        self._odds_per_hz = loop._model.dt_s * 2**32

    def __len__(self) -> int:
        return len(self.ids)

    def activate(self, rate_hz: ArrayLike) -> None:
        """Poisson kicks. An activated neuron has no refractory period, even at 0 Hz."""
        most_hz, roles = (1 + 1e-9) / self._loop._model.dt_s, self._steered.ports["role"]
        rates = self._values("rate_hz", rate_hz, 0, most_hz)
        odds = np.minimum(np.rint(rates * self._odds_per_hz), 2**32).astype(np.int64)
        roles[self._ports] = roles[self._ports] & SILENCED | (odds << ODDS_SHIFT | DRIVEN)

    def deactivate(self) -> None:
        """Ends the kicks, also those of `send_spikes`, and brings the refractory period back."""
        self._steered.ports["role"][self._ports] &= SILENCED
        loop = self._loop
        loop._kicks = loop._kicks[~np.isin(loop._kicks >> 32, self._ports)]
        loop._give(self._ports[:0], np.zeros(0))

    def send_spikes(self, which: ArrayLike, times_s: ArrayLike) -> None:
        """Neuron `ids[which[k]]` gets a kick at `times_s[k]` from now. All count as activated."""
        chosen, times = indices("`which`", which, len(self)), numbers("`times_s`", times_s)
        if chosen.shape != times.shape:
            raise InputError(f"`which` has {len(chosen):,} entries, and `times_s` {times.size:,}")
        self._loop._give(self._ports[chosen], times)
        self._steered.ports["role"][self._ports] |= DRIVEN

    def inject(self, current_mv: ArrayLike) -> None:
        """A constant current, given as the voltage above rest at which it would hold a neuron."""
        k, volts = (
            self._loop._k,
            MILLI * self._values("current_mv", current_mv, -_MOST_MV, _MOST_MV),
        )
        self._steered.ports["steered"][self._ports] = float(k.c0) + (1 - float(k.cv)) * volts

    def silence(self, silenced: ArrayLike = True) -> None:
        """Their next spikes reach nobody. Those that are on their way still arrive."""
        roles, flags = self._steered.ports["role"], self._values("silenced", silenced, 0, 1) > 0
        roles[self._ports] = roles[self._ports] & ~SILENCED | flags * SILENCED

    def unsilence(self) -> None:
        self.silence(False)

    def record(self) -> None:
        """Keeps a `trace` of each run from now on."""
        rows = self._steered.ports["trace"]
        new = self._ports[rows[self._ports] < 0]
        rows[new] = self._loop._traced + np.arange(len(new))
        self._loop._traced += len(new)

    @property
    def counts(self) -> NDArray[np.int32]:
        """Each one's spikes in the last run."""
        counts: NDArray[np.int32] = self._steered.ports["spikes"][self._ports]
        if len(counts) and counts.min() < 0:
            raise InputError(
                "these neurons were chosen after the last run, which did not count them"
            )
        return counts

    @property
    def v(self) -> NDArray[Any]:
        """The membrane potentials now, in volts."""
        return np.asarray(self._steered.ports["watched"][self._ports], self._loop._real)

    @property
    def trace(self) -> NDArray[Any]:
        """The potentials in volts as each step of the last run began, as [step, neuron]."""
        rows, traces = self._steered.ports["trace"][self._ports], self._loop._traces
        if ((rows < 0) | (rows >= len(traces))).any():
            raise InputError("there is no trace of these neurons; call `record()` before a run")
        return np.ascontiguousarray(traces[rows].T, self._loop._real)

    def _values(self, name: str, given: Any, least: float, most: float) -> NDArray[np.float64]:
        try:
            values = np.asarray(given)
        except (TypeError, ValueError, RuntimeError) as error:  # as for a tensor on a GPU
            raise InputError(f"`{name}` must be numbers on the host: {error}") from None
        if values.dtype.kind not in "biuf" or values.shape not in ((), self._ports.shape):
            raise InputError(f"`{name}` is one number or {len(self):,}, not {given!r:.60}")
        if values.size and not least <= float(values.min()) <= float(values.max()) <= most:
            raise InputError(f"`{name}` must lie from {least:g} to {most:g}, not {given!r:.60}")
        return values.astype(float, copy=False)
