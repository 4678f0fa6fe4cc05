"""The raster and the box plots by which the model is known, of a call's first second."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusebench import Boxes, Raster
from fusebench.api.workload import Arrays
from fusebench.workloads.microcircuit.parameters import Parameters, model_of
from fusebench.workloads.microcircuit.statistics import BIN_MS, Reals, Trains, trains_of

_RASTER_MS = 200
_CORRELATED_NEURONS = 250  # of each population, as in the published analysis


def figures(outputs: Arrays, parameters: Parameters) -> dict[str, Raster | Boxes]:
    if not parameters.record:
        return {}
    model = model_of(parameters)
    trains = dict(zip(model.populations, trains_of(model, outputs, 0), strict=True))
    t_ms = outputs["step"] * model.dt_ms
    early, sizes = t_ms < _RASTER_MS, {name: x.size for name, x in trains.items()}

    def boxes(values: Callable[[Trains], Any]) -> Boxes:
        return Boxes({name: values(x) for name, x in trains.items()})

    return {
        "Spikes": Raster(t_ms[early], outputs["neuron"][early], sizes),
        "Rate of a neuron (Hz)": boxes(Trains.rates_hz),
        "Irregularity (CV of a neuron's intervals)": boxes(Trains.irregularities),
        f"Correlation of a pair's counts in {BIN_MS} ms": boxes(_correlations),
    }


def _correlations(trains: Trains) -> Reals:
    counts = trains.standardised_counts()[:_CORRELATED_NEURONS]
    return np.asarray((counts @ counts.T)[np.triu_indices(len(counts), 1)])
