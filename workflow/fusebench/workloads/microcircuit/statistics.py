"""Rates, irregularity and correlations, for each population and over one second at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.microcircuit.parameters import Parameters, model_of
from spikefuse.microcircuit import Model

Reals = NDArray[np.float64]
BIN_MS = 2  # of the counts that are correlated, as in the published analysis


@dataclass(frozen=True)
class Trains:
    """The spikes of one population in one second, with steps and neurons counted from its own 0."""

    step: NDArray[Any]
    neuron: NDArray[Any]
    size: int
    dt_ms: float

    def rates_hz(self) -> NDArray[np.intp]:
        return np.bincount(self.neuron, minlength=self.size)

    def irregularities(self) -> Reals:
        """The intervals' coefficient of variation, for each neuron that has at least two."""
        order = np.lexsort((self.step, self.neuron))
        step, neuron = self.step[order], self.neuron[order]
        is_interval = neuron[1:] == neuron[:-1]
        owner, intervals = neuron[1:][is_interval], np.diff(step)[is_interval].astype(float)
        sums = np.array([np.bincount(owner, intervals**x, self.size) for x in range(3)])
        count, total, squares = sums[:, sums[0] >= 2]
        return np.asarray(np.sqrt(np.maximum(0, count * squares / total**2 - 1)))

    def standardised_counts(self) -> Reals:
        """[neuron, bin] for those that fired. The product of two rows is their correlation."""
        bins, (fired, row) = round(1000 / BIN_MS), np.unique(self.neuron, return_inverse=True)
        cells = row * bins + self.step // round(BIN_MS / self.dt_ms)
        counts = np.bincount(cells, minlength=len(fired) * bins).reshape(-1, bins).astype(float)
        counts -= counts.mean(axis=1, keepdims=True)
        return np.asarray(counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(min=1e-9))

    def synchrony(self) -> float:
        """The root of 1 + (n - 1) c, for the mean correlation c among the n neurons that fired.

        That is how much more their sum fluctuates than if they were independent. Unlike c it stays
        away from 0, so its limits can be relative.
        """
        counts = self.standardised_counts()
        return float(np.linalg.norm(counts.sum(axis=0)) / np.sqrt(max(1, len(counts))))


def trains_of(model: Model, outputs: Arrays, second: int) -> Iterator[Trains]:
    steps = round(1000 / model.dt_ms)
    inside = outputs["step"] // steps == second
    step, neuron = outputs["step"][inside].astype(np.int64) % steps, outputs["neuron"][inside]
    for start, size in zip(model.starts, model.sizes, strict=False):
        own = (neuron >= start) & (neuron < start + size)
        yield Trains(step[own], (neuron[own] - start).astype(np.int64), int(size), model.dt_ms)


def statistics(outputs: Arrays, parameters: Parameters) -> dict[str, float]:
    """A longer run gives the mean over its seconds. Counts give only the rates."""
    model, seconds = model_of(parameters), parameters.duration_s
    if not parameters.record:
        if (counts := outputs["counts"]).shape != model.sizes.shape:
            raise ValueError("`counts` must have one number for each population")
        return named("rate_hz", counts / model.sizes / seconds)
    for name, end in (("step", round(1000 * seconds / model.dt_ms)), ("neuron", model.neurons)):
        if ((outputs[name] < 0) | (outputs[name] >= end)).any():
            raise ValueError(f"each `{name}` must lie from 0 to {end - 1:,}")
    each = [[_summary(x) for x in trains_of(model, outputs, at)] for at in range(seconds)]
    rates, irregularities, synchronies = np.mean(each, axis=0).T
    return (
        named("rate_hz", rates)
        | named("irregularity", irregularities)
        | named("synchrony", synchronies)
    )


def _summary(trains: Trains) -> tuple[float, float, float]:
    each = trains.irregularities()
    return trains.rates_hz().mean(), each.sum() / max(1, len(each)), trains.synchrony()


def named(statistic: str, values: Reals) -> dict[str, float]:
    pairs = zip(Model.populations, values, strict=True)
    return {f"{statistic}[{population}]": float(x) for population, x in pairs}
