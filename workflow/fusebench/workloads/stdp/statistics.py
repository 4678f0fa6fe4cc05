"""The numbers by which an arm with its own noise is judged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.workloads.stdp.parameters import Parameters


def statistics(
    spikes: NDArray[np.int32], weights: NDArray[Any], parameters: Parameters
) -> dict[str, Any]:
    neurons = parameters.input_count // parameters.in_degree
    shares = weights.astype(float) / parameters.max_weight
    return {
        "rate_hz": len(spikes) / neurons / parameters.duration_s,
        "weight_mean": shares.mean(),
        "weight_sd": shares.std(),
        "weight_quartiles": np.quantile(shares, [0.25, 0.5, 0.75]),
    }
