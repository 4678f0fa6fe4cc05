"""The microcircuit as a description on the engine."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import engine
from spikefuse.arguments import require_instance, require_seed
from spikefuse.choices import is_gpu
from spikefuse.engine.simulation import build
from spikefuse.microcircuit.activity import Activity, Spikes
from spikefuse.microcircuit.model import Model
from spikefuse.runtime import Source
from spikefuse.stepping.clock import MILLI, next_steps

_MOST_UNITS = 2**15 - 1  # of a weight, for the engine's quickest kernel
_MOST_SDS = 8  # no weight lies further above its mean


class Simulation:
    def __init__(
        self,
        model: Model = Model(),  # noqa: B008 - it is frozen
        *,
        seed: int = 0,
        record: bool = True,
        precision: str = "float32",
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        require_instance("record", record, bool)
        cells, synapses = _network(model, require_seed(seed))
        self.model, self._step, self._cells = model, 0, cells
        self._recorder = engine.SpikeRecorder(cells) if record else None
        self._engine = engine.Simulation(
            [cells, *synapses, *filter(None, [self._recorder])],
            dt_ms=model.dt_ms,
            seed=seed,
            precision=precision,
            device=device,
            threads=threads,
        )
        self._counts = np.zeros(model.neurons, np.int64)

    @property
    def t_ms(self) -> float:
        return self._engine.t_ms

    def run(self, duration_s: float) -> Activity:
        """Goes on from where the last run ended. With `record`, the result is `Spikes`."""
        steps = next_steps(self._step, duration_s, self.model.dt_ms)
        recorded = self._engine.run(duration_s)
        self._step = steps.stop
        if self._recorder:
            spikes = recorded[self._recorder]
            return Spikes.of(self.model, steps, spikes.step, spikes.neuron)
        before = self._counts
        self._counts = self._engine.get(self._cells, "spikes")[0].astype(np.int64)
        return Activity(self.model, steps, self._counts - before)


def kernel_sources(
    device: str,
    precision: str = "float32",
    model: Model = Model(),  # noqa: B008 - it is frozen
) -> list[Source]:
    """None are known ahead for a model that is no circuit."""
    cells, synapses = _network(model, 0)
    _, circuit, _ = build([cells, *synapses], model.dt_ms, 1, 0, precision, 0)
    return circuit.sources(is_gpu(device)) if circuit else []


def _network(model: Model, seed: int) -> tuple[engine.Population, list[engine.Synapses]]:
    require_instance("model", model, Model)
    largest_pa = (abs(model.weight_mean_pa) + _MOST_SDS * model.weight_sd_pa).max()
    unit_pa = largest_pa / _MOST_UNITS
    cells = _neurons(model, unit_pa, np.random.default_rng(seed))
    return cells, list(_synapses(model, cells, unit_pa))


def _neurons(model: Model, unit_pa: float, rng: np.random.Generator) -> engine.Population:
    """`v` is in mV above rest, and `current` in pA."""

    def each(values: Any) -> NDArray[Any]:
        return np.repeat(values, model.sizes)

    exact = model.propagators
    initial_mv = rng.normal(each(model.initial_mean_mv), each(model.initial_sd_mv))
    parameters: dict[str, Any] = {
        "keep_v": exact.membrane,
        "keep_current": exact.synapse,
        "gain": exact.synapse_to_membrane,
        "drive": each(model.constant_currents_pa * exact.constant_to_membrane),
        "v_threshold": model.threshold_mv - model.rest_mv,
        "v_reset": model.reset_mv - model.rest_mv,
        "unit": unit_pa,
    }
    update = "if (!refractory) v = keep_v * v + gain * current + drive; current *= keep_current;"
    if model.background == "poisson":
        parameters["external"] = each(model.background_rates_hz * model.dt_ms * MILLI)
        parameters["external_weight"] = model.background_weight_pa
        update += "current += external_weight * poisson(external);"
    return engine.Population(
        model.neurons,
        state={"v": initial_mv - model.rest_mv, "current": 0, "spikes": 0},
        parameters=parameters,
        integers=["spikes"],
        update=update,
        threshold="v >= v_threshold",
        inputs=["arrived"],
        receive="current += unit * arrived;",
        reset="v = v_reset; spikes += 1;",
        # The engine counts the step of the spike itself, and NEST does not.
        refractory_ms=(model.refractory_steps + 1) * model.dt_ms,
        name="neurons",
    )


def _synapses(model: Model, cells: engine.Population, unit_pa: float) -> Iterator[engine.Synapses]:
    neurons = [range(*ends) for ends in pairwise(model.starts.tolist())]
    counts, names = model.synapse_counts, model.populations
    weights = np.stack([model.weight_mean_pa, model.weight_sd_pa], axis=-1) / unit_pa
    delays_ms = np.stack([model.delay_mean_ms, model.delay_sd_ms], axis=-1)
    for target, source in np.argwhere(counts):
        mean, sd = weights[target, source]
        weight = engine.Normal(mean, sd, low=0) if mean > 0 else engine.Normal(mean, sd, high=0)
        yield engine.Synapses(
            cells,
            cells,
            neurons[source],
            neurons[target],
            count=counts[target, source],
            delay_ms=engine.Normal(*delays_ms[target, source], low=model.dt_ms / 2),
            parameters={"w": weight},
            integers=["w"],
            on_pre="arrived_post += w",
            name=f"{names[source]} to {names[target]}",
        )
