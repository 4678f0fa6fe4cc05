"""The gate's check of the assignments. It shares no code with any solver."""

from typing import Any

import numpy as np

from fusebench.api.workload import Arrays


def are_right(inputs: Arrays, outputs: Arrays, expected: Arrays, goal: str) -> Any:
    """Solvers find different models, so for that goal it is whether each clause of each is true."""
    found = outputs["assignments"]
    if goal == "flips":
        return found == expected["assignments"]
    literals = inputs["literals"]
    holds = np.take_along_axis(found, np.abs(literals) - 1, axis=1) == (literals > 0)
    so_far = np.pad(holds.cumsum(axis=1), [(0, 0), (1, 0)])
    return np.diff(so_far[:, inputs["starts"]]) > 0
