"""The numbers by which runs are compared if they cannot be equal, and their limits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OF_THE_START = (".early_rate_hz", ".first_spike_s", ".early_mean")
_WIDEST = 0.45  # limits that reach further, as a share of their middle, would prove little
_FALSE_ALARM = 1e-4
_ENOUGH_SPIKES = 200  # for more than their number
_SYNCHRONY_WINDOWS_S = (0.001, 0.005)
_MONITORS = ("spikes", "counts", "trace", "values")


class Statistic(NamedTuple):
    value: float
    resolution: float  # limits are no narrower, since a few runs may agree by chance


Named = Iterator[tuple[str, Statistic]]


def summary(fields: Mapping[str, Any]) -> dict[str, Statistic]:
    """Neurons' last state shows one moment of a rhythm, so it counts only without monitors."""
    has_monitor = any(name.partition(".")[0] in _MONITORS for name in fields)
    found: dict[str, Statistic] = {}
    for field in fields:
        kind, _, name = field.partition(".")
        if kind == "spikes":
            own = _of_spikes(fields[field], *fields[f"extent.{name}"])
        elif kind == "counts":
            own = iter([("total", _counted(fields[field].sum(), 1))])
        elif kind == "trace":
            own = _of_trace(fields[field])
        elif kind in ("values", "weights") or (kind == "state" and not has_monitor):
            own = _of_values(fields[field])
        else:
            continue
        with np.errstate(all="ignore"):
            found |= {f"{name}.{key}": x for key, x in own}
    return found


def limits_of(runs: Sequence[Mapping[str, Statistic]]) -> dict[str, tuple[float, float]]:
    """Prediction intervals for one more run, of the statistics that are steady enough."""
    from scipy.special import stdtrit  # slow to import

    names = [name for name in runs[0] if all(name in run for run in runs)]
    count, limits = len(runs), {}
    quantile = stdtrit(count - 1, 1 - _FALSE_ALARM / 2 / max(1, len(names)))
    for name in names:
        values, resolutions = np.array([run[name] for run in runs]).T
        with np.errstate(all="ignore"):
            spread, middle = values.std(ddof=1) * (1 + 1 / count) ** 0.5, values.mean()
        if (reach := max(quantile * spread, resolutions.max())) < _WIDEST * abs(middle):
            limits[name] = float(middle - reach), float(middle + reach)
    return limits


def _counted(count: int, scale: float) -> Statistic:
    return Statistic(count * scale, max(0.005 * count, 3) * scale)


def _shape(value: Any) -> Statistic:
    return Statistic(float(value), 0.02 * abs(float(value)))


def _of_spikes(spikes: NDArray[Any], neurons: float, steps: float, dt_s: float) -> Named:
    step, neuron = spikes.T
    per_spike_hz = 1 / (neurons * max(1, steps) * dt_s)
    yield "rate_hz", (rate := _counted(len(step), per_spike_hz))
    # Half as unsteady, so that a rate which varies much between networks is still checked.
    root = rate.value**0.5
    yield "sqrt_rate", Statistic(root, (rate.value + rate.resolution) ** 0.5 - root)
    yield "early_rate_hz", _counted(int(np.sum(step < steps / 8)), 8 * per_spike_hz)
    yield "late_rate_hz", _counted(int(np.sum(step >= steps / 2)), 2 * per_spike_hz)
    if len(step) < _ENOUGH_SPIKES:
        return
    counts = np.bincount(neuron, minlength=int(neurons))
    yield "rate_spread_hz", _shape(counts.std() * neurons * per_spike_hz)
    # These two move if the spikes are the right ones in number, but early or from other neurons.
    yield "mean_neuron", Statistic(1 + neuron.mean(), 0.005 * neurons)
    firsts = step[np.unique(neuron, return_index=True)[1]]
    yield "first_spike_s", Statistic(dt_s * (1 + firsts.mean()), dt_s * (1 + 0.005 * firsts.mean()))
    order = np.argsort(neuron, kind="stable")
    intervals = np.diff(step[order])[np.diff(neuron[order]) == 0]
    if len(intervals) >= _ENOUGH_SPIKES:
        yield "irregularity", _shape(intervals.std() / intervals.mean())
    for window_s in _SYNCHRONY_WINDOWS_S:
        width = max(1, round(window_s / dt_s))
        together = np.bincount(step // width, minlength=int(steps) // width)[: int(steps) // width]
        together = together[len(together) // 5 :]  # after the common start has faded
        if together.sum() >= _ENOUGH_SPIKES and len(together) >= 16:
            # The logarithm tames the rare bursts. Independent neurons give about 1.7.
            fano = together.var() / together.mean()
            yield f"synchrony_{1000 * window_s:g}ms", _shape(1 + np.log1p(fano))


def _of_trace(trace: NDArray[Any]) -> Named:
    yield from _of_values(trace)
    if len(trace) >= 64:
        early = dict(_of_values(trace[: len(trace) // 16]))
        yield from [("early_mean", early["mean"])] if early else []
        steps = np.diff(trace.astype(float), axis=0)
        yield "roughness", _shape(np.nanmean(np.abs(steps)))


def _of_values(values: NDArray[Any]) -> Named:
    """A few neurons of a right run may overflow, so only the finite values count."""
    finite = values[np.isfinite(values)].astype(float)
    if finite.size:
        mean, spread = float(finite.mean()), float(finite.std())
        yield "finite_share", _shape(finite.size / values.size)
        yield "mean", Statistic(mean, 0.001 * (abs(mean) + spread))
        if spread > 1e-4 * abs(mean):  # or it is rounding
            yield "spread", _shape(spread)
