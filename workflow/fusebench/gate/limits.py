"""Summary statistics of a run, and the limits within which another run's must lie."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusebench.api.arrays import by_name, to_host
from fusebench.api.binding import Scope
from fusebench.api.workload import Workload
from fusebench.errors import InputError

MAX_STATISTICS = 1000
# The chance that a right run misses some limit, if its statistics are normally distributed.
FALSE_ALARM = 1e-4


def statistics_of(
    workload: Workload,
    parameters: Mapping[str, Any],
    outputs: Mapping[str, Any],
    expected: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """An array counts as one statistic for each of its values."""
    scope = Scope(workload, parameters, outputs, outputs=outputs, expected=expected or outputs)
    arrays = {k: to_host(x) for k, x in by_name(scope.evaluate(workload.gate.statistics)).items()}
    if not 0 < sum(array.size for array in arrays.values()) <= MAX_STATISTICS:
        raise InputError(f"there must be from 1 to {MAX_STATISTICS:,} statistics")
    return {
        name + (str(list(index)) if index else ""): float(value)
        for name, array in arrays.items()
        for index, value in np.ndenumerate(array)
    }


def measured_limits(runs: Sequence[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """Prediction intervals for one more run, which share the chance of a false alarm."""
    from scipy.special import stdtrit  # slow to import, and most jobs never get here

    count, limits = len(runs), {}
    quantile = stdtrit(count - 1, 1 - FALSE_ALARM / 2 / len(runs[0]))
    for name in runs[0]:
        values = np.array([run[name] for run in runs])
        reach = quantile * values.std(ddof=1) * (1 + 1 / count) ** 0.5
        limits[name] = float(values.mean() - reach), float(values.mean() + reach)
    return limits
