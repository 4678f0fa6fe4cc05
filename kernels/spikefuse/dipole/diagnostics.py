"""The result fields of finished fits, in array code."""

import math
from typing import Any

import numpy as np

from spikefuse.dipole.iteration import Iteration
from spikefuse.dipole.model import WIDTHS, Lobes, to_parameters
from spikefuse.dipole.objectives import Objective
from spikefuse.dipole.placement import library_of
from spikefuse.dipole.result import Status
from spikefuse.dipole.solver import epsilon
from spikefuse.dipole.stamps import Stamps
from spikefuse.dipole.units import Units, in_given_units


def diagnosed(
    stamps: Stamps, objective: Objective, finished: Iteration, units: Units
) -> dict[str, Any]:
    xp, count = library_of(stamps.images), len(stamps)
    parameters = to_parameters(finished.variables)
    fields = _goodness(stamps, parameters)
    converged = finished.status <= int(Status.CONVERGED_G_TOL)

    _, jacobian = objective.linearised(finished.variables, xp.arange(count))
    finite = xp.isfinite(jacobian).all(axis=(1, 2)) & finished.charge_final_jacobian()
    full_rank, root = _inverse_root(xp.where(finite[:, None, None], jacobian, 0))
    root[:, WIDTHS] *= parameters[:, WIDTHS, None]
    if stamps.has_variance:
        root /= units.residual[:, None, None]
    covariance = unscaled = root @ root.transpose(0, 2, 1)
    if not stamps.has_variance:
        covariance = (unscaled * fields["reduced_chi_square"][:, None, None]).astype(root.dtype)
    errors = xp.sqrt(covariance.diagonal(0, 1, 2))

    code = xp.zeros(count, np.int8)
    demands = (
        *(converged, fields["degrees_of_freedom"] > 0, finite, full_rank),
        *(xp.isfinite(unscaled).all(axis=(1, 2)), xp.isfinite(errors).all(axis=1)),
    )
    for reason, met in reversed([*enumerate(demands, 1)]):
        code = xp.where(met, code, reason)
    parameters[:, 3] = (parameters[:, 3] + math.pi / 2) % math.pi - math.pi / 2
    fields |= {
        "parameters": parameters,
        "covariance": xp.where((code == 0)[:, None, None], covariance, xp.nan),
        "standard_errors": xp.where((code == 0)[:, None], errors, xp.nan),
        "status_code": finished.status,
        "converged": converged,
        "evaluations": finished.evaluations,
        "uncertainty_valid": code == 0,
        "uncertainty_code": code,
    }
    in_given_units(fields, units)
    return fields


def _goodness(stamps: Stamps, parameters: Any) -> dict[str, Any]:
    xp, observations = library_of(parameters), stamps.observations
    residuals = Lobes(parameters, stamps.shape).prediction() - stamps.images
    chi, null = (((stamps.weights * x) ** 2).sum(axis=1) for x in (residuals, stamps.images))
    comparable = xp.isfinite(chi) & xp.isfinite(null)
    each = xp.zeros(len(stamps), np.int64)
    valid = each + (observations if stamps.mask is None else stamps.mask.sum(axis=1))
    freedom = each + (stamps.weights != 0).sum(axis=1) - 8
    wide = chi.astype(np.float64)
    return {
        "residuals": residuals,
        "chi_square": chi,
        "residual_norm": xp.sqrt(chi),
        "null_chi_square": null,
        "delta_chi_square": xp.where(comparable, null - chi, xp.nan),
        "fractional_null_improvement": xp.where(comparable & (null > 0), 1 - wide / null, xp.nan),
        "valid_pixel_count": valid,
        "valid_pixel_fraction": valid / observations,
        "degrees_of_freedom": freedom,
        "reduced_chi_square": xp.where(freedom > 0, wide / freedom, xp.nan),
    }


def _inverse_root(jacobian: Any) -> tuple[Any, Any]:
    """Whether J has rank 8, and U / s from its SVD. Overwrites J.

    Modified Gram-Schmidt first reduces J to a triangle with the same U and s, since CuPy
    factorises only small matrices in one batch.
    """
    xp, dtype = library_of(jacobian), jacobian.dtype
    tiny = float(np.finfo(dtype).tiny)
    largest = xp.maximum(xp.abs(jacobian).max(axis=(1, 2)), tiny)[:, None, None]
    jacobian /= largest  # or squares could overflow
    triangle = xp.zeros((len(jacobian), 8, 8), dtype)
    for k in range(8):
        row, later = jacobian[:, k : k + 1], jacobian[:, k + 1 :]
        square = (row * row).sum(axis=2, keepdims=True)
        row *= xp.where(square > tiny, 1 / xp.sqrt(square), 0)
        triangle[:, k, k] = xp.sqrt(square[:, 0, 0])
        if k < 7:
            shares = later @ row.transpose(0, 2, 1)
            later -= shares * row
            triangle[:, k + 1 :, k] = shares[:, :, 0]
    left, values, _ = xp.linalg.svd(triangle)
    least = max(8, jacobian.shape[2]) * epsilon(dtype) * values.max(axis=1)
    return values.min(axis=1) > least, left / values[:, None] / largest
