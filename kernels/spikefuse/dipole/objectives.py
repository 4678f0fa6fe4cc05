"""Weighted residuals and their Jacobians in array code, for the host's solver."""

import math
from dataclasses import replace
from typing import Any, Protocol

from spikefuse.dipole.model import Lobes, to_parameters
from spikefuse.dipole.placement import library_of
from spikefuse.dipole.solver import epsilon
from spikefuse.dipole.stamps import Stamps


class Objective(Protocol):
    """`variables` has a row for each of the stamps numbered in `rows`."""

    evaluations_per_jacobian: int

    def residuals(self, variables: Any, rows: Any) -> Any:
        """[row, observation]"""

    def linearised(self, variables: Any, rows: Any) -> tuple[Any, Any]:
        """The residuals, and their Jacobian as [row, variable, observation]."""


class Analytic:
    evaluations_per_jacobian = 0

    def __init__(self, stamps: Stamps) -> None:
        self._stamps = replace(stamps, mask=None, initial=None)  # or each call would gather them

    def residuals(self, variables: Any, rows: Any) -> Any:
        stamps = self._stamps[rows]
        lobes = Lobes(to_parameters(variables), stamps.shape)
        return stamps.weights * (lobes.prediction() - stamps.images)

    def linearised(self, variables: Any, rows: Any) -> tuple[Any, Any]:
        stamps = self._stamps[rows]
        lobes = Lobes(to_parameters(variables), stamps.shape)
        jacobian = lobes.jacobian()
        jacobian *= stamps.weights[:, None]
        return stamps.weights * (lobes.prediction() - stamps.images), jacobian


class ForwardDifferences(Analytic):
    evaluations_per_jacobian = 8

    def linearised(self, variables: Any, rows: Any) -> tuple[Any, Any]:
        xp, residuals = library_of(variables), self.residuals(variables, rows)
        steps = math.sqrt(epsilon(variables.dtype)) * xp.maximum(xp.abs(variables), 1)
        slopes = []
        for k in range(8):
            moved = variables.copy()
            moved[:, k] += steps[:, k]
            slopes.append((self.residuals(moved, rows) - residuals) / steps[:, k, None])
        return residuals, xp.stack(slopes, axis=1)
