"""The limits of the statistics, as calibration/microcircuit.py measured them."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fusebench import InputError
from fusebench.workloads.microcircuit.parameters import Parameters

FILE = Path(__file__).with_name("limits.json")


def key_of(parameters: Parameters) -> str:
    p = parameters
    return f"scale={p.scale:g}, in_degree_scale={p.in_degree_scale:g}, background={p.background}"


def limits_of(parameters: Parameters) -> dict[str, tuple[float, float]]:
    measured = json.loads(FILE.read_text())
    if (key := key_of(parameters)) not in measured:
        raise InputError(
            f"the gate has no limits for {key}; choose one of: {'; '.join(measured)}. "
            "In a checkout, calibration/microcircuit.py measures others"
        )
    return {
        name: (low, high)
        for name, (low, high) in measured[key].items()
        if parameters.record or name.startswith("rate_hz")
    }


def expected_rates_hz(parameters: Parameters) -> NDArray[np.float64]:
    """The limits lie the same factor above and below them."""
    rates = (ends for name, ends in limits_of(parameters).items() if name.startswith("rate_hz"))
    return np.array([math.sqrt(low * high) for low, high in rates])


def check(parameters: Parameters) -> None:
    limits_of(parameters)
